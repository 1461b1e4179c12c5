package api

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/operation"
)

// A ReviewList has the servers that wait for approval, or that the scan objects to.
type ReviewList struct {
	Reviews []servers.Review `json:"reviews"`
	Page
}

// A ServerApproval limits an approval to what was shown.
type ServerApproval struct {
	Digest    string `json:"digest,omitempty" doc:"A review's digest. If the server has changed since, the answer is 409."`
	NoSandbox bool   `json:"no_sandbox,omitempty" doc:"Let a proposed server run without its sandbox."`
}

// An Approval is a call that waits for a person.
type Approval struct {
	ID        string          `json:"id"`
	User      string          `json:"user"`
	Server    string          `json:"server"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Rule      int             `json:"rule" doc:"The position of the rule that asked, from 1."`
	Approver  string          `json:"approver" enum:"admin,self" doc:"With self, the user may answer too."`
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

type approveServerRequest struct {
	ServerPath
	Body *ServerApproval
}

type approvalPath struct {
	ID string `path:"id"`
}

func (a *API) reviewRoutes() {
	ops := a.ops.Reviews
	publish(a, "reviews.changed", ops.Pending, none{}, pendingReviews, a.ops.Changes.Reviews...)

	listRoute(a, endpoint{pattern: "GET /reviews", summary: "List the servers that need a look"}, ops.List,
		func(review servers.Review) string { return review.Server },
		func(reviews []servers.Review, next Page) ReviewList { return ReviewList{Reviews: reviews, Page: next} })
	route(a, endpoint{pattern: "GET /servers/{name}/diff", summary: "Show what waits for approval"}, ops.Get, (*ServerPath).serverName)
	route(a, endpoint{pattern: "POST /servers/{name}/inspect", summary: "Run a quarantined server once, to list its tools"},
		ops.Inspect, (*ServerPath).serverName)
	route(a, endpoint{pattern: "POST /servers/{name}/quarantine", summary: "Stop a server until it is approved"},
		ops.Quarantine, (*ServerPath).serverName)
	route(a, endpoint{pattern: "POST /servers/{name}/approve", summary: "Approve a server, and what it has held"}, ops.Approve,
		func(r *approveServerRequest) operation.Approval {
			body := cmp.Or(r.Body, &ServerApproval{})
			return operation.Approval{Name: r.Name, Digest: body.Digest, NoSandbox: body.NoSandbox}
		})
}

func pendingReviews(pending operation.Pending) PendingReviews {
	rendered := PendingReviews{Servers: pending.Servers}
	for _, setting := range pending.Settings {
		rendered.Settings = append(rendered.Settings, setting.Kind+" "+setting.Name)
	}
	return rendered
}

func (a *API) approvalRoutes() {
	ops := a.ops.Reviews
	publish(a, "approvals.changed", ops.ParkedCalls, none{}, approvalList, a.ops.Changes.Approvals)

	routeGiving(a, endpoint{pattern: "GET /approvals", summary: "List the calls that wait for a person"}, ops.ParkedCalls, noInput, approvalList)
	action(a, endpoint{pattern: "POST /approvals/{id}/approve", summary: "Let a parked call run"}, ops.Answer,
		func(p *approvalPath) operation.Answer { return operation.Answer{ID: p.ID, Approved: true} })
	action(a, endpoint{pattern: "POST /approvals/{id}/deny", summary: "Refuse a parked call"}, ops.Answer,
		func(p *approvalPath) operation.Answer { return operation.Answer{ID: p.ID, Approved: false} })
}

func approvalList(parked []policy.Request) ApprovalList {
	list := ApprovalList{Approvals: []Approval{}}
	for _, call := range parked {
		approver := "admin"
		if call.SelfApproved {
			approver = "self"
		}
		list.Approvals = append(list.Approvals, Approval{
			ID:        call.ID,
			User:      call.User,
			Server:    call.Server,
			Tool:      call.Tool,
			Arguments: json.RawMessage(call.Arguments),
			Rule:      call.Rule,
			Approver:  approver,
			CreatedAt: call.Created,
			ExpiresAt: call.Expires,
		})
	}
	return list
}
