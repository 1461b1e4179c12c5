package web

import (
	"context"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/upstream"
)

const logTail = 200

// A server is a status with what this user can do about it.
type server struct {
	gateway.Status
	cure cure
	// advice is the next thing to do, if no button does it.
	advice string
}

type serverDetail struct {
	server
	tools toolList
	log   []upstream.Line
}

func (d *dashboard) serverRoutes() {
	d.page("/servers", auth.Read, func(r request) (page, error) {
		all, err := d.servers(r, d.Gateway.Discover(r.Context(), r.caller()))
		shown := slices.DeleteFunc(slices.Clone(all), func(s server) bool { return !strings.Contains(s.Name, strings.ToLower(r.field("q"))) })
		return page{title: "Servers", body: serversPage(r.field("q"), all, shown)}, err
	})
	d.page("/servers/{name}", auth.Read, d.serverPage)
	d.action("/servers", auth.Own, d.addServer)
	change := func(verb string, o outcome, do func(context.Context, *auth.Identity, string) error) {
		d.action("/servers/{name}/"+verb, auth.Administer, func(r request) (outcome, error) {
			return o, do(r.Context(), r.by, r.PathValue("name"))
		})
	}
	change("enable", outcome{}, d.Registry.Enable)
	change("disable", outcome{}, d.Registry.Disable)
	change("restart", outcome{Notice: "Restarting"}, d.Registry.Restart)
	change("quarantine", outcome{}, d.Reviews.Quarantine)
	d.action("/servers/{name}/remove", auth.Administer, func(r request) (outcome, error) {
		name := r.PathValue("name")
		return outcome{Notice: "Removed " + name, Location: pick(r.field("leave") != "", "/servers", "")}, d.Registry.Remove(r.Context(), r.by, name)
	})
}

func (d *dashboard) servers(r request, view *gateway.View) (all []server, err error) {
	accounts, err := d.Accounts.Statuses(r.Context(), r.by)
	for _, s := range view.Servers() {
		all = append(all, newServer(r.by, view, s, d.withSharedConfirm(r, accounts[s.Name])))
	}
	return all, err
}

func newServer(by *auth.Identity, view *gateway.View, s *catalog.Server, account credentials.Status) server {
	status := view.Status(s)
	switch { // The usual summaries are for agents, and give this dashboard's address.
	case s.State != catalog.NeedsAuth:
	case account.Confirm != "":
		status.Health.Summary = "Has changed, so " + pick(account.Shared, "the shared", "your") + " credentials are held back"
	case account.SharedOnly && !account.Shared && !by.Can(auth.Administer):
		status.Health.Summary = "Needs an admin to connect it for everyone"
	case !account.Connected && !account.Shared && (account.SignIn || len(account.Fields) > 0):
		status.Health.Summary = pick(account.SignIn, "Needs you to sign in", "Needs your credentials")
	}
	return server{status, cureFor(by, s, account), pick(s.NeedsEditing(), status.Health.Action, "")}
}

// removeButton leaves the server's own page, which goes with it.
func removeButton(name string, onOwnPage bool) button {
	return button{"Remove", link(at("servers", name, "remove"), "leave", pick(onOwnPage, "on", "")), pick(onOwnPage, "small danger", "danger"),
		"Remove " + name + "? Everyone's credentials for it go with it."}
}

func awaitsReview(s *catalog.Server) bool {
	return s.State == catalog.Quarantined || len(s.Offer.Held) > 0
}

func cureFor(by *auth.Identity, s *catalog.Server, account credentials.Status) cure {
	switch needsAuth := s.State == catalog.NeedsAuth && by.Can(rightToFill(account)); {
	case needsAuth && account.Confirm != "":
		return cure{label: "Confirm", path: "/integrations#integration-" + s.Name}
	case needsAuth && account.SignIn:
		return cure{"Sign in", accountPath(s.Name, "login", account.SharedOnly), true}
	case needsAuth && len(account.Fields) > 0:
		return cure{label: "Connect", path: "/integrations#connect-" + s.Name}
	case !by.Can(auth.Administer):
		return cure{}
	case s.State == catalog.Disabled:
		return cure{"Enable", at("servers", s.Name, "enable"), true}
	case awaitsReview(s):
		return cure{label: "Review", path: "/review#review-" + s.Name}
	}
	return cure{"Restart", at("servers", s.Name, "restart"), true}
}

func (d *dashboard) serverPage(r request) (page, error) {
	view := d.Gateway.Probe(r.Context(), r.caller(), r.PathValue("name"))
	s, err := view.Server(r.PathValue("name"))
	if err != nil {
		return page{}, err
	}
	account, err := d.Accounts.Status(r.Context(), r.by, servers.Account{Server: s.Name})
	if err != nil {
		return page{}, err
	}
	detail := serverDetail{server: newServer(r.by, view, s, d.withSharedConfirm(r, account))}
	if detail.tools, err = d.listTools(r, view, s.Name, 10); err == nil && r.by.Can(auth.Audit) {
		detail.log, err = d.Registry.Logs(r.by, s.Name, 0, logTail)
	}
	return page{title: s.Name, body: serverPage(detail), polls: true}, err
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
