package gateway

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// approvals holds the parked calls, in memory or where every replica sees them.
type approvals interface {
	Ask(ctx context.Context, r policy.Request, timeout time.Duration, progress func(id string)) (policy.Answer, error)
	Answer(id string, answer policy.Answer) error
	List() ([]policy.Request, error)
	Changed() *wake.Signal
}

// A question is a rule's demand that a person approve a call.
type question struct{ rule int }

func (q *question) Error() string { return fmt.Sprintf("rule %d asks for approval", q.rule) }

func forbid(format string, args ...any) error {
	return &failure{fault.Forbidden.Errorf(format, args...)}
}

func (c *Caller) user() policy.User {
	return policy.User{Name: c.UserName, Role: string(c.Role), Agent: c.Scope.Agent}
}

// screen holds a call against its risk limit and the rules. It runs again
// whenever the tool is looked up again.
func (v *View) screen(t *target, r *Request) error {
	if v.roster.rules == nil && r.maxRisk == 0 || r.Method != wire.CallTool || t.entry == nil {
		return nil
	}
	if r.maxRisk != 0 {
		if risk := t.server.Risk(t.entry); risk > r.maxRisk {
			return forbid("%s refuses %q, which may change more than that allows. Call it with %s.", r.maxRisk.CallWith(), t.asked, risk.CallWith())
		}
	}
	if isFinder(t.server, t.entry) {
		return nil // The rules are for the tool that it leads to.
	}
	switch d := v.roster.rules.Decide(t.server.Name, t.entry.Name, r.Params.Get("arguments"), v.caller.user()); {
	case d.Err != nil:
		t.decision = fmt.Sprintf("denied by rule %d, which failed", d.Rule)
		return forbid("The call was denied, because rule %d could not be checked against its arguments: %.300s", d.Rule, d.Err.Error())
	case d.Action == policy.Deny:
		t.decision = fmt.Sprintf("denied by rule %d", d.Rule)
		return forbid("The call to %q was denied by rule %d of the gateway's configuration.", t.asked, d.Rule)
	case d.Action == policy.Ask && r.approved != t.server.ID+t.entry.Path:
		return &question{d.Rule}
	case d.Rule > 0:
		t.decision = fmt.Sprintf("allowed by rule %d", d.Rule)
	}
	return nil
}

// ask parks a call until a person answers. An approved call takes every step
// again, since its tool may have been held or withdrawn meanwhile.
func (g *Gateway) ask(ctx context.Context, c *Caller, r Request, t *target, q *question) (wire.Object, error) {
	if err := c.Require(auth.Use); err != nil {
		return nil, err
	}
	limits := g.Config().Limits
	if waiting, err := g.approvals.List(); err != nil {
		return nil, &failure{fault.Unavailable.Errorf("The call needs a person's approval, which cannot be asked for while the database is not answering. It did not run.")}
	} else if len(waiting) >= limits.CallsPerServer {
		return nil, &failure{fault.Exhausted.Errorf("%d calls already wait for approval (limits.callsPerServer)", limits.CallsPerServer)}
	}
	request := policy.Request{User: c.UserName, Server: t.server.Name, Tool: t.entry.Name, Arguments: r.Params.Get("arguments"), Rule: q.rule}
	beats := 0
	answer, err := g.approvals.Ask(ctx, request, time.Duration(limits.ApprovalTimeout), func(id string) {
		if beats++; beats == 1 && c.Parked != nil {
			c.Parked(id)
		}
		// Progress must rise, so these stay below what the server will report.
		c.progress(r.Params.Meta(), wire.Raw(strconv.FormatFloat(float64(beats)/1e6, 'f', -1, 64)),
			"Waiting for a person to run: patchbay approvals approve "+id)
	})
	switch {
	case errors.Is(err, policy.ErrUnanswered):
		t.decision = fmt.Sprintf("unanswered under rule %d", q.rule)
		return nil, forbid("The call to %q needs a person's approval, and timed out without one after %s (limits.approvalTimeout). It did not run.", t.asked, limits.ApprovalTimeout)
	case err != nil:
		t.decision = fmt.Sprintf("withdrawn under rule %d", q.rule)
		return nil, err
	case !answer.Approved:
		t.decision = fmt.Sprintf("denied by %s under rule %d", answer.By, q.rule)
		return nil, forbid("The call to %q was denied by %s. It did not run.", t.asked, answer.By)
	}
	if c.Parked != nil {
		c.Parked("")
	}
	r.approved = t.server.ID + t.entry.Path
	result, err := g.do(ctx, c, r, t)
	if errors.As(err, &q) {
		err = forbid("%q became another tool while the call waited, so it did not run. Call it again.", t.asked)
	}
	t.decision = fmt.Sprintf("approved by %s under rule %d", answer.By, q.rule)
	return result, err
}

// Approvals lists the calls that wait for a person.
func (g *Gateway) Approvals(by *auth.Identity) ([]policy.Request, error) {
	if err := by.Require(auth.Audit); err != nil {
		return nil, err
	}
	return g.approvals.List()
}

// ApprovalsChanged wakes readers when a call is parked or released.
func (g *Gateway) ApprovalsChanged() *wake.Signal { return g.approvals.Changed() }

// Answer approves or denies a parked call.
func (g *Gateway) Answer(by *auth.Identity, id string, approved bool) error {
	if err := by.Require(auth.Administer); err != nil {
		return err
	}
	err := g.approvals.Answer(id, policy.Answer{Approved: approved, By: by.UserName})
	if errors.Is(err, policy.ErrNotParked) {
		return fault.NotFound.Errorf("%w", err)
	}
	return err
}

// shows reports whether a tool belongs in the caller's lists and searches: it
// is permitted, and the rules would let some call to it through.
func (v *View) shows(s *catalog.Server, tool *catalog.Entry) bool {
	if isFinder(s, tool) {
		return v.roster.builtin.offersFinders && v.permits(s, tool)
	}
	return v.permits(s, tool) && !v.roster.rules.Forbids(s.Name, tool.Name, v.caller.user())
}
