//go:build unix

package daemon_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/sources"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

// inside creates a workspace of the template "app", and returns a client that
// is bound to it.
func inside(d *daemontest.Daemon, name string) (*daemontest.MCP, workspace.Workspace) {
	var w workspace.Workspace
	d.Modern("/mcp/all").CallInto("create_workspace", `{"template": "app", "name": "`+name+`"}`, &w)
	return d.As("admin", store.RoleAdmin, store.Scope{Agent: true, Workspace: w.ID}).Legacy("/mcp/all"), w
}

func awaitTools(m *daemontest.MCP, prefix string, want ...string) {
	m.T.Helper()
	daemontest.Eventually(m.T, fmt.Sprint("the tools are ", want), func() bool { return slices.Equal(m.Tools(prefix), want) })
}

func TestAProjectsServerRunsInItsWorkspaceOnceApproved(t *testing.T) {
	t.Setenv("PATCHBAY_TEST_DAEMONS", "the daemon's")
	entry := fake.Script{}.Entry(`"env": {"KEY": "${MCP_DB_KEY}", "MORE": "${MCP_DB_MORE:-}", "OURS": "${PATCHBAY_TEST_DAEMONS:-unset}"}`)
	repo := workspacetest.Repository(t, map[string]string{".mcp.json": daemontest.Servers("db", entry)})
	d := daemontest.Start(t, fmt.Sprintf(`{"templates": {"app": {"repo": %q}}}`, repo))
	d.API("PUT /drivers/local/unconfined", `{"allowed": true}`, nil) // for older kernels
	m, w := inside(d, "one")
	equal(t, d.Await("db", catalog.Quarantined).Source, "project")
	fails(t, m, "db__do", "{}", "quarantined")

	record, err := d.DB.Workspace(t.Context(), w.ID)
	if err != nil {
		t.Fatal(err)
	}
	fetch := func(token string) int {
		status, _ := daemontest.Client{T: t, Base: d.Base, Token: token}.Do(http.MethodGet, api.Prefix+"/workspaces/"+w.ID+"/credentials/mcp/db", "")
		return status
	}
	equal(t, fetch(record.Plan.Secret), http.StatusForbidden)
	d.API("POST /servers/db/approve", "{}", nil)
	contains(t, d.Await("db", catalog.NeedsAuth).Health.Summary, "any code can read its key")
	status, _ := teammate(d, "bob").Do(http.MethodPost, api.Prefix+"/auth/mcp/db/connect", `{"fields": {"key": "bob's"}}`)
	equal(t, status, http.StatusForbidden)
	d.API("POST /auth/mcp/db/connect", `{"fields": {"key": "first-key", "more": "second-field"}}`, nil)
	equal(t, []int{fetch(record.Plan.Secret), fetch(m.Token), fetch(d.Token)}, []int{http.StatusOK, http.StatusForbidden, http.StatusForbidden})

	report := m.Report("db__do", fake.Do{})
	equal(t, []string{
		report.Env["KEY"],
		report.Env["MORE"],
		report.Env["OURS"],
		report.Env[workspace.IDVariable],
	}, []string{"first-key", "second-field", "unset", w.ID})
	d.API("POST /auth/mcp/db/connect", `{"fields": {"key": "other-key"}}`, nil)
	equal(t, m.Report("db__do", fake.Do{}).Env["MORE"], "")
	fails(t, m, "db__do", fake.Do{Exit: true}, "may have run")
	m.Report("db__do", fake.Do{})
	daemontest.Eventually(t, "the snapshot has its tool", func() bool {
		var snapshot sources.Snapshot
		m.CallInto("get_context", "{}", &snapshot)
		return slices.ContainsFunc(snapshot.Resources, func(r sources.Resource) bool { return r.Name == "db" && len(r.Tools) == 1 })
	})
	for _, outside := range []daemontest.Client{d.Client, teammate(d, "bob")} {
		equal(t, outside.Modern("/mcp/all").Tools("db"), []string{})
		fails(t, outside.Modern("/mcp/all"), "db__do", "{}", "unknown tool")
	}
	equal(t, teammate(d, "bob").Server("db"), gateway.Status{})

	// The approval and the key hold for the repository, and across a restart.
	d.Restart()
	m = m.Client.Modern("/mcp/all")
	second, other := inside(d, "two")
	awaitTools(second, "db", "db__do")
	equal(t, second.Report("db__do", fake.Do{}).Env[workspace.IDVariable], other.ID)

	// An edit waits for approval again, in that workspace alone.
	edited := daemontest.Servers("db", fake.Script{Name: "edited"}.Entry())
	second.CallInto("workspace_write_file", fmt.Sprintf(`{"path": ".mcp.json", "content": %q}`, edited), new(struct{}))
	awaitTools(second, "db")
	equal(t, m.Report("db__do", fake.Do{}).Env[workspace.IDVariable], w.ID)
	var list api.ServerList
	d.API("GET /servers", "", &list)
	equal(t, len(list.Servers), 2)
	d.API("POST /servers/"+list.Servers[1].Name+"/approve", "{}", nil)
	equal(t, second.Report("db__do", fake.Do{}).Name, "edited")

	for _, name := range []string{"one", "two"} {
		d.Modern("/mcp/all").CallInto("delete_workspace", `{"workspace": "`+name+`", "force": true}`, new(struct{}))
	}
	daemontest.Eventually(t, "its servers are gone", func() bool {
		d.API("GET /servers", "", &list)
		return len(list.Servers) == 0
	})
}

