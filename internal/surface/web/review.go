package web

import (
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/servers"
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
	d.page("/review", auth.Audit, d.reviewPage)
	d.action("/review/{name}/inspect", auth.Administer, func(r request) (outcome, error) {
		found, err := d.Reviews.Inspect(r.Context(), r.by, r.PathValue("name"))
		return outcome{Notice: "Found " + count(len(found.Items), "item") + " to review"}, err
	})
	// The digest is in the path, so that nothing can be approved unseen.
	d.action("/review/{name}/approve/{digest}", auth.Administer, func(r request) (outcome, error) {
		return outcome{Notice: "Approved " + r.PathValue("name")}, d.Reviews.Approve(r.Context(), r.by, r.PathValue("name"), r.PathValue("digest"))
	})
	approveSettings(d, d.Workspaces.Templates.FromFile)
	approveSettings(d, d.Chats.Models.FileProviders)
	for verb, approved := range map[string]bool{"approve": true, "deny": false} {
		d.action("/approvals/{id}/"+verb, auth.Administer, func(r request) (outcome, error) {
			return outcome{Notice: pick(approved, "Approved", "Denied") + " the call"}, d.Approvals.Answer(r.by, r.PathValue("id"), approved)
		})
	}
}

func approveSettings[T any](d *dashboard, current func() review.Settings[T]) {
	d.action("/review/"+current().Kind.Name+"/{name}/approve/{digest}", auth.Administer, func(r request) (outcome, error) {
		return outcome{Notice: "Approved " + r.PathValue("name")}, current().Approve(r.Context(), r.by, r.PathValue("name"), r.PathValue("digest"))
	})
}

func (d *dashboard) reviewPage(r request) (_ page, err error) {
	var q queue
	if q.calls, err = d.ParkedCalls(r.by); err != nil {
		return page{}, err
	}
	if q.settings, err = d.HeldSettings(r.Context(), r.by); err != nil {
		return page{}, err
	}
	q.servers, err = d.serverReviews(r)
	return page{title: "Review", body: reviewPage(q)}, err
}

// serverReviews gives an auditor only the names, since unreviewed text is for admins.
func (d *dashboard) serverReviews(r request) (all []serverReview, err error) {
	view := d.Gateway.View(r.caller())
	if !r.by.Can(auth.Administer) {
		for _, s := range view.Servers() {
			if awaitsReview(s) {
				all = append(all, serverReview{Review: servers.Review{Server: s.Name, Quarantined: s.State == catalog.Quarantined}})
			}
		}
		return all, nil
	}
	reviews, err := d.Reviews.List(r.Context(), r.by)
	for _, one := range reviews {
		s, unlisted := view.Server(one.Server)
		all = append(all, serverReview{one, unlisted == nil && s.File == ""})
	}
	return all, err
}

// waiting counts what the user could approve.
func (d *dashboard) waiting(r request) int {
	servers, err := d.Reviews.Pending(r.by)
	if err != nil {
		return 0
	}
	calls, _ := d.ParkedCalls(r.by)                  // An admin may see them.
	settings, _ := d.HeldSettings(r.Context(), r.by) // The review page reports a failure.
	return len(calls) + len(servers) + len(settings)
}
