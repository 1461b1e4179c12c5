package web

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/upstream"
)

const (
	// logTail is how many lines of a log a page shows.
	logTail = 200
	// serverPageSize is how many tools a server's own page shows at a time.
	serverPageSize = 10
)

// A server is a status with what this user can do about it.
type server struct {
	gateway.Status
	fix fix
	// advice is the next thing to do, if no button does it.
	advice string
}

type serverDetail struct {
	server
	tools toolList
	log   []upstream.Line
	// entry is the server's entry as indented JSON, with what this user may not see masked.
	entry string
	// organizations is empty for a server that is open to everyone.
	organizations string
}

func serverInPath(r request) operation.ServerName {
	return operation.ServerName{Name: r.PathValue("name")}
}

func (d *dashboard) serverRoutes() {
	ops := d.ops.Servers
	d.page("/servers", ops.List.Declaration, func(r request) (page, error) {
		all, err := d.servers(r)
		shown := slices.DeleteFunc(slices.Clone(all), func(s server) bool { return !strings.Contains(s.Name, strings.ToLower(r.field("q"))) })
		return page{title: "Servers", body: serversPage(r.field("q"), all, shown)}, err
	})
	d.page("/servers/{name}", ops.Get.Declaration, d.serverPage)
	d.action("/servers", ops.Add.Declaration, d.addServer)
	d.action("/servers/{name}/edit", ops.Edit.Declaration, d.editServer)
	form(d, "/servers/{name}/enable", ops.Enable, "", serverInPath)
	form(d, "/servers/{name}/disable", ops.Disable, "", serverInPath)
	form(d, "/servers/{name}/restart", ops.Restart, "Restarting", serverInPath)
	form(d, "/servers/{name}/quarantine", d.ops.Reviews.Quarantine, "", serverInPath)
	d.action("/servers/{name}/remove", ops.Remove.Declaration, func(r request) (outcome, error) {
		_, err := do(r, ops.Remove, serverInPath(r))
		return outcome{Notice: "Removed " + r.PathValue("name"), Location: pick(r.isChecked("leave"), "/servers", "")}, err
	})
}

func (d *dashboard) servers(r request) (all []server, err error) {
	view, err := read(r, d.ops.Servers.List, none)
	if err != nil {
		return nil, err
	}
	accounts, err := read(r, d.ops.Accounts.List, none)
	for _, s := range view.Servers() {
		all = append(all, newServer(r.Context(), view, s, d.withSharedConfirm(r, accounts[s.Name])))
	}
	return all, err
}

func newServer(ctx context.Context, view *gateway.View, s *catalog.Server, account credentials.Status) server {
	status := view.Status(s)
	switch { // The usual summaries are for agents, and give this dashboard's address.
	case s.State != catalog.NeedsAuth:
	case account.Confirm != "":
		status.Health.Summary = "Has changed, so " + pick(account.Shared, "the shared", "your") + " credentials are held back"
	case account.SharedOnly && !account.Shared && !can(ctx, access.Administer):
		status.Health.Summary = "Needs an admin to connect it for everyone"
	case !account.Connected && !account.Shared && (account.SignIn || len(account.Fields) > 0):
		status.Health.Summary = pick(account.SignIn, "Needs you to sign in", "Needs your credentials")
	}
	return server{Status: status, fix: fixFor(ctx, s, account), advice: pick(s.NeedsEditing(), status.Health.Action, "")}
}

// removeButton leaves the server's own page, which goes with it.
func removeButton(name string, onOwnPage bool) button {
	return button{
		label:   "Remove",
		path:    link(at("servers", name, "remove"), "leave", pick(onOwnPage, "on", "")),
		class:   pick(onOwnPage, "small danger", "danger"),
		confirm: "Remove " + name + "? Everyone's credentials for it go with it.",
	}
}

func awaitsReview(s *catalog.Server) bool {
	return s.State == catalog.Quarantined || len(s.Offer.Held) > 0
}

func fixFor(ctx context.Context, s *catalog.Server, account credentials.Status) fix {
	needsAuth := s.State == catalog.NeedsAuth && can(ctx, rightToFill(account))
	switch {
	case needsAuth && account.Confirm != "":
		return fix{label: "Confirm", path: "/integrations#integration-" + s.Name}
	case needsAuth && account.SignIn:
		return fix{label: "Sign in", path: accountPath(s.Name, "login", account.SharedOnly), posts: true}
	case needsAuth && len(account.Fields) > 0:
		return fix{label: "Connect", path: "/integrations#connect-" + s.Name}
	case !can(ctx, access.Administer):
		return fix{}
	case s.State == catalog.Disabled:
		return fix{label: "Enable", path: at("servers", s.Name, "enable"), posts: true}
	case awaitsReview(s):
		return fix{label: "Review", path: "/review#review-" + s.Name}
	}
	return fix{label: "Restart", path: at("servers", s.Name, "restart"), posts: true}
}

func (d *dashboard) serverPage(r request) (page, error) {
	found, err := read(r, d.ops.Servers.Get, serverInPath(r))
	if err != nil {
		return page{}, err
	}
	name := found.Listed.Name
	account, err := read(r, d.ops.Accounts.Get, servers.Account{Server: name})
	if err != nil {
		return page{}, err
	}
	detail := serverDetail{server: newServer(r.Context(), found.View, found.Listed, d.withSharedConfirm(r, account))}
	if detail.tools, err = listTools(r, found.View, name, serverPageSize); err != nil {
		return page{}, err
	}
	entry, err := read(r, d.ops.Servers.Entry, serverInPath(r))
	if err != nil {
		return page{}, err
	}
	if entry.Organizations != nil {
		detail.organizations = cmp.Or(strings.Join(entry.Organizations, ", "), "Nobody")
	}
	detail.entry = indented(string(wire.Marshal(entry)))
	detail.log, err = readIfAllowed(r, d.ops.Servers.Logs, operation.ServerLogQuery{Name: name, Limit: logTail})
	return page{title: name, body: serverPage(detail), polls: true}, err
}

// editServer saves what the user changed in the entry that the form showed them,
// so that it undoes nothing that someone else changed meanwhile.
func (d *dashboard) editServer(r request) (outcome, error) {
	patch, err := config.PatchBetween(wire.Raw(r.text("shown")), []byte(r.text("entry")))
	if err != nil {
		return outcome{}, fault.Invalid.Errorf("%w", err)
	}
	_, err = do(r, d.ops.Servers.Edit, operation.EntryChange{Name: r.PathValue("name"), Patch: patch})
	return outcome{Notice: "Saved " + r.PathValue("name")}, err
}

func inState(all []server, state catalog.State) int {
	return len(slices.DeleteFunc(slices.Clone(all), func(s server) bool { return s.State != state }))
}

// largest returns the n servers with the most tools.
func largest(all []server, n int) []server {
	sorted := slices.SortedStableFunc(slices.Values(all), func(a, b server) int { return b.ToolCount - a.ToolCount })
	return sorted[:min(n, len(sorted))]
}

func stateLabel(s gateway.Status) string {
	return pick(s.State == catalog.Ready && s.Health.Level != catalog.Healthy, words(s.Health.Level), words(s.State))
}

// statusTone is the state's colour, unless the server's health is worse.
func statusTone(s gateway.Status) string {
	return pick(s.Health.Level == catalog.Healthy || s.State == catalog.Connecting, tone(s.State), tone(s.Health.Level))
}
