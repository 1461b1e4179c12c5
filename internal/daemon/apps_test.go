package daemon_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

const appURI = "ui://app/main.html"

// appServer has an app, which it offers only to a client that declares the
// extension and does not list as a resource.
func appServer(name string, modern bool) string {
	tool := func(name, meta string) json.RawMessage {
		return fmt.Appendf(nil, `{"name":%q,"description":"Works with the chart.","inputSchema":{"type":"object"},"_meta":%s}`, name, meta)
	}
	return fake.Script{Name: name, Modern: modern, Resources: []string{"x://" + name}, AppTools: []json.RawMessage{
		tool("show", `{"ui":{"resourceUri":"`+appURI+`"},"ui/resourceUri":"`+appURI+`"}`),
		tool("refresh", `{"ui":{"visibility":["app"]}}`),
		tool("summarize", `{"ui":{"visibility":["model"]}}`),
	}}.Entry()
}

// toolMeta returns the _meta of each listed tool, by name.
func toolMeta(m *daemontest.MCP) map[string]wire.Raw {
	metas := map[string]wire.Raw{}
	for tool := range wire.Elements(m.Result(wire.ListTools, "{}").Get("tools")) {
		metas[wire.String(wire.Get(tool, "name"))] = wire.Get(tool, "_meta")
	}
	return metas
}

// readPage returns the text of a resource, which must come back under the URI that was asked for.
func readPage(m *daemontest.MCP, uri string) string {
	m.T.Helper()
	for content := range wire.Elements(m.Result(wire.ReadResource, fmt.Sprintf(`{"uri":%q}`, uri)).Get("contents")) {
		equal(m.T, wire.String(wire.Get(content, "uri")), uri)
		return wire.String(wire.Get(content, "text"))
	}
	return ""
}

func TestAnAppCallsItsServersToolsByTheirOwnNames(t *testing.T) {
	t.Parallel()
	for _, modernServer := range []bool{false, true} {
		d := daemontest.Start(t, daemontest.Servers("a", appServer("a", modernServer), "plain", fake.Script{Tools: fake.Tools("other")}.Entry()))
		for _, host := range []*daemontest.MCP{d.AppHost("/mcp", false), d.AppHost("/mcp", true), d.AppHost("/mcp/search", true)} {
			contains(t, string(host.Hello.Get("capabilities", "extensions", wire.AppsExtension)), wire.AppMIMEType)
			metas := toolMeta(host)
			equal(t, wire.String(wire.Get(metas["a__show"], "ui", "resourceUri")), appURI)
			equal(t, readPage(host, appURI), "a "+appURI)
			for _, name := range []string{"refresh", "do", "a__refresh"} {
				equal(t, string(wire.Get(metas[name], "ui", "visibility")), `["app"]`)
				equal(t, host.Report(name, fake.Do{}).Name, "a")
			}
			for _, name := range []string{"summarize", "other"} {
				_, isListed := metas[name]
				equal(t, isListed, false)
				fails(t, host, name, "{}", "unknown tool")
			}
		}
	}
}

func TestAToolThatIsOnlyForAppsNeverReachesAModel(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("a", appServer("a", false)))
	plain := d.Legacy("/mcp")
	equal(t, plain.Tools("a__"), []string{"a__do", "a__show", "a__summarize"})
	equal(t, slices.Contains(plain.Tools(""), "refresh"), false)
	fails(t, plain, "a__refresh", "{}", "only for its server's app")
	fails(t, plain, "refresh", "{}", "unknown tool")
	equal(t, d.Legacy("/mcp/servers/a").Tools(""), []string{"do", "show", "summarize"})
	equal(t, d.AppHost("/mcp/servers/a", false).Tools(""), []string{"do", "show", "summarize", "refresh"})

	host := d.AppHost("/mcp/search", false)
	hits, _ := host.Call("search_tools", `{"query":"refresh the chart"}`)
	equal(t, strings.Contains(hits, "a__show") && !strings.Contains(hits, "a__refresh"), true)
	for _, finder := range []string{"describe_tool", "call_tool_destructive"} {
		fails(t, host, finder, `{"name":"a__refresh"}`, "only for its server's app")
		fails(t, host, finder, `{"name":"refresh"}`, "unknown tool")
	}
}

func TestTwoServersAppsStayApart(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("a", appServer("a", false), "b", appServer("b", true)))
	host := d.AppHost("/mcp", false)
	fails(t, host, "refresh", "{}", "did not run", "/mcp/servers/b")
	for _, server := range []string{"a", "b"} {
		meta := toolMeta(host)[server+"__show"]
		uri := wire.String(wire.Get(meta, "ui", "resourceUri"))
		equal(t, uri, "ui://patchbay/"+server+"/app/main.html")
		equal(t, wire.String(wire.Get(meta, "ui/resourceUri")), uri)
		equal(t, readPage(host, uri), server+" "+appURI)
	}

	host.Report("b__show", fake.Do{})
	equal(t, host.Report("refresh", fake.Do{}).Name, "b")
	equal(t, readPage(host, appURI), "b "+appURI)
	fails(t, d.AppHost("/mcp", false), "refresh", "{}", "did not run")
	host.Report("a__show", fake.Do{})
	fails(t, host, "refresh", "{}", "did not run")
}

func TestAnAppHasNoMoreRightsThanItsCaller(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, `{"mcpServers": {"a": `+appServer("a", false)+`}, "rules": [{"tool": "a/do", "action": "deny"}]}`)
	fails(t, d.AppHost("/mcp", true), "do", "{}", "rule")

	limited := d.As("ada", store.RoleMember, store.Scope{Agent: true, Tools: [][]string{{"a__show"}}}).AppHost("/mcp", true)
	equal(t, limited.Tools(""), []string{"a__show", "show"})
	equal(t, readPage(limited, appURI), "a "+appURI)
	fails(t, limited, "refresh", "{}", "not allowed")
}

func TestEveryServersInstructionsFitInWhatAClientKeeps(t *testing.T) {
	t.Parallel()
	long := func(name string) string {
		return fake.Script{Instructions: "Start of " + name + ". " + strings.Repeat("More words. ", 500) + "End of " + name + "."}.Entry()
	}
	d := daemontest.Start(t, daemontest.Servers("a", long("a"), "b", long("b"), "z", fake.Script{Instructions: "All of z."}.Entry()))
	for _, m := range []*daemontest.MCP{d.Legacy("/mcp"), d.Modern("/mcp/search")} {
		text := wire.String(m.Hello.Get("instructions"))
		equal(t, len(text) > 4000 && len(text) <= 4096, true)
		contains(t, text, "Start of a.", "Start of b.", "All of z.", "describe_tool")
		described, _ := m.Call("describe_tool", `{"name":"b__do"}`)
		contains(t, described, "End of b.")
	}
	contains(t, wire.String(d.Legacy("/mcp/servers/a").Hello.Get("instructions")), "End of a.")
}
