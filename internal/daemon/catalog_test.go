package daemon_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func numbered(prefix string, n int) []string {
	names := []string{}
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

// TestEveryViewAgrees changes a server's tools at random, along with a kill, a
// restart, a re-enable or an announcement, and often before the last change has
// been discovered. Once one view has the latest tools, every view must.
func TestEveryViewAgrees(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, file := rand.New(rand.NewPCG(seed, 0)), filepath.Join(t.TempDir(), "tools")
			offer := func(names []string) {
				if err := textfile.Write(file, wire.Marshal(fake.Tools(names...)), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			offer(nil)
			server := fake.Script{ToolsFile: file}.Serve(t)
			d := daemontest.Start(t, daemontest.Servers("s", server.Entry()))
			merged, single, events := d.Legacy("/mcp/all"), d.Modern("/mcp/servers/s"), d.Events(api.Prefix+"/events")
			var announced api.ServerList
			for step := range 12 {
				var names []string
				for change := range 1 + random.IntN(3) {
					late := make(chan struct{}) // holds requests up, so that their answers come after the change
					server.Gate(func(_ http.ResponseWriter, r *http.Request) bool {
						select {
						case <-late:
						case <-r.Context().Done():
						}
						return true
					})
					names = numbered(fmt.Sprint("t", step, "_", change, "_"), random.IntN(4))
					offer(names)
					switch random.IntN(4) {
					case 0:
						server.Restart(fake.Script{ToolsFile: file})
						server.Disconnect()
					case 1:
						server.Disconnect()
					case 2:
						d.API("POST /servers/s/restart", "", nil)
					case 3:
						d.API("POST /servers/s/disable", "", nil)
						equal(t, merged.Tools("s__"), []string{})
						d.API("POST /servers/s/enable", "", nil)
					}
					close(late)
				}
				daemontest.Eventually(t, fmt.Sprint("step ", step, " is discovered"), func() bool {
					return d.Server("s").State == catalog.Ready && slices.Equal(single.Tools(""), names)
				})
				if len(names) == 0 {
					d.API("POST /servers/s/restart", "", nil) // An earlier empty list could pass for this one.
					d.Await("s", catalog.Ready)
				}
				var rest api.ToolList
				d.API("GET /servers/s/tools", "", &rest)
				equal(t, len(rest.Tools), len(names))
				equal(t, d.Server("s").ToolCount, len(names))
				equal(t, strings.ReplaceAll(strings.Join(merged.Tools("s__"), " "), "s__", ""), strings.Join(names, " "))
				daemontest.Eventually(t, "the event agrees", func() bool {
					for len(events) > 0 {
						if event := <-events; event.Name == "servers.changed" && json.Unmarshal(event.Data, &announced) != nil {
							t.Fatalf("%s", event.Data)
						}
					}
					return len(announced.Servers) == 1 && announced.Servers[0].ToolCount == len(names) && announced.Servers[0].Health.Level == catalog.Healthy
				})
			}
		})
	}
}

func TestEveryPageIsReadAndAStormIsMerged(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{Tools: fake.Tools(numbered("t", 31)...), PageSize: 30}.Entry()))
	m := d.Legacy("/mcp/all")
	equal(t, m.Tools("s__"), numbered("s__t", 31))
	m.Call("s__t0", fake.Do{SetTools: fake.Tools("t0"), Announce: 200})
	m.AwaitHeard(wire.NotifyToolsChanged, 1)
	equal(t, m.Tools("s__"), []string{"s__t0"})
	if lists := m.Report("s__t0", fake.Do{}).Requests[wire.ListTools]; lists > 50 {
		t.Errorf("200 announcements caused %d listings", lists)
	}
}

func TestAChangeThatWasNotActedOnIsAnnouncedOnTheNextStream(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	m := d.Legacy("/mcp/all")
	m.Call("s__do", fake.Do{SetTools: fake.Tools("do", "more"), Announce: 1})
	m.AwaitHeard(wire.NotifyToolsChanged, 1)
	events := d.Events(m.Route, wire.HeaderSession, m.Session)
	daemontest.Eventually(t, "it is announced again", func() bool { return len(events) > 0 })
	equal(t, wire.String(wire.Get((<-events).Data, "method")), wire.NotifyToolsChanged)
}

func TestExposedNamesAreShortSafeAndStable(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("long-", 11) + "name"
	own := []string{"a.b", "a/b", "a_b", "名前", strings.Repeat("x", 80) + "1", strings.Repeat("x", 80) + "2"}
	entry := fake.Script{Tools: fake.Tools(own...)}.Entry(`"trust": "auto"`)
	d := daemontest.Start(t, daemontest.Servers(long, entry))
	m := d.Modern("/mcp/all")
	before := m.Tools("long")
	equal(t, len(before), len(own))
	for i, name := range before {
		if !regexp.MustCompile(`^[A-Za-z0-9_-]{1,46}$`).MatchString(name) {
			t.Errorf("the name %q", name)
		}
		equal(t, wire.String(wire.Get(wire.Raw(m.Report(name, fake.Do{}).Params), "name")), own[i])
	}
	d.WriteConfig(daemontest.Servers(long, entry, "a", entry, long+"-2", entry))
	d.Await(long+"-2", catalog.Ready)
	equal(t, m.Tools("long")[:len(own)], before)
	equal(t, len(slices.Compact(slices.Sorted(slices.Values(m.Tools("long"))))), 2*len(own))
}

