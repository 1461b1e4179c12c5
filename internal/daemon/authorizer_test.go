package daemon_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

// dashboardPage returns a page's status and HTML.
func dashboardPage(c daemontest.Client, path string) (int, string) {
	return c.Do(http.MethodGet, path, "", "Accept", "text/html")
}

func TestARuleKeepsWorkspacesOffEverySurface(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"deny", "ask"} {
		d := daemontest.Start(t, `{"limits": {"approvalTimeout": "1ms"}, "templates": {"broken": {"setup": "false"}},
			"rules": [{"tool": "patchbay/list_workspaces", "action": "`+action+`"}]}`)
		alice := teammate(d, "alice")
		alice.Do(http.MethodPost, api.Prefix+"/workspaces", `{"name": "secret-plan", "template": "broken"}`)
		alice.API("GET /workspaces/secret-plan", "", nil)

		status, _ := alice.Do(http.MethodGet, api.Prefix+"/workspaces", "")
		equal(t, status, http.StatusForbidden)
		status, _ = dashboardPage(alice, "/workspaces")
		equal(t, status, http.StatusForbidden)
		equal(t, slices.Contains(openingEvents(alice), "workspaces.changed"), false)
		// These pages show workspaces on the side: failed ones, and those to choose from.
		for _, path := range []string{"/", "/chats"} {
			status, html := dashboardPage(alice, path)
			equal(t, status, http.StatusOK)
			equal(t, strings.Contains(html, "secret-plan"), false)
		}
	}
}

func TestPagesGiveRulesTheirArguments(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, `{"rules": [{"tool": "patchbay/workspace_logs", "when": "args.workspace == 'closed'", "action": "deny"}]}`)
	alice := teammate(d, "alice")
	for name, isRefused := range map[string]bool{"open": false, "closed": true} {
		alice.API("POST /workspaces", `{"name": "`+name+`"}`, nil)
		status, html := dashboardPage(alice, "/workspaces/"+name)
		equal(t, status, http.StatusOK)
		equal(t, strings.Contains(html, "denied by rule 1"), isRefused)
	}
}

func TestAnAdminsAgentNamesAProjectWithAnAgentsRights(t *testing.T) {
	t.Parallel()
	repo := workspacetest.Repository(t, map[string]string{"a.txt": "a"})
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry(`"share": "project"`)))
	agent := d.As("admin", store.RoleAdmin, store.Scope{Agent: true})
	const clone = `{"template": "git", "parameters": {"repo": "."}}`

	fails(t, agent.Modern(inProject("/mcp/all", repo)), "create_workspace", clone)
	home, err := filepath.EvalSymlinks(string(d.Options.Home))
	equal(t, err, nil)
	if cwd := agent.Modern(inProject("/mcp/all", home)).Report("s__do", fake.Do{}).Cwd; cwd == home {
		t.Errorf("a server was run in Patchbay's home")
	}

	// A local `patchbay mcp` adds the token that it found in the home, and so keeps its project.
	local := agent.Modern(inProject("/mcp/all", repo))
	params := wire.Split(wire.Raw(daemontest.CallParams("create_workspace", clone)))
	response, err := local.Exchange(t.Context(), wire.CallTool, params, "Patchbay-Home-Token", d.Token)
	equal(t, err, nil)
	contains(t, wire.ResultText(response.Result), `"state":"running"`)
}

func TestRESTFollowsAReloadOfTheMessageSize(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	d.API("POST /workspaces", `{"name": "w"}`, nil)
	padding := strings.Repeat("x", 100<<10)
	requests := map[string]string{
		"POST /tools/search_tools/call": `{"arguments": {"query": "` + padding + `"}}`,
		"PUT /workspaces/w/file":        `{"path": "f", "content": "` + padding + `"}`,
	}
	for _, step := range []struct {
		limit config.Size
		want  int
	}{{limit: 1 << 20, want: http.StatusOK}, {limit: 64 << 10, want: http.StatusRequestEntityTooLarge}, {limit: 2 << 20, want: http.StatusOK}} {
		d.WriteConfig(fmt.Sprintf(`{"limits": {"messageSize": %d}}`, step.limit))
		daemontest.Eventually(t, "the limit is in force", func() bool { return d.Operations.Limits().MessageSize == step.limit })
		for route, body := range requests {
			method, path, _ := strings.Cut(route, " ")
			status, answer := d.Do(method, api.Prefix+path, body)
			equal(t, status, step.want)
			equal(t, strings.Contains(answer, "limits.messageSize"), status != http.StatusOK)
		}
		_, answer := d.Do(http.MethodPost, "/tools/search_tools", ".query="+padding,
			"Content-Type", "application/x-www-form-urlencoded", "Accept", "application/json")
		equal(t, strings.Contains(answer, "limits.messageSize"), step.want != http.StatusOK)
	}
}
