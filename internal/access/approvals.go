package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/share"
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
type Approvals struct {
	parked parkedCalls

	// mu guards here, which counts by user the calls that wait on this replica, or are about to.
	mu   sync.Mutex
	here share.Tally
}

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
	// SelfApproved is that of the decision which asked.
	SelfApproved bool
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
	limit := q.Limits.CallsPerServer
	leave, hasRoom := a.enter(subject.UserName, waiting, limit)
	if !hasRoom {
		return denied(fault.Exhausted.Errorf("%d calls already wait for approval, and you have your share of them (limits.callsPerServer)", limit))
	}
	defer leave()
	if q.Waiting == nil {
		q.Waiting = func(string) {}
	}

	request := policy.Request{User: subject.UserName, Server: q.Call.Server, Tool: q.Call.Name, Arguments: q.Call.Arguments, Rule: q.Rule}
	request.UserID, request.SelfApproved = subject.UserID, q.SelfApproved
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

// enter counts one more waiting call of a user's, if there is room for it among
// those that are listed. Calls that arrive together are not listed yet, so those
// of this replica are counted too.
func (a *Approvals) enter(user string, listed []policy.Request, limit int) (leave func(), hasRoom bool) {
	var everywhere share.Tally
	for _, request := range listed {
		everywhere.Add(request.User, 1)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !everywhere.Admits(user, limit) || !a.here.Admits(user, limit) {
		return nil, false
	}
	a.here.Add(user, 1)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.here.Add(user, -1)
	}, true
}

// List returns the calls that wait for a person, oldest first.
func (a *Approvals) List() ([]policy.Request, error) { return a.parked.List() }

// VisibleTo returns those of the waiting calls that a person may see.
func (a *Approvals) VisibleTo(viewer *auth.Identity) ([]policy.Request, error) {
	waiting, err := a.parked.List()
	return slices.DeleteFunc(waiting, func(r policy.Request) bool { return !Can(viewer, Browse, ParkedCall{Request: r}) }), err
}

// Changed wakes readers when a call is parked or released.
func (a *Approvals) Changed() *wake.Signal { return a.parked.Changed() }

// Answer approves or denies a parked call in a person's name.
func (a *Approvals) Answer(by *auth.Identity, id string, approved bool) error {
	waiting, err := a.parked.List()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(waiting, func(r policy.Request) bool { return r.ID == id })
	if i < 0 {
		return fault.NotFound.Errorf("%w", policy.ErrNotParked)
	}
	if err := Require(by, Own, ParkedCall{Request: waiting[i]}); err != nil {
		return err
	}
	err = a.parked.Answer(id, policy.Answer{Approved: approved, By: by.UserName})
	if errors.Is(err, policy.ErrNotParked) {
		return fault.NotFound.Errorf("%w", err)
	}
	return err
}

// ParkedCalls are the waiting calls as a whole. They concern members only where
// some rule has "approver": "self".
type ParkedCalls struct{ Policy *Policy }

func (p ParkedCalls) decide(subject *auth.Identity, right Right) Decision {
	if p.Policy.rules.HasSelfApproved() {
		return allowed
	}
	return ParkedCall{}.decide(subject, right)
}

// A ParkedCall is a call that waits for a person. Auditors see every one and
// admins answer every one. Under a rule with "approver": "self", so does the
// person for whom the call was made.
type ParkedCall struct{ policy.Request }

func (p ParkedCall) decide(subject *auth.Identity, right Right) Decision {
	switch {
	case p.SelfApproved && p.UserID == subject.UserID && !subject.Scope.Agent:
		return allowed
	case right == Browse:
		return decideByRole(subject, Audit)
	}
	return decideByRole(subject, Administer)
}
