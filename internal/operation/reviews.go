package operation

import (
	"context"
	"slices"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/servers"
)

// An Approval names something to approve. With a Digest from its review, just
// what that review showed is approved, or nothing.
type Approval struct {
	Name, Digest string
	// NoSandbox lets a proposed server run without its sandbox.
	NoSandbox bool
}

// An Answer is a person's decision on a parked call.
type Answer struct {
	ID       string
	Approved bool
}

// Pending is what waits for an admin, apart from calls.
type Pending struct {
	Servers  []string
	Settings []review.Setting
}

// Reviews has the operations on what waits for a person's approval: servers and
// their tools, the templates and providers of an editable file, and parked calls.
type Reviews struct {
	List       Op[None, []servers.Review]
	Get        Op[ServerName, servers.Review]
	Pending    Op[None, Pending]
	Inspect    Op[ServerName, servers.Review]
	Quarantine Op[ServerName, gateway.Status]
	Approve    Op[Approval, gateway.Status]

	// Settings gives an auditor only the names, since unreviewed text is for admins.
	Settings        Op[None, []review.Setting]
	ApproveTemplate Op[Approval, None]
	ApproveProvider Op[Approval, None]

	// ParkedCalls and Answer are, for a member, only about the calls that they may confirm themselves.
	ParkedCalls Op[None, []policy.Request]
	Answer      Op[Answer, None]
}

func declareReviews(s *Set) (ops Reviews) {
	reviews := s.services.Reviews
	ops.List = declare(s, Spec{Name: "list reviews", Right: access.Administer},
		func(ctx context.Context, _ Caller, _ None) ([]servers.Review, error) { return reviews.List(ctx) })
	ops.Get = declare(s, Spec{Name: "review a server", Right: access.Administer},
		func(ctx context.Context, _ Caller, in ServerName) (servers.Review, error) {
			return reviews.Get(ctx, in.Name)
		})
	ops.Pending = declare(s, Spec{Name: "name what awaits review", Right: access.Audit},
		func(ctx context.Context, c Caller, _ None) (Pending, error) {
			settings, err := s.heldSettings(ctx, c, None{})
			return Pending{Servers: reviews.Pending(), Settings: settings}, err
		})
	ops.Inspect = declare(s, Spec{Name: "inspect a server", Right: access.Administer},
		func(ctx context.Context, c Caller, in ServerName) (servers.Review, error) {
			return reviews.Inspect(ctx, c.Identity, in.Name)
		})
	ops.Quarantine = declare(s, Spec{Name: "quarantine a server", Right: access.Administer},
		func(ctx context.Context, c Caller, in ServerName) (gateway.Status, error) {
			if err := reviews.Quarantine(ctx, c.Identity, in.Name); err != nil {
				return gateway.Status{}, err
			}
			return s.statusAfterChange(ctx, c, in.Name)
		})
	ops.Approve = declare(s, Spec{Name: "approve a server", Right: access.Administer},
		func(ctx context.Context, c Caller, in Approval) (gateway.Status, error) {
			approve := reviews.Approve
			if in.NoSandbox {
				approve = reviews.ApproveWithoutSandbox
			}
			if err := approve(ctx, c.Identity, in.Name, in.Digest); err != nil {
				return gateway.Status{}, err
			}
			return s.statusAfterChange(ctx, c, in.Name)
		})

	ops.Settings = declare(s, Spec{Name: "list held settings", Right: access.Audit}, s.heldSettings)
	ops.ApproveTemplate = declareAction(s, Spec{Name: "approve a template", Right: access.Administer},
		func(ctx context.Context, _ Caller, in Approval) error {
			return s.services.Workspaces.Templates.FromFile().Approve(ctx, in.Name, in.Digest)
		})
	ops.ApproveProvider = declareAction(s, Spec{Name: "approve a provider", Right: access.Administer},
		func(ctx context.Context, _ Caller, in Approval) error {
			return s.services.Chats.Models.FileProviders().Approve(ctx, in.Name, in.Digest)
		})

	ops.ParkedCalls = declare(s, Spec{Name: "list parked calls", Right: access.Browse},
		func(_ context.Context, c Caller, _ None) ([]policy.Request, error) {
			if err := s.requireApprover(c, access.Browse); err != nil {
				return nil, err
			}
			parked, err := s.services.Approvals.VisibleTo(c.Identity)
			for i, call := range parked {
				parked[i].Arguments = s.services.Gateway.HideKeys(call.Server, call.Tool, call.Arguments)
			}
			return parked, err
		})
	ops.Answer = declareAction(s, Spec{Name: "answer a parked call", Right: access.Own},
		func(_ context.Context, c Caller, in Answer) error {
			if err := s.requireApprover(c, access.Own); err != nil {
				return err
			}
			return s.services.Approvals.Answer(c.Identity, in.ID, in.Approved)
		})
	return ops
}

func (s *Set) requireApprover(c Caller, right access.Right) error {
	return access.Require(c.Identity, right, access.ParkedCalls{Policy: s.services.Gateway.Fleet.Roster().Policy})
}

func (s *Set) heldSettings(ctx context.Context, c Caller, _ None) ([]review.Setting, error) {
	templates, err := s.services.Workspaces.Templates.FromFile().Held(ctx)
	if err != nil {
		return nil, err
	}
	providers, err := s.services.Chats.Models.FileProviders().Held(ctx)
	held := slices.Concat(templates, providers)
	if !c.may(access.Administer) {
		for i, setting := range held {
			held[i] = review.Setting{Kind: setting.Kind, Name: setting.Name, File: setting.File}
		}
	}
	return held, err
}
