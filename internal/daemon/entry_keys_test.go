package daemon_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// newProject returns a directory under the name that a caller's project has.
func newProject(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	equal(t, err, nil)
	return dir
}

func inProject(route, dir string) string { return route + "?project=" + url.QueryEscape(dir) }

func TestHiddenToolsAreRefusedOnEveryRoute(t *testing.T) {
	t.Parallel()
	mark := filepath.Join(t.TempDir(), "mark")
	script := fake.Script{Tools: fake.Tools("get_a", "get_env", "drop")}
	d := daemontest.Start(t, daemontest.Servers("q", script.Entry(`"onlyTools": ["get_*"]`, `"hiddenTools": ["*_env"]`)))
	merged, own, search := d.Modern("/mcp/all"), d.Legacy("/mcp/servers/q"), d.Modern("/mcp/search")
	equal(t, merged.Tools("q__"), []string{"q__get_a"})
	equal(t, own.Tools(""), []string{"get_a"})
	equal(t, d.Server("q").ToolCount, 1)
	for _, tool := range []string{"get_env", "drop"} {
		fails(t, merged, "q__"+tool, fake.Do{Mark: mark}, "not allowed")
		fails(t, own, tool, fake.Do{Mark: mark}, "not allowed")
		fails(t, search, "call_tool_destructive", fmt.Sprintf(`{"name": "q__%s", "arguments": {"mark": %q}}`, tool, mark), "not allowed")
		fails(t, search, "describe_tool", `{"name": "q__`+tool+`"}`, "not allowed")
		found, _ := search.Call("search_tools", `{"query": "`+tool+`", "server": "q"}`)
		equal(t, strings.Contains(found, "q__"+tool), false)
	}
	equal(t, len(lines(mark)), 0)
}

func TestToolsToConfirmKeepTheirOwnNames(t *testing.T) {
	t.Parallel()
	mark := filepath.Join(t.TempDir(), "mark")
	script := fake.Script{Tools: fake.Tools("get", "run", "run_hidden")}
	d := daemontest.Start(t, daemontest.Servers("q", script.Entry(`"confirmTools": ["run*"]`, `"hiddenTools": ["run_hidden"]`)))
	m := d.Modern("/mcp/search")
	equal(t, m.Tools("q__"), []string{"q__run"})
	for _, relay := range []string{"call_tool_read", "call_tool_write", "call_tool_destructive"} {
		fails(t, m, relay, fmt.Sprintf(`{"name": "q__run", "arguments": {"mark": %q}}`, mark), "Call it directly")
	}
	equal(t, len(lines(mark)), 0)
	found, _ := m.Call("search_tools", `{"query": "run", "server": "q"}`)
	contains(t, found, `"call_with":"q__run"`)
	m.Report("q__run", fake.Do{})
	_, failed := m.Call("call_tool_destructive", `{"name": "q__get"}`)
	equal(t, failed, false)
}

func TestAnAppGetsNoFurtherThanTheEntrysLists(t *testing.T) {
	t.Parallel()
	entry := strings.Replace(appServer("a", false), "{", `{"confirmTools": ["do"], "hiddenTools": ["refresh"], `, 1)
	host := daemontest.Start(t, daemontest.Servers("a", entry)).AppHost("/mcp", false)
	fails(t, host, "do", "{}", `"a__do"`, "Call it directly")
	fails(t, host, "refresh", "{}", "not allowed")
	host.Report("a__do", fake.Do{})
}