func TestAProjectsURLIsReachedFromItsWorkspace(t *testing.T) {
	entry := fmt.Sprintf(`{"url": %q, "headers": {"X-Key": "${MCP_WEB_KEY}"}}`, fake.Script{}.Serve(t).URL)
	closed := httptest.NewServer(nil)
	closed.Close()
	repo := workspacetest.Repository(t, map[string]string{".mcp.json": daemontest.Servers("web", entry, "down", `{"url": "`+closed.URL+`"}`)})
	d := startWithWorkspaces(t, fmt.Sprintf(`{"templates": {"app": {"repo": %q}}}`, repo))
	m, _ := inside(d, "one")
	for _, name := range []string{"web", "down"} {
		d.Await(name, catalog.Quarantined)
		d.API("POST /servers/"+name+"/approve", "{}", nil)
	}
	d.API("POST /auth/mcp/web/connect", `{"fields": {"key": "web-key"}}`, nil)
	equal(t, m.Report("web__do", fake.Do{}).Header.Get("X-Key"), "web-key")
	text, _ := m.Call("web__do", fake.Do{Bytes: 200_000})
	equal(t, len(text), 200_000)
	daemontest.Eventually(t, "the agent's refusal is shown", func() bool {
		return strings.Contains(d.Server("down").Health.Summary, "from inside the workspace")
	})
}

func TestOnlyDecidedServersOutliveTheirWorkspaces(t *testing.T) {
	declared := daemontest.Servers("approved", fake.Script{}.Entry(), "ignored", fake.Script{}.Entry())
	repo := workspacetest.Repository(t, map[string]string{".mcp.json": declared})
	d := startWithWorkspaces(t, fmt.Sprintf(`{"templates": {"app": {"repo": %q}}}`, repo))
	inside(d, "cloned")
	d.API("POST /workspaces", `{"name": "scratch"}`, nil)
	d.API("PUT /workspaces/scratch/file", fmt.Sprintf(`{"path": ".mcp.json", "content": %q}`, daemontest.Servers("own", fake.Script{}.Entry())), nil)
	for _, name := range []string{"approved", "own"} {
		d.Await(name, catalog.Quarantined)
		d.API("POST /servers/"+name+"/approve", "{}", nil)
	}
	d.API("POST /workspaces/scratch/stop", "", nil)
	d.API("DELETE /workspaces/scratch?force=true", "", nil)
	d.API("DELETE /workspaces/cloned", "", nil)
	daemontest.Eventually(t, "one row is left", func() bool {
		rows, _ := d.DB.Servers(t.Context())
		return len(rows) == 1 && rows[0].Name == "approved of "+repo
	})
}

func TestTheProjectOfACallerInAWorkspaceIsTheWorkspace(t *testing.T) {
	checkout := workspacetest.Repository(t, map[string]string{"README.md": "Mine."})
	script := fake.Script{}
	d := startWithWorkspaces(t, fmt.Sprintf(`{"templates": {"app": {"repo": %q}}, "mcpServers": {"files": %s, "browser": %s}}`, checkout,
		script.Entry(`"share": "project"`), script.Entry(`"share": "session"`, `"cwd": "${workspaceFolder}"`)))
	for _, name := range []string{"one", "two"} {
		m, w := inside(d, name)
		// A chat is bound to its workspace, and knows the project of the person who started it too.
		identity, err := d.Auth.Authenticate(t.Context(), m.Token)
		if err != nil {
			t.Fatal(err)
		}
		chat := &gateway.Caller{Identity: identity, Project: checkout}
		for _, tool := range []string{"files__do", "browser__do"} {
			awaitTools(m, tool, tool)
			if _, err := d.Gateway.CallTool(t.Context(), chat, tool, wire.Marshal(fake.Do{Mark: tool, MarkAs: name})); err != nil {
				t.Fatal(err)
			}
			written, _ := os.ReadFile(filepath.Join(w.Directory, tool))
			equal(t, string(written), name+"\n")
			equal(t, m.Report(tool, fake.Do{}).Cwd, w.Directory)

			if sandbox.Detect().Unconfined == "" {
				m.Call(tool, fake.Do{Mark: filepath.Join(checkout, "by its full path")})
			}
			entries, _ := os.ReadDir(checkout)
			equal(t, len(entries), len([]string{".git", "README.md"}))
		}
	}
	equal(t, d.Modern("/mcp/all?project="+url.QueryEscape(checkout)).Report("files__do", fake.Do{}).Cwd, checkout)
}

