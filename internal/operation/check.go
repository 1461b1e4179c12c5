package operation

import (
	"cmp"
	"context"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// An AccessQuestion asks what would become of a user's call to a tool.
type AccessQuestion struct {
	// User is a name or an id. If it is empty, it is the caller.
	User string
	// Tool is "server/tool".
	Tool string
	// Arguments may be nil.
	Arguments wire.Raw
	// Agent asks about the user's agent, and not about the user in person.
	Agent bool
}

func declareAccessCheck(s *Set) Op[AccessQuestion, access.Explanation] {
	return declare(s, Spec{Name: "check someone's access", Right: access.Browse}, s.checkAccess)
}

func (s *Set) checkAccess(ctx context.Context, c Caller, in AccessQuestion) (access.Explanation, error) {
	if err := access.Require(c.Identity, access.Browse, access.UserRecords{User: in.User}); err != nil {
		return access.Explanation{}, err
	}
	if in.Arguments != nil && !in.Arguments.IsValid() {
		return access.Explanation{}, fault.Invalid.Errorf(`the arguments must be JSON, such as {"path": "/tmp/a"}`)
	}
	if err := checkArguments(in.Arguments, s.Limits()); err != nil {
		return access.Explanation{}, err
	}
	person, err := s.services.Directory.Person(ctx, cmp.Or(in.User, c.UserID))
	if err != nil {
		return access.Explanation{}, err
	}
	if person.Disabled {
		return access.Refusal("the user %s is disabled", person.Name), nil
	}
	subject := auth.SignedIn(person.User, time.Time{})
	if in.Agent {
		subject = subject.AsAgent()
	}
	return s.services.Gateway.View(c.Caller).Explain(subject, in.Tool, in.Arguments)
}
