package operation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/store"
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

// unknownOrganizations warns of entries that are limited to an organization
// which does not exist, since a misspelt name hides a server from everyone.
func (s *Set) unknownOrganizations(ctx context.Context) (warnings []string) {
	roster := s.services.Gateway.Fleet.Roster()
	if !roster.HasRestricted() {
		return nil
	}
	existing, err := s.services.DB.Organizations(ctx)
	if err != nil {
		return nil // The status reports a database that is down.
	}
	for server := range roster.All() {
		for _, name := range server.Entry.Organizations {
			if !slices.ContainsFunc(existing, func(o store.Organization) bool { return o.Name == name }) {
				warnings = append(warnings, fmt.Sprintf("the server %q is limited to the organization %q, which does not exist yet", server.Name, name))
			}
		}
	}
	return warnings
}