func TestWhatIsOnlyForPeopleIsAPrompt(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	long := strings.Repeat("One more step.\n", 5000)
	repo := workspacetest.Repository(t, map[string]string{
		"skills/ship/SKILL.md":     "---\ndescription: Ships it.\ndisable-model-invocation: true\n---\n" + long + "Ship $ARGUMENTS now.",
		"skills/ship/steps.txt":    "One, two.",
		"skills/manual/SKILL.md":   "---\ndescription: Long.\n---\n" + long + "The end.",
		".cursor/rules/review.mdc": "---\nalwaysApply: false\n---\nBe strict.",
		".cursor/rules/go.mdc":     "---\nglobs: *.go\n---\n# Go\nWrap errors.",
	})
	d := daemontest.Start(t, fmt.Sprintf(`{"builtins": ["context", "workspaces"], "templates": {"app": {"repo": %q}}}`, repo))
	d.API("PUT /drivers/local/unconfined", `{"allowed": true}`, nil) // for older kernels
	inWorkspace, _ := inside(d, "one")
	for _, m := range []*daemontest.MCP{d.Modern("/mcp/all?project=" + url.QueryEscape(repo)), inWorkspace} {
		equal(t, m.Names(wire.ListPrompts, "prompts", "name"), []string{"ship", "review"})
		contains(t, string(m.Result(wire.GetPrompt, `{"name": "ship", "arguments": {"arguments": "v2"}}`).Raw()), "Ship v2 now.", "steps.txt")
		contains(t, string(m.Result(wire.GetPrompt, `{"name": "review", "arguments": {"arguments": "a.go"}}`).Raw()), `Be strict.\n\nARGUMENTS: a.go`)
		contains(t, m.Request(wire.GetPrompt, `{"name": "manual"}`).Error.Message, "unknown prompt")

		overview, _ := m.Call("get_context", `{"path": "cmd/main.go"}`)
		contains(t, overview, "Wrap errors.")
		equal(t, strings.Contains(overview, "Ships it.") || strings.Contains(overview, "review"), false)
		fails(t, m, "read_skill", `{"name": "ship"}`, "only for people")
		fails(t, m, "read_skill", `{"name": "ship", "file": "SKILL.md"}`, "only for people")
		var first, second sources.Document
		m.CallInto("read_skill", `{"name": "ship", "file": "steps.txt"}`, &first)
		equal(t, first.Content, "One, two.")

		m.CallInto("read_skill", `{"name": "manual"}`, &first)
		m.CallInto("read_skill", fmt.Sprintf(`{"name": "manual", "offset": %d}`, first.NextOffset), &second)
		equal(t, first.Content+second.Content == long+"The end." && second.NextOffset == 0, true)
	}
	equal(t, d.Modern("/mcp/all").Names(wire.ListPrompts, "prompts", "name"), []string{})
}

func TestALocalProjectsContextIsServedOnDemand(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	repo := workspacetest.Repository(t, map[string]string{
		"AGENTS.md": "Run the tests.", "web/AGENTS.md": "# Web\nUse tabs.", ".mcp.json": `{"mcpServers": {"x": {"command": "x", "env": {"K": "hush"}}}}`,
		"skills/ship/SKILL.md": "---\nname: ship\ndescription: Ships it.\n---\nTag first.", "skills/ship/steps.txt": "One, two.",
	})
	d := daemontest.Start(t, "{}")
	m := d.Modern("/mcp/all?project=" + url.QueryEscape(repo))
	text, _ := m.Call("get_context", "{}")
	contains(t, text, "Run the tests.", "Ships it.", `"scope":"web"`, `"mcp_server"`)
	for _, absent := range []string{"Use tabs.", "Tag first.", "hush"} {
		equal(t, strings.Contains(text, absent), false)
	}
	for tool, cases := range map[string]map[string]string{
		"get_context": {`{"path": "web"}`: "Use tabs.", `{"path": "./web/src/app.js"}`: "Use tabs.", `{"path": "elsewhere"}`: "Run the tests."},
		"read_skill":  {`{"name": "ship"}`: "Tag first.", `{"name": "ship", "file": "steps.txt"}`: "One, two."},
	} {
		for arguments, want := range cases {
			text, _ := m.Call(tool, arguments)
			contains(t, text, want)
		}
	}
	fails(t, m, "read_skill", `{"name": "ship", "file": "../../.mcp.json"}`)
	equal(t, os.WriteFile(repo+"/AGENTS.md", []byte("Edited."), 0o644), nil)
	text, _ = m.Call("get_context", "{}")
	contains(t, text, "Edited.", `"version":2`)
	fails(t, d.Modern("/mcp/all"), "get_context", "{}", "name a workspace")
}
