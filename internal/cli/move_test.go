package cli_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// window opens a session as a client's window in one of the newcomer's folders would.
func (u newcomer) window(folder string) (*daemontest.MCP, string) {
	u.write(folder+"/README", "")
	dir, _ := filepath.EvalSymlinks(filepath.Join(u.home, folder))
	return u.Legacy("/mcp/all?project=" + url.QueryEscape(dir)), dir
}

// withArgs returns the entry of a fake server that has more arguments and members.
func withArgs(script fake.Script, args []string, members ...string) string {
	argv := append(script.Command(), args...)
	members = append(members, fmt.Sprintf(`"command": %q, "args": %s`, argv[0], wire.Marshal(argv[1:])))
	return "{" + strings.Join(members, ", ") + "}"
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestServersGetWhatTheirClientGaveThem(t *testing.T) {
	u := newNewcomer(t)
	const key = "Bearer key-0123456789"
	t.Setenv("DISPLAY", ":7")
	t.Setenv("SSH_AUTH_SOCK", "/run/agent")
	t.Setenv("WAYLAND_DISPLAY", "")
	u.write(".cursor/mcp.json", daemontest.Servers(
		"files", withArgs(fake.Script{}, []string{"${workspaceFolder}", "Authorization:${AUTH_HEADER}"}, `"env": {"AUTH_HEADER": "`+key+`"}`),
		"web", withArgs(fake.Script{}, []string{"@playwright/mcp"}),
	))
	u.run("import", "", 0, "each project", "servers edit files --share user", "each window", "switched off or allowed in its window", "!key-01")
	t.Setenv("DISPLAY", "") // The daemon lacks what the client's desktop has.

	first, firstDir := u.window("first")
	again, _ := u.window("first")
	second, secondDir := u.window("second")
	for dir, window := range map[string]*daemontest.MCP{firstDir: first, secondDir: second} {
		report := window.Report("files__do", fake.Do{})
		same(t, "the directories", []string{report.Cwd, window.Report("web__do", fake.Do{}).Cwd}, []string{dir, dir})
		same(t, "the arguments", report.Args[len(report.Args)-2:], []string{dir, "Authorization:${AUTH_HEADER}"})
		same(t, "the variables", []string{report.Env["AUTH_HEADER"], report.Env["DISPLAY"], report.Env["SSH_AUTH_SOCK"]}, []string{key, ":7", "/run/agent"})
		_, hasWayland := report.Env["WAYLAND_DISPLAY"]
		same(t, "an empty variable is set", hasWayland, false)
	}
	same(t, "two windows share the files", first.Report("files__do", fake.Do{}).PID == again.Report("files__do", fake.Do{}).PID, true)
	same(t, "two windows share a browser", first.Report("web__do", fake.Do{}).PID == again.Report("web__do", fake.Do{}).PID, false)

	t.Chdir(secondDir)
	u.run("import", "", 0, "Nothing to add")
}

func TestASecondClientsRefusalsHoldToo(t *testing.T) {
	u := newNewcomer(t)
	script := fake.Script{Tools: fake.Tools("get", "env", "drop")}
	argv := script.Command()
	u.write(".claude.json", daemontest.Servers("q", script.Entry()))
	u.write(".claude/settings.json", `{"permissions": {"deny": ["mcp__q__env"]}}`)
	u.run("import", "", 0, "hidden tools: env")

	u.write(".codex/config.toml", fmt.Sprintf("[mcp_servers.other]\ncommand = %q\nargs = %s\ndisabled_tools = ['drop']\nrequired = true\n",
		argv[0], wire.Marshal(argv[1:])))
	u.run("configure codex --prune", "", 0, "Kept other", "hiddenTools", "!Took out")
	u.run("import", "", 0, "already in Patchbay", `not carried over: its "required"`, "changes to 1 other")
	u.run("configure codex --prune", "", 0, `not carried over: its "required"`, "Took out: other")
	window, _ := u.window("project")
	same(t, "the tools", window.Tools("q__"), []string{"q__get"})
}

func TestOnlyWhatWorksIsPruned(t *testing.T) {
	u := newNewcomer(t)
	const key = "key-0123456789"
	original := daemontest.Servers(
		"good", fake.Script{Name: "good"}.Entry(`"env": {"API_KEY": "`+key+`"}`),
		"editor", fake.Script{}.Entry(`"env": {"A": "${env:ONLY_IN_THE_EDITOR}"}`),
		"missing", `{"command": "no-such-program"}`,
	)
	u.write(".cursor/mcp.json", original)
	u.run("import", "", 0, "takes from the daemon's environment: ONLY_IN_THE_EDITOR")
	u.run("configure cursor --prune", "", 0, "Took out: good\n", "Kept editor", "ONLY_IN_THE_EDITOR is not set", "Kept missing")
	u.expect("the file", u.read(".cursor/mcp.json"), "editor", "missing", "!"+key)
	journals, _ := filepath.Glob(u.Options.Home.Path("configured", "*"))
	journal, err := os.ReadFile(journals[0])
	same(t, "the journal", err == nil && !strings.Contains(string(journal), key), true)

	u.run("configure cursor --remove --dry-run", "", 0, `"good"`, "!"+key)
	u.run("configure cursor --remove", "", 0, "Put back: good")
	same(t, "the file", u.read(".cursor/mcp.json"), original)
	u.run("configure cursor --remove", "", 0, "does not have Patchbay")
}

func TestAnEntryInTheFileIsNeverTakenForStricterThanItIs(t *testing.T) {
	u := newNewcomer(t)
	remote := fake.Script{}.Serve(t)
	u.WriteConfig(daemontest.Servers("q", remote.Entry()))
	u.Await("q", catalog.Ready)
	u.write(".gemini/settings.json", daemontest.Servers("q", remote.Entry(`"excludeTools": ["do"]`)))
	u.run("import", "", 0, "not carried over, since Patchbay never writes the file that has its entry: hiddenTools")
	u.run("configure gemini --prune", "", 0, "Kept q", "!Took out")
}

func TestImportingNeverDuplicates(t *testing.T) {
	u := newNewcomer(t)
	remote := fake.Script{}.Serve(t)
	entry := remote.Entry(`"headers": {"X-Api-Key": "key-0123456789"}`)
	var imports sync.WaitGroup
	statuses := make([]int, 4)
	for i := range statuses {
		imports.Go(func() {
			statuses[i], _ = u.Do(http.MethodPost, "/api/v1/import", `{"servers": [{"name": "q", "client": "cursor", "entry": `+entry+`}]}`)
		})
	}
	imports.Wait()
	same(t, "the statuses", statuses, slices.Repeat([]int{http.StatusOK}, len(statuses)))

	// A server that has lost its key gets it back.
	u.run("credentials disconnect q", "", 0)
	u.write(".cursor/mcp.json", daemontest.Servers("q", entry))
	u.run("import", "", 0, "already in Patchbay", "vault: X_API_KEY")
	u.run("servers list", "", 0, "!q-")
	same(t, "the key", u.Modern("/mcp/all").Report("q__do", fake.Do{}).Header.Get("X-Api-Key"), "key-0123456789")
}

func TestAServerIsNotAddedWithoutItsKey(t *testing.T) {
	u := newNewcomer(t)
	u.write(".cursor/mcp.json", daemontest.Servers(
		"huge", fake.Script{}.Entry(`"env": {"API_KEY": "`+strings.Repeat("k", 64<<10)+`"}`),
		"small", fake.Script{}.Entry(`"env": {"API_KEY": "k"}`),
	))
	u.run("import", "", 1, "Added 1 server", "✗ huge")
	u.run("servers list", "", 0, "small", "!huge")
}

func TestOneClientsTwoEntriesStayTwoIfTheirLimitsDiffer(t *testing.T) {
	u := newNewcomer(t)
	remote := fake.Script{Tools: fake.Tools("get", "drop")}.Serve(t)
	u.write(".gemini/settings.json", daemontest.Servers("db", remote.Entry(), "reader", remote.Entry(`"includeTools": ["get"]`)))
	u.run("import", "", 0, "Added 2 servers")
	u.run("import", "", 0, "Nothing to add")
	u.Await("db", catalog.Ready)
	u.Await("reader", catalog.Ready)
	m := u.Modern("/mcp/all")
	same(t, "the tools", slices.Concat(m.Tools("db__"), m.Tools("reader__")), []string{"db__get", "db__drop", "reader__get"})
}

func TestAllowedToolsKeepTheirNamesAmongMany(t *testing.T) {
	u := newNewcomer(t)
	var names []string
	for i := range 101 {
		names = append(names, fmt.Sprint("get_", i))
	}
	u.write(".claude.json", daemontest.Servers("q", fake.Script{Tools: fake.Tools(names...)}.Entry()))
	u.write(".claude/settings.json", `{"permissions": {"allow": ["mcp__q__get_1"]}}`)
	u.run("import", "", 0)
	u.run("configure claude-code --prune", "", 0, "Took out: q", "--mode all", "Changed the rules in: ~/.claude/settings.json")
	u.expect("the entry", strings.Join(strings.Fields(u.read(".claude.json")), ""), `"args":["mcp","--mode","all"]`)
	u.expect("the rules", u.read(".claude/settings.json"), `"mcp__patchbay__q__get_1"`)
	u.run("configure claude-code", "", 0, "already has Patchbay", "!--mode")
}

func TestALeanClientKeepsTheToolsThatItAllows(t *testing.T) {
	u := newNewcomer(t)
	var names []string
	for i := range 101 {
		names = append(names, fmt.Sprint("get_", i))
	}
	const file = ".config/opencode/opencode.json"
	argv := wire.Marshal(fake.Script{Tools: fake.Tools(names...)}.Command())
	u.write(file, fmt.Sprintf(`{"mcp": {"q": {"type": "local", "command": %s}}, "permission": {"q_*": "ask", "q_get_1": "allow"}}`, argv))
	u.run("import", "", 0)
	u.run("configure opencode --prune", "", 0, "It runs: patchbay mcp --mode all", "alwaysListed")
	u.write(file, strings.Replace(u.read(file), `"all"`, `"lean"`, 1))
	u.run("configure opencode", "", 0, "already has Patchbay")
}

func TestCommandsHaveTheToolsOfTheirDirectory(t *testing.T) {
	u := newNewcomer(t)
	_, project := u.window("project")
	_, other := u.window("other")
	u.write(".claude.json", fmt.Sprintf(`{"projects": {%q: %s}}`, project, daemontest.Servers("db", fake.Script{}.Entry())))
	u.run("import", "", 0, "only in: "+project)
	u.run("tools call db__do", "", 0, fmt.Sprintf(`"cwd":%q`, project))
	u.run("tools search do --server db", "", 0, "db__do")

	t.Chdir(other)
	u.run("tools list", "", 0, "!db__do")
	u.run("tools call db__do", "", 1, "unknown tool")
	u.run("servers list", "", 0, "db")
	member := u.As("bob", store.RoleMember, store.Scope{})
	status, _ := member.Do(http.MethodPost, "/api/v1/tools/db__do/call?project="+url.QueryEscape(project), "{}")
	same(t, "a member's call", status, http.StatusForbidden)
}
