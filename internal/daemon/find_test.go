package daemon_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

var notebook = fake.Script{Tools: []json.RawMessage{
	[]byte(`{"name":"read_note","description":"Read a note.","annotations":{"readOnlyHint":true},
		"inputSchema":{"type":"object","properties":{"id":{"type":"integer"}},"required":["id"]}}`),
	[]byte(`{"name":"add_note","description":"Add a note.","annotations":{"destructiveHint":false},"inputSchema":{"type":"object"}}`),
	[]byte(`{"name":"wipe_notes","description":"Erase every note.","inputSchema":{"type":"object"}}`),
	[]byte(`{"name":"count_notes","description":"Count the notes.","inputSchema":{"type":"object"}}`),
}}

func found(m *daemontest.MCP, query string) (names []string) {
	var result gateway.SearchResult
	m.CallInto("search_tools", fmt.Sprintf(`{"query":%q,"limit":50}`, query), &result)
	for _, hit := range result.Tools {
		names = append(names, hit.Name)
	}
	return names
}

func relayed(name string, arguments any) string {
	return string(wire.Split(wire.Raw(daemontest.CallParams(name, arguments))).Without("_meta").Raw())
}

func TestSearchDescribeAndCall(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("notes", notebook.Entry(`"readOnly": ["count_*", "add_*x"]`)))
	m := d.Legacy("/mcp/search")
	equal(t, m.Tools(""), gateway.Finders)
	contains(t, wire.String(m.Hello.Get("instructions")), "search_tools", "notes")

	var result gateway.SearchResult
	m.CallInto("search_tools", `{"query":"view my note","limit":1}`, &result)
	equal(t, result.Tools, []gateway.Hit{{Name: "notes__read_note", Server: "notes", Tool: "read_note",
		Description: "Read a note.", Signature: "(id: integer)", CallWith: "call_tool_read"}})
	equal(t, found(m, "list the MCP servers")[0], "list_servers")
	text, _ := m.Call("search_tools", `{"query":"xylophone"}`)
	equal(t, text, `{"tools":[],"servers":["patchbay","notes"]}`)
	text, _ = m.Call("search_tools", `{"query":"note","server":"patchbay"}`)
	equal(t, strings.Contains(text, "notes__"), false)
	fails(t, m, "search_tools", `{"query":"note","server":"note"}`, `did you mean "notes"`)
	text, _ = m.Call("describe_tool", `{"name":"notes__read_note"}`)
	contains(t, text, `"required":["id"]`, `"readOnlyHint":true`)

	callers := []string{"call_tool_read", "call_tool_write", "call_tool_destructive"}
	for tool, least := range map[string]int{"read_note": 0, "count_notes": 0, "add_note": 1, "wipe_notes": 2} {
		for i, caller := range callers {
			mark := filepath.Join(t.TempDir(), "mark")
			text, failed := m.Call(caller, relayed("notes__"+tool, fmt.Sprintf(`{"id":9007199254740993,"mark":%q}`, mark)))
			equal(t, []bool{failed, len(lines(mark)) == 0}, []bool{i < least, i < least})
			contains(t, text, map[bool]string{true: callers[least], false: "9007199254740993"}[failed])
		}
	}
	fails(t, m, "call_tool_read", relayed("call_tool_destructive", relayed("notes__wipe_notes", "{}")), "refuses")
	fails(t, m, "call_tool_read", relayed("notes__reed_note", "{}"), `did you mean "notes__read_note"`)
	fails(t, m, "call_tool_read", relayed("read_note", "{}"), `did you mean "notes__read_note"`)
	fails(t, m, "call_tool_read", relayed("notes__read_note", `{"id":"7"}`), "must be of type integer", `"required":["id"]`)
	fails(t, m, "call_tool_read", relayed("notes__read_note", `{"id":7,"error":{"code":-32602,"message":"too low"}}`), "too low", `"required":["id"]`)

	var log api.CallList
	d.API("GET /activity?limit=2", "", &log)
	equal(t, []string{log.Calls[0].Tool, log.Calls[1].Tool}, []string{"read_note", "call_tool_read"})
}

