package daemon_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func withNotebook(members string) string {
	other := fake.Script{Prompts: []string{"hi"}, Resources: []string{"x://a"}, Instructions: "Be other."}
	return fmt.Sprintf(`{"mcpServers": {"notes": %s, "other": %s}, %s}`, notebook.Entry(), other.Entry(), members)
}

func TestProfiles(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, withNotebook(`"profiles": {
		"reads": {"servers": ["notes"], "tools": ["notes/read_*"]}, "wide": {"mode": "search"}}`))
	var token api.CreatedToken
	d.API("POST /tokens", `{"profile":"reads"}`, &token)
	bound := d.Client
	bound.Token = token.Secret
	for _, m := range []*daemontest.MCP{d.Legacy("/mcp/profiles/reads"), bound.Modern("/mcp"), bound.Modern("/mcp/profiles/wide/all")} {
		equal(t, m.Tools(""), []string{"notes__read_note"})
		equal(t, found(m, "notes tests servers"), []string{"notes__read_note"})
		equal(t, m.Hello.Get("instructions") == nil, true)
		m.Report("notes__read_note", fake.Do{})
		fails(t, m, "notes__wipe_notes", "{}", "not allowed")
		fails(t, m, "call_tool_destructive", relayed("other__do", "{}"), "profile")
		fails(t, m, "list_servers", "{}", "not allowed")
		equal(t, m.Request(wire.ReadResource, `{"uri":"x://a"}`).Error != nil, true)
		equal(t, m.Request(wire.GetPrompt, `{"name":"other__hi"}`).Error != nil, true)
	}
	equal(t, d.Modern("/mcp/profiles/wide").Tools(""), gateway.Finders)
	equal(t, bound.Server("other").Name, "")
	equal(t, statusOf(bound, "POST /tools/other__do/call", "{}"), http.StatusForbidden)
	equal(t, statusOf(d.Client, "POST /tokens", `{"profile":"none"}`), http.StatusNotFound)
	post := func(c daemontest.Client, route string) int {
		status, _ := c.Do(http.MethodPost, route, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
		return status
	}
	equal(t, []int{post(bound, "/mcp/servers/other"), post(d.Client, "/mcp/profiles/none")}, []int{http.StatusForbidden, http.StatusNotFound})

	d.WriteConfig(withNotebook(`"profiles": {}`))
	daemontest.Eventually(t, "the token is shut out", func() bool { return post(bound, "/mcp") == http.StatusForbidden })
	equal(t, statusOf(bound, "GET /servers", ""), http.StatusForbidden)
}

func decisions(d *daemontest.Daemon) (list []string) {
	var log api.CallList
	d.API("GET /activity?server=notes&after=0", "", &log)
	for _, c := range log.Calls {
		if c.Decision != "" {
			list = append(list, string(c.Outcome)+": "+c.Decision)
		}
	}
	return list
}

func TestRulesHoldOnEveryRoute(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, withNotebook(`"rules": [
		{"tool": "notes/add_note", "when": "within(args.path, '/tmp')", "action": "allow"}, {"tool": "*", "action": "deny"}]`))
	m, mark := d.Modern("/mcp/search"), filepath.Join(t.TempDir(), "mark")
	arguments := func(path string) string { return fmt.Sprintf(`{"path":%s,"mark":%q}`, path, mark) }
	outside := arguments(`"/tmp/../etc"`)
	fails(t, m, "notes__add_note", outside, "rule 2")
	fails(t, m, "call_tool_write", relayed("notes__add_note", outside), "rule 2")
	fails(t, d.Legacy("/mcp/servers/notes"), "add_note", outside, "rule 2")
	d.Do(http.MethodPost, api.Prefix+"/tools/notes__add_note/call", `{"arguments":`+outside+`}`)
	fails(t, m, "notes__add_note", arguments("7"), "rule 1")
	equal(t, len(lines(mark)), 0)
	m.Call("call_tool_write", relayed("notes__add_note", arguments(`"/tmp/a"`)))
	equal(t, len(lines(mark)), 1)
	fails(t, m, "list_servers", "{}", "rule 2")
	equal(t, found(m, "notes"), []string{"notes__add_note"})
	const denied = "denied: denied by rule 2"
	equal(t, decisions(d), []string{denied, denied, denied, denied, "denied: denied by rule 1, which failed", "ok: allowed by rule 1"})

	d.WriteConfig(withNotebook(`"rules": [{"tool": "*", "when": "args.", "action": "allow"}]`))
	daemontest.Eventually(t, "the bad rule is reported", func() bool {
		_, text := d.Do(http.MethodGet, api.Prefix+"/status", "")
		return strings.Contains(text, "rule 1")
	})
	fails(t, m, "notes__add_note", outside, "rule 2")
}

func TestAskParksACall(t *testing.T) {
	t.Parallel()
	const rules = `"rules": [{"tool": "notes/wipe_*", "action": "ask"}]`
	d := daemontest.Start(t, withNotebook(rules))
	m, mark := d.Legacy("/mcp"), filepath.Join(t.TempDir(), "mark")
	call := func(answer string, meanwhile func()) (text string) {
		var wg sync.WaitGroup
		before := len(lines(mark))
		wg.Go(func() { text, _ = m.Call("notes__wipe_notes", fake.Do{Mark: mark, Text: "wiped"}) })
		var list api.ApprovalList
		daemontest.Eventually(t, "the call is parked", func() bool {
			d.API("GET /approvals", "", &list)
			return len(list.Approvals) == 1
		})
		contains(t, string(list.Approvals[0].Arguments), "wiped")
		equal(t, len(lines(mark)), before)
		meanwhile()
		route := "POST /approvals/" + list.Approvals[0].ID + "/" + answer
		d.API(route, "", nil)
		wg.Wait()
		equal(t, statusOf(d.Client, route, ""), http.StatusNotFound)
		return text
	}
	equal(t, call("approve", func() { contains(t, string(m.AwaitHeard(wire.NotifyProgress, 1)[0].Raw()), "approvals approve") }), "wiped")
	contains(t, call("deny", func() {}), "denied by admin")
	contains(t, call("approve", func() { d.API("POST /servers/notes/quarantine", "", nil) }), "quarantined")

	d.API("POST /servers/notes/approve", "", nil)
	d.WriteConfig(withNotebook(rules + `, "limits": {"approvalTimeout": "20ms"}`))
	d.Restart()
	d.Await("notes", catalog.Ready)
	fails(t, d.Modern("/mcp"), "notes__wipe_notes", fake.Do{Mark: mark}, "timed out")
	equal(t, len(lines(mark)), 1)
	equal(t, decisions(d), []string{"ok: approved by admin under rule 1", "denied: denied by admin under rule 1",
		"denied: approved by admin under rule 1", "denied: unanswered under rule 1"})
}
