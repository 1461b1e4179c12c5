package web

import (
	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/operation"
)

// A queue is all that waits for approval.
type queue struct {
	calls    []policy.Request
	servers  []serverReview
	settings []review.Setting
}

type serverReview struct {
	servers.Review
	removable bool
}

func (d *dashboard) reviewRoutes() {
	ops := d.ops.Reviews
	d.page("/review", ops.ParkedCalls.Declaration, d.reviewPage)
	d.action("/review/{name}/inspect", ops.Inspect.Declaration, func(r request) (outcome, error) {
		found, err := do(r, ops.Inspect, serverInPath(r))
		return outcome{Notice: "Found " + count(len(found.Items), "item") + " to review"}, err
	})
	approvalForm(d, "/review", ops.Approve)
	approvalForm(d, "/review/template", ops.ApproveTemplate)
	approvalForm(d, "/review/provider", ops.ApproveProvider)
	form(d, "/approvals/{id}/approve", ops.Answer, "Approved the call",
		func(r request) operation.Answer { return operation.Answer{ID: r.PathValue("id"), Approved: true} })
	form(d, "/approvals/{id}/deny", ops.Answer, "Denied the call",
		func(r request) operation.Answer { return operation.Answer{ID: r.PathValue("id"), Approved: false} })
}

// approvalForm has the digest in its path, so that nothing can be approved unseen.
func approvalForm[Out any](d *dashboard, prefix string, op operation.Op[operation.Approval, Out]) {
	d.action(prefix+"/{name}/approve/{digest}", op.Declaration, func(r request) (outcome, error) {
		approval := operation.Approval{Name: r.PathValue("name"), Digest: r.PathValue("digest"), NoSandbox: r.URL.Query().Has("no-sandbox")}
		_, err := do(r, op, approval)
		return outcome{Notice: "Approved " + r.PathValue("name")}, err
	})
}

func (d *dashboard) reviewPage(r request) (_ page, err error) {
	var q queue
	if q.calls, err = read(r, d.ops.Reviews.ParkedCalls, none); err != nil {
		return page{}, err
	}
	if q.settings, err = readIfAllowed(r, d.ops.Reviews.Settings, none); err != nil {
		return page{}, err
	}
	if can(r.Context(), access.Audit) {
		q.servers, err = d.serverReviews(r)
	}
	return page{title: "Review", body: reviewPage(q)}, err
}

// serverReviews gives an auditor only the names, since unreviewed text is for admins.
func (d *dashboard) serverReviews(r request) (all []serverReview, err error) {
	view, err := read(r, d.ops.Tools.List, operation.ToolsQuery{})
	if err != nil {
		return nil, err
	}
	reviews, err := read(r, d.ops.Reviews.List, none)
	if fault.KindOf(err) == fault.Forbidden {
		pending, err := readIfAllowed(r, d.ops.Reviews.Pending, none)
		for _, name := range pending.Servers {
			listed, notListed := view.Server(name)
			all = append(all, serverReview{Review: servers.Review{Server: name, Quarantined: notListed == nil && listed.State == catalog.Quarantined}})
		}
		return all, err
	}
	for _, one := range reviews {
		listed, notListed := view.Server(one.Server)
		all = append(all, serverReview{Review: one, removable: notListed == nil && listed.File == ""})
	}
	return all, err
}

// waiting counts what waits for approval, as far as the user may see it. The review page reports a failure to read it.
func (d *dashboard) waiting(r request) int {
	if !can(r.Context(), access.Own) {
		return 0
	}
	pending, _ := read(r, d.ops.Reviews.Pending, none)
	calls, _ := read(r, d.ops.Reviews.ParkedCalls, none)
	return len(calls) + len(pending.Servers) + len(pending.Settings)
}

// noSandboxButton approves a proposed server, and takes its sandbox away.
func noSandboxButton(r serverReview) button {
	return button{
		label:   "Run without sandbox",
		path:    at("review", r.Server, "approve", r.Digest) + "?no-sandbox",
		confirm: "Run " + r.Server + " without a sandbox? It could then read and change all that the daemon's user can, Patchbay's keys included.",
	}
}