func TestAMalformedToolIsLeftOutAndTheRestKeepTheirBytes(t *testing.T) {
	t.Parallel()
	const exact = `{"x":1,"name":"exact","inputSchema":{"type":"object","definitions":{"N":{"maximum":9007199254740993}},` +
		`"properties":{"n":{"$ref":"#/definitions/N"}}}}`
	var tools []json.RawMessage
	for _, tool := range []string{
		exact, `{"name":"exact"}`, `7`, `{"description":"nameless"}`, `{"name":"text","inputSchema":{"type":"string"}}`,
		`{"name":"odd","description":5}`, `{"name":"two","Description":"hidden"}`,
		`{"name":"any","inputSchema":{"anyOf":[{}]}}`, `{"name":"php","description":null,"inputSchema":{"type":"object","properties":[]}}`,
	} {
		tools = append(tools, []byte(tool))
	}
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{Tools: tools}.Entry()))
	equal(t, string(d.Legacy("/mcp/servers/s").Result(wire.ListTools, "{}").Get("tools")), "["+exact+
		`,{"name":"any","inputSchema":{"anyOf":[{}],"type":"object"}},{"name":"php","inputSchema":{"type":"object"}}]`)
	equal(t, d.Server("s").Health.Level, catalog.Degraded)
	contains(t, d.Server("s").Health.Summary, "6 warnings")
}

func TestStructuredOutputIsWrappedOnlyForLegacyClients(t *testing.T) {
	t.Parallel()
	tool := []byte(`{"name":"do","inputSchema":{"type":"object"},"outputSchema":{"type":"array","items":{"$ref":"#/$defs/n"},"$defs":{"n":{}}}}`)
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{Modern: true, Tools: []json.RawMessage{tool}}.Entry()))
	for m, want := range map[*daemontest.MCP][2]string{
		d.Modern("/mcp/servers/s"): {string(tool), `[1]`},
		d.Legacy("/mcp/servers/s"): {`"properties":{"result":{"type":"array","items":{"$ref":"#/properties/result/$defs/n"}`, `{"result":[1]}`},
	} {
		contains(t, string(m.Result(wire.ListTools, "{}").Get("tools")), want[0])
		equal(t, string(m.Result(wire.CallTool,
			daemontest.CallParams("do", `{"result":{"content":[],"structuredContent":[1]}}`)).Get("structuredContent")), want[1])
	}
}

func TestMergedResourcesAndInstructions(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers(
		"a", fake.Script{Name: "a", Resources: []string{"x://both", "x://a"}, Instructions: "From a."}.Entry(),
		"b", fake.Script{Name: "b", Resources: []string{"x://both"}, Instructions: "From b."}.Entry(),
		"plain", fake.Script{}.Entry()))
	m := d.Legacy("/mcp/all")
	contains(t, wire.String(m.Hello.Get("instructions")), "From a.", "From b.")
	equal(t, m.Names(wire.ListResources, "resources", "uri"), []string{"patchbay://a/x://both", "x://a", "patchbay://b/x://both"})
	for own, exposed := range map[string]string{"x://both": "patchbay://b/x://both", "x://a": "patchbay://b/x://a", "y://unlisted": "y://unlisted"} {
		result := m.Result(wire.CallTool, daemontest.CallParams("b__do", `{"result":{"content":[{"type":"resource_link","name":"n","uri":"`+own+`"}]}}`))
		contains(t, string(result.Raw()), `"uri":"`+exposed+`"`)
		equal(t, string(m.Result(wire.ReadResource, `{"uri":"`+exposed+`"}`).Get("contents")), `[{"uri":"`+exposed+`","text":"b `+own+`"}]`)
	}
	equal(t, m.Request(wire.ReadResource, `{"uri":"z://none"}`).Error.Code, wire.CodeResourceNotFound)
	equal(t, d.Modern("/mcp/all").Request(wire.ReadResource, `{"uri":"z://none"}`).Error.Code, wire.CodeInvalidParams)

	single := d.Legacy("/mcp/servers/plain")
	equal(t, single.Hello.Get("capabilities", "resources"), nil)
	equal(t, string(single.Result("fake/echo", `{"a":1}`).Get("params")), `{"a":1}`)
	equal(t, m.Request("fake/echo", "{}").Error.Code, wire.CodeMethodNotFound)
}

func TestASubscriptionOutlastsItsServer(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{Resources: []string{"x://a"}}.Entry()))
	m, other := d.Legacy("/mcp/all"), d.Legacy("/mcp/all")
	m.Result(wire.Subscribe, `{"uri":"x://a"}`)
	kill(t, m.Report("s__do", fake.Do{}).PID)
	m.AwaitHeard(wire.NotifyResourceUpdated, 1)
	equal(t, other.Report("s__do", fake.Do{Update: "x://a"}).Requests[wire.Subscribe], 1)
	m.AwaitHeard(wire.NotifyResourceUpdated, 2)
	equal(t, len(other.Heard(wire.NotifyResourceUpdated)), 0)
	m.Result(wire.Unsubscribe, `{"uri":"x://a"}`)
	daemontest.Eventually(t, "the server is told", func() bool { return m.Report("s__do", fake.Do{}).Requests[wire.Unsubscribe] == 1 })
}
