package web

import (
	"slices"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

const (
	// bytesPerToken is a rule of thumb for JSON.
	bytesPerToken = 4
	// maxTries is how many calls end a first run that no client takes part in.
	maxTries = 20
)

// A concern is something that needs attention, with its cure.
type concern struct {
	tone, title, detail, path string
	cure                      cure
}

// A cure is a button that posts to its path, or else leads there.
type cure struct {
	label, path string
	posts       bool
}

type overview struct {
	// steps is nil once the first run is over.
	steps    *firstSteps
	servers  []server
	concerns []concern
	period   period
	charts   []chart
	// tools is how many there are; the others are the sizes of their lists in tokens.
	tools, listed, searched int
}

func (d *dashboard) overview(r request) (page, error) {
	ctx, o := r.Context(), overview{period: periods[1]}
	if i := slices.IndexFunc(periods, func(p period) bool { return p.name == r.field("period") }); i >= 0 {
		o.period = periods[i]
	}
	var err error
	if o.steps, err = d.firstSteps(r); err != nil {
		return page{}, err
	}
	view := d.Gateway.Discover(ctx, r.caller())
	if o.servers, err = d.servers(r, view); err != nil {
		return page{}, err
	}
	if o.concerns, err = d.concerns(r, o.servers); err != nil {
		return page{}, err
	}
	if o.charts, err = d.charts(r, o.period); err != nil {
		return page{}, err
	}
	for _, e := range view.Entries(catalog.Tool) {
		o.tools, o.listed = o.tools+1, o.listed+len(e.Raw)
	}
	searching := d.Gateway.View(&gateway.Caller{Identity: r.by, Route: gateway.Route{Mode: gateway.ModeSearch}})
	o.listed, o.searched = o.listed/bytesPerToken, len(searching.List(catalog.Tool))/bytesPerToken
	return page{title: "Overview", body: overviewPage(o), watch: []*wake.Signal{d.Activity.Changed(), d.Workspaces.Records.Changed(), d.Chats.Changed()}}, nil
}

// firstSteps is how far a user has come, besides having servers.
type firstSteps struct {
	atHome, connected, called bool
	client                    string
}

// firstSteps ends the first run once a client has called, or has connected and
// a tool was tried here. Calls decide it, since only they outlast a restart.
func (d *dashboard) firstSteps(r request) (*firstSteps, error) {
	calls, err := d.Activity.Calls(r.Context(), r.by, store.CallFilter{Limit: maxTries})
	if err != nil || !r.by.Can(auth.Use) || len(calls) == maxTries {
		return nil, err
	}
	steps := &firstSteps{atHome: r.isAtHome()}
	steps.client, steps.connected = d.Gateway.LatestClient(r.by.UserID)
	for _, c := range calls {
		if c.Method != wire.CallTool {
			continue
		}
		if steps.called = true; steps.connected || c.TokenID != r.by.TokenID {
			return nil, nil
		}
	}
	return steps, nil
}

func (d *dashboard) concerns(r request, servers []server) (all []concern, err error) {
	if problem := d.Daemon.Status().ConfigError; problem != "" && r.by.Can(auth.Audit) {
		all = append(all, concern{tone: "bad", title: "The configuration was not reloaded", detail: problem})
	}
	approvals, _ := d.ParkedCalls(r.by) // A member has none to see.
	for _, a := range approvals {
		all = append(all, concern{"warn", a.User + " wants to call " + a.Server + "/" + a.Tool, "The call waits for approval.", "", cure{label: "Review", path: "/review"}})
	}
	awaiting, _ := d.Reviews.Pending(r.by) // Nor these.
	for _, s := range servers {
		if s.Health.Level != catalog.Healthy && s.State != catalog.Connecting {
			all = append(all, concern{tone(s.Health.Level), s.Name, s.Health.Summary, at("servers", s.Name), s.cure})
			awaiting = slices.DeleteFunc(awaiting, func(name string) bool { return name == s.Name })
		}
	}
	for _, name := range awaiting { // It is a project's, or lists other tools for another user.
		all = append(all, concern{"warn", name, "Waits for an admin's approval", "", cure{label: "Review", path: "/review#review-" + name}})
	}
	held, _ := d.HeldSettings(r.Context(), r.by) // Nor these.
	for _, s := range held {
		all = append(all, concern{"warn", sentence(s.Kind) + " " + s.Name, "New or changed in " + s.File, "", cure{label: "Review", path: "/review#" + s.Kind + "-" + s.Name}})
	}
	if d.Gateway.Permit(r.by, "list_workspaces") == nil {
		workspaces, err := d.Workspaces.Records.List(r.Context(), r.by)
		if err != nil {
			return nil, err
		}
		for _, w := range workspaces {
			if w.State == workspace.Failed {
				all = append(all, concern{"bad", "Workspace " + w.Name, w.Error, at("workspaces", w.Name), cure{"Start again", at("workspaces", w.Name, "start"), true}})
			}
		}
	}
	if d.Gateway.Permit(r.by, "list_chats") != nil {
		return all, nil
	}
	list, err := d.Chats.List(r.Context(), r.by, chat.Filter{})
	for _, c := range list.Chats {
		if c.Status == store.ChatError {
			all = append(all, concern{"bad", "Chat: " + c.Title, c.LastError, "", cure{label: "Open", path: at("chats", c.ID)}})
		}
	}
	return all, err
}