func TestRelayedCallsKeepProgressAndQuestions(t *testing.T) {
	t.Parallel()
	everyServer(t, fake.Script{}, func(t *testing.T, m *daemontest.MCP, _ bool) {
		m.Name = "the person"
		var report fake.Report
		m.CallInto("call_tool_destructive", relayed("s__do", fake.Do{Ask: wire.Elicit}), &report)
		contains(t, string(report.Answer), m.Name)
		m.Call("call_tool_destructive", relayed("s__do", fake.Do{Progress: 2}))
		equal(t, len(m.Heard(wire.NotifyProgress)), 2)
	})
}

func TestLongListsSwitchToSearch(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	m := d.Legacy("/mcp")
	names := []string{"do"}
	for i := len(m.Tools("")); i < 100; i++ {
		names = append(names, fmt.Sprint("tool", i))
	}
	m.Call("s__do", fake.Do{SetTools: fake.Tools(names...), Announce: 1})
	m.AwaitHeard(wire.NotifyToolsChanged, 1)
	equal(t, len(m.Tools("")), 100)

	m.Call("s__do", fake.Do{SetTools: fake.Tools(append(names, "xylophone")...), Announce: 1})
	m.AwaitHeard(wire.NotifyToolsChanged, 2)
	equal(t, m.Tools(""), gateway.Finders)
	equal(t, found(m, "xylophone"), []string{"s__xylophone"})
	m.Report("s__xylophone", fake.Do{})
	equal(t, len(d.Modern("/mcp/all").Tools("")), 101)
}

func TestSearchWithoutBuiltinsOrAToken(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, `{"builtins": [], "mcpServers": {"s": `+fake.Script{}.Entry()+`}}`, func(o *daemon.Options) { o.NoAuth = true })
	equal(t, d.Modern("/mcp").Tools(""), []string{"s__do"})
	fails(t, d.Modern("/mcp"), "search_tools", `{"query":"do"}`)
	d.Token = ""
	equal(t, found(d.Modern("/mcp/search"), "tests"), []string{"s__do"})
}

func TestLongResultsArePagedByTheirCaller(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, `{"limits": {"resultSize": 1001}, "mcpServers": {"s": `+fake.Script{}.Entry()+`}}`)
	m, whole := d.Modern("/mcp/search"), strings.Repeat("😀é", 500)
	do := fake.Do{Result: fmt.Appendf(nil,
		`{"content":[{"type":"text","text":%q},{"type":"image","mimeType":"image/png","data":"AA=="}],"structuredContent":{"a":%[1]q}}`, whole)}
	text, _ := m.Call("s__do", do)
	equal(t, strings.TrimSpace(text), whole)

	result := m.Result(wire.CallTool, daemontest.CallParams("call_tool_destructive", relayed("s__do", do)))
	contains(t, string(result.Raw()), "image/png")
	equal(t, result.Get("structuredContent") == nil, true)
	var read, more string
	for {
		blocks := slices.Collect(wire.Elements(result.Get("content")))
		page := wire.String(wire.Get(blocks[0], "text"))
		read += page
		if len(page) > 1001 || !utf8.ValidString(page) {
			t.Fatalf("a page is %q", page)
		} else if len(blocks) == 1 {
			break
		}
		more = regexp.MustCompile(`\{.*\}`).FindString(wire.String(wire.Get(blocks[len(blocks)-1], "text")))
		result = m.Result(wire.CallTool, daemontest.CallParams("read_result", more))
	}
	equal(t, read, whole)
	equal(t, string(result.Get("structuredContent", "next_offset")), "")
	fails(t, d.As("eve", store.RoleAdmin, store.Scope{}).Modern("/mcp"), "read_result", more, "no result with this handle")
	fails(t, m, "read_result", string(wire.Split(wire.Raw(more)).With("offset", wire.Int(1e6)).Raw()), "from 0 to 3000")
}
