package daemon_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

var leanBuiltins = append(slices.Clone(gateway.Finders), gateway.ScriptTool)

// wantLeanList fails the test unless a client is listed the lean built-in tools, and then these of the server s.
func wantLeanList(t *testing.T, when string, m *daemontest.MCP, tools string) {
	t.Helper()
	want := slices.Clone(leanBuiltins)
	for _, name := range strings.Fields(tools) {
		want = append(want, "s__"+name)
	}
	if got := m.Tools(""); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("%s, the list is %q, want %q", when, got, want)
	}
}

func TestLeanListsTheServersToolsAndFewOfItsOwn(t *testing.T) {
	t.Parallel()
	server := fake.Script{Tools: fake.Tools("a", "b")}.Serve(t)
	d := daemontest.Start(t, fmt.Sprintf(`{"mcpServers": {"s": %s}, "profiles": {"one": {"tools": ["s/a"], "mode": "lean"}}}`, server.Entry()))
	d.Await("s", catalog.Ready)
	m := d.Modern("/mcp/lean")
	wantLeanList(t, "with room for all", m, "a b")
	wantLeanList(t, "in a profile", d.Modern("/mcp/profiles/one"), "a")

	own := 0
	for tool := range wire.Elements(m.Result("tools/list", "{}").Get("tools")) {
		if slices.Contains(leanBuiltins, wire.String(wire.Get(tool, "name"))) {
			own += len(tool) + len(",")
		}
	}
	if own >= 6000 {
		t.Errorf("Patchbay's own tools take %d bytes", own)
	}
	instructions := wire.String(m.Result("server/discover", "{}").Get("instructions"))
	for _, name := range d.Modern("/mcp/all").Tools("") {
		isUnlisted := !slices.Contains(leanBuiltins, name) && !strings.HasPrefix(name, "s__")
		if isUnlisted && !strings.Contains(instructions, name) || strings.Contains(instructions, "\n") {
			t.Fatalf("%s is not named in the one line %q", name, instructions)
		}
	}
	if text, _ := m.Call("search_tools", `{"query": "create workspace"}`); !strings.Contains(text, "create_workspace") {
		t.Errorf("search gave %s", text)
	}
	if got := d.Modern("/mcp/search").Tools(""); len(got) != len(gateway.Finders) {
		t.Errorf("the search mode lists %q", got)
	}
}

func TestPastItsLimitLeanListsWhatIsNamedAndMostUsed(t *testing.T) {
	t.Parallel()
	server := fake.Script{Tools: fake.Tools("asked", "pinned", "a", "b", "c", "d")}.Serve(t)
	d := daemontest.Start(t, fmt.Sprintf(`{"mcpServers": {"s": %s}, "limits": {"listedTools": 4}}`,
		server.Entry(`"alwaysListed": ["pin*"]`, `"confirmTools": ["asked"]`)))
	d.Await("s", catalog.Ready)
	first := d.Legacy("/mcp/lean")
	wantLeanList(t, "before any use", first, "asked pinned")
	for _, name := range strings.Fields("d d d b b a") {
		first.Call("call_tool_destructive", fmt.Sprintf(`{"name": "s__%s"}`, name))
	}
	for range 4 {
		first.Call("s__c", `{"result": {"content": [], "isError": true}}`)
	}
	wantLeanList(t, "later in the session", first, "asked pinned")
	wantLeanList(t, "in the next session", d.Legacy("/mcp/lean"), "asked pinned b d")
	wantLeanList(t, "for another user", d.As("bob", store.RoleMember, store.Scope{}).Legacy("/mcp/lean"), "asked pinned")
	wantLeanList(t, "for a client with a cap", d.Legacy("/mcp/lean?max_tools=10"), "asked pinned d")
	wantLeanList(t, "for a client with a tight cap", d.Modern("/mcp/lean?max_tools=8"), "asked")
	if status, body := d.Do("POST", "/mcp/lean?max_tools=2", "{}"); status != 400 || !strings.Contains(body, "at least 7") {
		t.Errorf("a cap that is too low: %d %s", status, body)
	}
}
