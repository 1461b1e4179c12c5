package web

import (
	"cmp"
	"slices"

	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

// A concern is something that needs attention, with its fix.
type concern struct {
	tone, title, detail, path string
	fix                       fix
}

// A fix is a button that posts to its path, or else leads there.
type fix struct {
	label, path string
	posts       bool
}

// concerns lists what needs attention, of all that the user may see.
func (d *dashboard) concerns(r request, servers []server) (all []concern, err error) {
	daemon, err := read(r, d.ops.Daemon.Status, none)
	if daemon.ConfigError != "" {
		all = append(all, concern{tone: "bad", title: "The configuration was not reloaded", detail: daemon.ConfigError})
	}
	if daemon.StorageError != "" {
		all = append(all, concern{tone: "bad", title: "What the daemon stores is not safe", detail: sentence(daemon.StorageError)})
	}
	work, workErr := d.failedWork(r)
	budgets, budgetErr := d.budgetConcerns(r)
	return slices.Concat(all, budgets, d.serverConcerns(r, servers), work), cmp.Or(err, workErr, budgetErr)
}

func reviewFix(anchor string) fix { return fix{label: "Review", path: "/review" + anchor} }

// serverConcerns are the unhealthy servers, and whatever waits for approval. A
// member may not see the latter, and the review page reports any other failure to read it.
func (d *dashboard) serverConcerns(r request, servers []server) (all []concern) {
	parked, _ := read(r, d.ops.Reviews.ParkedCalls, none)
	pending, _ := read(r, d.ops.Reviews.Pending, none)
	settings, _ := read(r, d.ops.Reviews.Settings, none)

	for _, call := range parked {
		title := call.User + " wants to call " + call.Server + "/" + call.Tool
		all = append(all, concern{tone: "warn", title: title, detail: "The call waits for approval.", fix: reviewFix("")})
	}
	shown := map[string]bool{}
	for _, s := range servers {
		if s.Health.Level != catalog.Healthy && s.State != catalog.Connecting {
			all = append(all, concern{tone: tone(s.Health.Level), title: s.Name, detail: firstLine(s.Health.Summary), path: at("servers", s.Name), fix: s.fix})
			shown[s.Name] = true
		}
	}
	for _, name := range pending.Servers {
		if !shown[name] { // It is a project's, or lists other tools for another user.
			all = append(all, concern{tone: "warn", title: name, detail: "Waits for an admin's approval", fix: reviewFix("#review-" + name)})
		}
	}
	for _, setting := range settings {
		all = append(all, concern{
			tone:   "warn",
			title:  sentence(setting.Kind) + " " + setting.Name,
			detail: "New or changed in " + setting.File,
			fix:    reviewFix("#" + setting.Kind + "-" + setting.Name),
		})
	}
	return all
}

// failedWork is the user's workspaces and chats that have failed.
func (d *dashboard) failedWork(r request) (all []concern, err error) {
	workspaces, err := readIfAllowed(r, d.ops.Workspaces.List, none)
	if err != nil {
		return nil, err
	}
	for _, w := range workspaces {
		if w.State == workspace.Failed {
			restart := fix{label: "Start again", path: at("workspaces", w.Name, "start"), posts: true}
			all = append(all, concern{tone: "bad", title: "Workspace " + w.Name, detail: w.Error, path: at("workspaces", w.Name), fix: restart})
		}
	}
	list, err := readIfAllowed(r, d.ops.Chats.List, chat.Filter{})
	for _, c := range list.Chats {
		if c.Status == store.ChatError {
			all = append(all, concern{tone: "bad", title: "Chat: " + c.Title, detail: c.LastError, fix: fix{label: "Open", path: at("chats", c.ID)}})
		}
	}
	return all, err
}
