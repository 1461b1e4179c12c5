package access

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// parkedCalls holds the calls that wait for a person, either in memory or in a
// database where every replica sees them.
type parkedCalls interface {
	Ask(ctx context.Context, r policy.Request, timeout time.Duration, progress func(id string)) (policy.Answer, error)
	Answer(id string, answer policy.Answer) error
	List() ([]policy.Request, error)
	Changed() *wake.Signal
}

// Approvals turns a decision of [Ask] into a person's yes or no.
type Approvals struct{ parked parkedCalls }

// NewApprovals returns the approvals of an installation.
func NewApprovals(db *store.DB, v *vault.Vault) *Approvals {
	if db.Shared() {
		return &Approvals{parked: policy.SharedApprovals{DB: db, Vault: v}}
	}
	return &Approvals{parked: new(policy.Approvals)}
}

// A Question is a call for which a rule demands a person's approval.
type Question struct {
	Call Call
	Rule int
	// Limits bound how many calls may wait, and for how long.
	Limits config.Limits
	// Waiting, if set, is given the approval's id at once, and then every few
	// seconds until there is an answer.
	Waiting func(id string)
}

// Await parks a call until a person answers, its time is up or ctx ends. The
// decision that it returns is Allow or Deny.
func (a *Approvals) Await(ctx context.Context, subject *auth.Identity, q Question) Decision {
	waiting, err := a.parked.List()
	if err != nil {
		return denied(fault.Unavailable.Errorf(
			"The call needs a person's approval, which cannot be asked for while the database is not answering. It did not run."))
	}
	if limit := q.Limits.CallsPerServer; len(waiting) >= limit {
		return denied(fault.Exhausted.Errorf("%d calls already wait for approval (limits.callsPerServer)", limit))
	}
	if q.Waiting == nil {
		q.Waiting = func(string) {}
	}

	request := policy.Request{User: subject.UserName, Server: q.Call.Server, Tool: q.Call.Name, Arguments: q.Call.Arguments, Rule: q.Rule}
	answer, err := a.parked.Ask(ctx, request, time.Duration(q.Limits.ApprovalTimeout), q.Waiting)
	var decision Decision
	var outcome string
	switch {
	case errors.Is(err, policy.ErrUnanswered):
		outcome = "unanswered"
		decision = forbidden("The call to %q needs a person's approval, and timed out without one after %s (limits.approvalTimeout). It did not run.",
			q.Call.CalledAs, q.Limits.ApprovalTimeout)
	case err != nil:
		outcome = "withdrawn"
		decision = denied(err)
	case !answer.Approved:
		outcome = "denied by " + answer.By
		decision = forbidden("The call to %q was denied by %s. It did not run.", q.Call.CalledAs, answer.By)
	default:
		outcome = "approved by " + answer.By
		decision = allowed
	}
	decision.Rule = q.Rule
	decision.Note = fmt.Sprintf("%s under rule %d", outcome, q.Rule)
	return decision
}

// List returns the calls that wait for a person, oldest first.
func (a *Approvals) List() ([]policy.Request, error) { return a.parked.List() }

// Changed wakes readers when a call is parked or released.
func (a *Approvals) Changed() *wake.Signal { return a.parked.Changed() }

// Answer approves or denies a parked call in a person's name.
func (a *Approvals) Answer(by *auth.Identity, id string, approved bool) error {
	err := a.parked.Answer(id, policy.Answer{Approved: approved, By: by.UserName})
	if errors.Is(err, policy.ErrNotParked) {
		return fault.NotFound.Errorf("%w", err)
	}
	return err
}
