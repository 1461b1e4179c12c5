package daemon_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// startLinked starts a team's daemon with the servers jira and notes, and a laptop's with notes, which bob links to the team.
func startLinked(t *testing.T) (team, laptop *daemontest.Daemon) {
	jira := fake.Script{Name: "team's jira", Instructions: "Search before you file.", Prompts: []string{"triage"}}
	rules := `{"rules": [{"tool": "jira/do", "when": "user.agent && has(args.text)", "action": "deny"}], `
	team = daemontest.Start(t, rules+daemontest.Servers("jira", jira.Entry(), "notes", fake.Script{Name: "team's notes"}.Entry())[1:])
	laptop = daemontest.Start(t, daemontest.Servers("notes", fake.Script{Name: "own notes"}.Entry()))
	laptop.API("PUT /link", fmt.Sprintf(`{"url": %q, "token": %q}`, team.Base+"/", teammate(team, "bob").Token), nil)
	laptop.Await("team", catalog.Ready)
	return team, laptop
}

func serversTools(m *daemontest.MCP) []string {
	return slices.DeleteFunc(m.Tools(""), func(name string) bool { return !strings.Contains(name, "__") })
}

func TestALinkedTeamsServersAreBesideOnesOwn(t *testing.T) {
	t.Parallel()
	team, laptop := startLinked(t)
	m := laptop.Legacy("/mcp")
	equal(t, serversTools(m), []string{"notes__do", "jira__do"})
	equal(t, m.Report("jira__do", fake.Do{}).Name, "team's jira")
	m.Result(wire.GetPrompt, `{"name": "jira__triage"}`)
	contains(t, wire.String(m.Hello.Get("instructions")), "## jira (tools named jira__*)\n\nSearch before you file.")
	var found gateway.SearchResult
	m.CallInto("search_tools", `{"query": "jira", "server": "jira"}`, &found)
	equal(t, []string{found.Tools[0].Name, found.Tools[0].Server}, []string{"jira__do", "jira"})

	// The team's rules and log apply, and take the caller for bob's agent though the token is his own.
	fails(t, m, "jira__do", `{"text": "x"}`, "denied by rule 1")
	equal(t, usageOf(team.Client, "by=user"), map[string]store.Totals{"bob": {Calls: 1}})

	// A server of one's own wins, for as long as it is enabled.
	equal(t, m.Report("notes__do", fake.Do{}).Name, "own notes")
	equal(t, laptop.Modern("/mcp/servers/team").Report("notes__do", fake.Do{}).Name, "team's notes")
	laptop.API("POST /servers/notes/disable", "", nil)
	equal(t, m.Report("notes__do", fake.Do{}).Name, "team's notes")

	team.API("POST /servers/jira/disable", "", nil)
	daemontest.Eventually(t, "the team's change shows", func() bool { return slices.Equal(serversTools(m), []string{"notes__do"}) })
	laptop.API("DELETE /link", "", nil)
	equal(t, serversTools(m), []string{})
}

func TestALinkIsOnlyForWhoeverMadeIt(t *testing.T) {
	t.Parallel()
	_, laptop := startLinked(t)
	laptop.As("admin", "", store.Scope{Agent: true}).Modern("/mcp").Report("jira__do", fake.Do{})
	fails(t, teammate(laptop, "guest").Modern("/mcp"), "jira__do", "{}", "unknown tool")
	_, entry := laptop.Do(http.MethodGet, api.Prefix+"/servers/team/entry", "")
	equal(t, strings.Contains(entry, "pb_"), false)
	status, _ := laptop.Do(http.MethodPut, api.Prefix+"/link", fmt.Sprintf(`{"url": %q}`, laptop.Base))
	equal(t, status, http.StatusBadRequest)
	_, refusal := teammate(laptop, "guest").Do(http.MethodPost, api.Prefix+"/servers", `{"name": "a", "entry": {"command": "a", "linkedBy": "usr_x"}}`)
	contains(t, refusal, "patchbay link")
}

func TestOwnServersWorkWhileTheTeamIsUnreachable(t *testing.T) {
	t.Parallel()
	team, laptop := startLinked(t)
	team.Shutdown()
	laptop.Restart()
	m := laptop.Modern("/mcp")
	equal(t, m.Report("notes__do", fake.Do{}).Name, "own notes")
	fails(t, m, "jira__do", "{}", "did not run", "can reach "+team.Base)

	team.Restart()
	daemontest.Eventually(t, "the team is back", func() bool {
		_, failed := m.Call("jira__do", "{}")
		return !failed
	})
	team.API("POST /users/bob/disable", "", nil)
	fails(t, m, "jira__do", "{}")
	daemontest.Eventually(t, "the link says what to do", func() bool { return laptop.Server("team").Health.Action == "Run: patchbay link "+team.Base })
}
