package web

import (
	"cmp"
	"strings"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config/clients"
)

var clientTitles = map[string]string{
	"claude-code":    "Claude Code",
	"claude-desktop": "Claude Desktop",
	"vscode":         "VS Code",
	"gemini":         "Gemini CLI",
	"opencode":       "OpenCode",
	"copilot":        "Copilot CLI",
}

func clientTitle(name string) string { return cmp.Or(clientTitles[name], sentence(name)) }

// isAtHome reports whether the user is the daemon's owner, on its machine. Only
// then are the clients there theirs, and find it without being told how.
func (r request) isAtHome() bool {
	return access.Can(r.caller.Identity, access.Read, access.LocalClients{OverLoopback: auth.IsLoopback(r.Host)})
}

// A connection is what one client needs in its file to start Patchbay.
type connection struct{ client, path, text string }

func (d *dashboard) clientsPage(r request) (page, error) {
	origin := pick(d.auth.HTTPS || r.TLS != nil, "https://", "http://") + r.Host
	launch := clients.Launch{Command: "patchbay"}
	if !r.isAtHome() {
		launch.Env = map[string]string{"PATCHBAY_URL": origin, "PATCHBAY_TOKEN": "YOUR_TOKEN"}
	}
	var all []connection
	for _, name := range clients.Names() {
		c, _ := clients.Lookup(name) // It is one of the names.
		launch.Args = c.Args()
		path, text, err := c.Snippet(launch)
		if err != nil {
			return page{}, err
		}
		all = append(all, connection{name, path, strings.TrimSpace(text)})
	}
	return page{title: "Clients", body: clientsPage(all, origin, r.isAtHome())}, nil
}

func clientOptions(all []connection) (options []option) {
	for _, c := range all {
		options = append(options, option{c.client, clientTitle(c.client)})
	}
	return options
}
