package api

import (
	"context"
	"encoding/json"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/store"
)

// A ReviewList has the servers that wait for approval, or that the scan objects to.
type ReviewList struct {
	Reviews []servers.Review `json:"reviews"`
	Page
}

// A ServerApproval limits an approval to what was shown.
type ServerApproval struct {
	Digest string `json:"digest,omitempty" doc:"A review's digest. If the server has changed since, the answer is 409."`
}

// An Approval is a call that waits for a person.
type Approval struct {
	ID        string          `json:"id"`
	User      string          `json:"user"`
	Server    string          `json:"server"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Rule      int             `json:"rule" doc:"The position of the rule that asked, from 1."`
	CreatedAt time.Time       `json:"created_at"`
	ExpiresAt time.Time       `json:"expires_at"`
}

// An ApprovalList is the body of GET /approvals and of approvals.changed.
type ApprovalList struct {
	Approvals []Approval `json:"approvals"`
}

// PendingReviews is the body of reviews.changed.
type PendingReviews struct {
	Servers []string `json:"servers"`
	// Settings are as in "template app" and "provider local".
	Settings []string `json:"settings,omitempty"`
}

// HeldSettings returns the templates and model providers that wait for approval.
func (s Services) HeldSettings(ctx context.Context, by *auth.Identity) ([]review.Setting, error) {
	templates, err := s.Workspaces.Templates.FromFile().Held(ctx, by)
	if err != nil {
		return nil, err
	}
	providers, err := s.Chats.Models.FileProviders().Held(ctx, by)
	return append(templates, providers...), err
}

// ReviewsChanged are the signals after which other servers or settings may wait for approval.
func (s Services) ReviewsChanged() []*wake.Signal {
	return []*wake.Signal{s.Gateway.Changed(), s.Chats.DB.Signal(store.TopicTemplates), s.Chats.DB.Signal(store.TopicModels)}
}

func (a *API) pendingReviews(ctx context.Context, by *auth.Identity) (pending PendingReviews, err error) {
	if pending.Servers, err = a.Reviews.Pending(by); err != nil {
		return pending, err
	}
	held, err := a.HeldSettings(ctx, by)
	for _, setting := range held {
		pending.Settings = append(pending.Settings, setting.Kind+" "+setting.Name)
	}
	return pending, err
}

func (a *API) reviewRoutes() {
	publishAfter(a, "reviews.changed", a.ReviewsChanged(), a.pendingReviews)
	route(a, op{pattern: "GET /reviews", right: auth.Administer, summary: "List the servers that need a look"},
		func(ctx context.Context, by *auth.Identity, in *Paging) (list ReviewList, err error) {
			if list.Reviews, err = a.Reviews.List(ctx, by); err == nil {
				list.Reviews, list.Page, err = page(list.Reviews, *in, func(r servers.Review) string { return r.Server })
			}
			return list, err
		})
	route(a, op{pattern: "GET /servers/{name}/diff", right: auth.Administer, summary: "Show what waits for approval"},
		func(ctx context.Context, by *auth.Identity, in *ServerPath) (servers.Review, error) {
			return a.Reviews.Get(ctx, by, in.Name)
		})
	route(a, op{pattern: "POST /servers/{name}/inspect", right: auth.Administer, summary: "Run a quarantined server once, to list its tools"},
		func(ctx context.Context, by *auth.Identity, in *ServerPath) (servers.Review, error) {
			return a.Reviews.Inspect(ctx, by, in.Name)
		})
	a.serverAction("quarantine", "Stop a server until it is approved", a.Reviews.Quarantine)
	route(a, op{pattern: "POST /servers/{name}/approve", right: auth.Administer, summary: "Approve a server, and what it has held"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ServerPath
			Body *ServerApproval
		}) (gateway.Status, error) {
			var digest string
			if in.Body != nil {
				digest = in.Body.Digest
			}
			if err := a.Reviews.Approve(ctx, by, in.Name, digest); err != nil {
				return gateway.Status{}, err
			}
			return a.serverStatus(ctx, by, in.Name)
		})
}

func (a *API) approvals(_ context.Context, by *auth.Identity) (ApprovalList, error) {
	requests, err := a.ParkedCalls(by)
	list := ApprovalList{[]Approval{}}
	for _, r := range requests {
		list.Approvals = append(list.Approvals, Approval{r.ID, r.User, r.Server, r.Tool, json.RawMessage(r.Arguments), r.Rule, r.Created, r.Expires})
	}
	return list, err
}

func (a *API) approvalRoutes() {
	publish(a, "approvals.changed", a.Approvals.Changed(), a.approvals)
	route(a, op{pattern: "GET /approvals", right: auth.Audit, summary: "List the calls that wait for a person"},
		func(ctx context.Context, by *auth.Identity, _ *none) (ApprovalList, error) {
			return a.approvals(ctx, by)
		})
	answer := func(verb, summary string, approved bool) {
		action(a, op{pattern: "POST /approvals/{id}/" + verb, right: auth.Administer, summary: summary},
			func(_ context.Context, by *auth.Identity, in *struct {
				ID string `path:"id"`
			}) error {
				return a.Approvals.Answer(by, in.ID, approved)
			})
	}
	answer("approve", "Let a parked call run", true)
	answer("deny", "Refuse a parked call", false)
}