func TestServersStayInTheirProjects(t *testing.T) {
	t.Parallel()
	app, other := newProject(t), newProject(t)
	script := fake.Script{Prompts: []string{"p"}, Resources: []string{"file:///r"}, Instructions: "Use me."}
	d := daemontest.Start(t, daemontest.Servers(
		"only", script.Entry(fmt.Sprintf(`"projects": [%q]`, app)),
		"except", fake.Script{}.Entry(fmt.Sprintf(`"exceptProjects": [%q]`, app)),
	))
	inApp := d.Modern(inProject("/mcp/all", app))
	inApp.Report("only__do", fake.Do{})
	equal(t, inApp.Tools("except__"), []string{})
	fails(t, inApp, "except__do", "{}", "unknown tool")

	for _, project := range []string{other, ""} {
		m := d.Modern(inProject("/mcp/all", project))
		m.Report("except__do", fake.Do{})
		equal(t, m.Tools("only__"), []string{})
		equal(t, m.Names(wire.ListResources, "resources", "uri"), []string{})
		equal(t, strings.Contains(string(m.Hello.Raw()), "Use me."), false)
		fails(t, m, "only__do", "{}")
		fails(t, m, "call_tool_destructive", `{"name": "only__do"}`)
		equal(t, m.Request(wire.ReadResource, `{"uri": "file:///r"}`).Error != nil, true)
		equal(t, m.Request(wire.GetPrompt, `{"name": "only__p"}`).Error != nil, true)
		found, _ := m.Call("search_tools", `{"query": "do"}`)
		equal(t, strings.Contains(found, "only__do"), false)
		status, _ := d.Do(http.MethodPost, inProject("/mcp/servers/only", project), `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
		equal(t, status/100, 4)
	}
	equal(t, d.Server("only").ToolCount, 1) // People manage it from no project.
}

func TestTheDirectoryIsTheCallersProject(t *testing.T) {
	t.Parallel()
	home, err := os.UserHomeDir()
	equal(t, err, nil)
	first, second, fixed := newProject(t), newProject(t), newProject(t)
	const folder = `"env": {"FOLDER": "${workspaceFolder}"}`
	d := daemontest.Start(t, daemontest.Servers(
		"files", fake.Script{}.Entry(`"share": "project"`, folder),
		"browser", fake.Script{}.Entry(`"share": "session"`, `"cwd": "${workspaceFolder}"`),
		"pinned", fake.Script{}.Entry(`"share": "project"`, folder, fmt.Sprintf(`"cwd": %q`, fixed)),
	))
	for _, project := range []string{first, second} {
		m := d.Legacy(inProject("/mcp/all", project))
		files, pinned := m.Report("files__do", fake.Do{}), m.Report("pinned__do", fake.Do{})
		equal(t, []string{files.Cwd, files.Env["FOLDER"], m.Report("browser__do", fake.Do{}).Cwd}, []string{project, project, project})
		equal(t, []string{pinned.Cwd, pinned.Env["FOLDER"]}, []string{fixed, project})
	}
	for _, project := range []string{"", home, "/"} {
		report := d.Modern(inProject("/mcp/all", project)).Report("files__do", fake.Do{})
		files, err := os.ReadDir(report.Cwd)
		if err != nil || len(files) > 0 || report.Cwd == home || report.Env["FOLDER"] == home {
			t.Errorf("in %q the server has %s, with %d files: %v", project, report.Cwd, len(files), err)
		}
	}
}

func TestEnvFileIsReadInTheProject(t *testing.T) {
	t.Parallel()
	const key = "from-the-file-0123456789"
	project := newProject(t)
	replaceFile(t, filepath.Join(project, ".env"), "API_KEY="+key+"\r\nOWN=file\r\n")
	entry := fake.Script{}.Entry(`"share": "project"`, `"envFile": "${workspaceFolder}/.env"`, `"env": {"OWN": "entry"}`)
	d := daemontest.Start(t, daemontest.Servers("q", entry))
	contains(t, d.Await("q", catalog.Failed).Health.Summary, "envFile")

	// Only a real project has the file, so the server is listed there.
	m := d.Modern(inProject("/mcp/all", project))
	daemontest.Eventually(t, "the server is listed", func() bool { return len(m.Tools("q__")) == 1 })
	env := m.Report("q__do", fake.Do{}).Env
	equal(t, []string{env["API_KEY"], env["OWN"]}, []string{key, "entry"})
	text, _ := m.Call("q__do", `{"error": {"code": 1, "message": "bad key `+key+`"}}`)
	equal(t, strings.Contains(text, key), false)
	d.Await("q", catalog.Idle)
}

func TestHeadersCommandRenewsARefusedToken(t *testing.T) {
	t.Parallel()
	tokenFile := filepath.Join(t.TempDir(), "token")
	var valid atomic.Value
	issue := func(token string) {
		valid.Store("Bearer " + token)
		replaceFile(t, tokenFile, `{"Authorization": "Bearer `+token+`"}`)
	}
	issue("first-0123456789")
	remote := fake.Script{}.Serve(t)
	remote.Gate(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") != valid.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return false
		}
		return true
	})
	d := daemontest.Start(t, daemontest.Servers(
		"q", remote.Entry(`"headers": {"Authorization": "stale", "X-Team": "core"}`, fmt.Sprintf(`"headersCommand": "cat '%s'"`, tokenFile)),
		"broken", remote.Entry(`"headersCommand": "echo sk-not-json; echo not signed in >&2; exit 3"`),
		"stuck", remote.Entry(`"headersCommand": "cat >/dev/null; tail -f /dev/null"`, `"connectTimeout": "300ms"`),
	))
	m := d.Modern("/mcp/all")
	equal(t, m.Report("q__do", fake.Do{}).Header.Get("X-Team"), "core")
	issue("second-0123456789")
	equal(t, m.Report("q__do", fake.Do{}).Header.Get("Authorization"), "Bearer second-0123456789")

	summary := d.Await("broken", catalog.Failed).Health.Summary
	contains(t, summary, "headersCommand", "exit status 3", "not signed in")
	equal(t, strings.Contains(summary, "sk-not-json"), false)
	d.Await("stuck", catalog.Failed)
}

func TestAnEntrysOwnConnectTimeout(t *testing.T) {
	t.Parallel()
	never := filepath.Join(t.TempDir(), "never")
	d := daemontest.Start(t, daemontest.Servers("mute", fake.Script{WaitFor: never}.Entry(`"connectTimeout": "300ms"`)))
	contains(t, d.Await("mute", catalog.Failed).Health.Summary, "300ms", "its entry's connectTimeout")
}

func TestEnvFileAndHeadersCommandAreReviewed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file, mark := filepath.Join(dir, ".mcp.json"), filepath.Join(dir, "mark")
	local, remote := fake.Script{}, fake.Script{}.Serve(t)
	replaceFile(t, file, daemontest.Servers("local", local.Entry(), "remote", remote.Entry()))
	d := daemontest.Start(t, "{}", func(o *daemon.Options) { o.Config = file })
	replaceFile(t, file, daemontest.Servers(
		"local", local.Entry(`"envFile": "more.env"`),
		"remote", remote.Entry(fmt.Sprintf(`"headersCommand": "echo ran >>'%s'; echo {}"`, mark)),
	))
	for name, shown := range map[string]string{"local": "more.env", "remote": "echo ran"} {
		d.Await(name, catalog.Quarantined)
		d.API("POST /servers/"+name+"/inspect", "", nil)
		contains(t, string(diffOf(d, name).Entry), shown)
	}
	equal(t, len(lines(mark)), 0)
	d.API("POST /servers/remote/approve", "", nil)
	d.Await("remote", catalog.Ready)
	equal(t, len(lines(mark)) > 0, true)
}
