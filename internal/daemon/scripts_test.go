package daemon_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func startScriptDaemon(t *testing.T) *daemontest.Daemon {
	t.Parallel()
	server := fake.Script{Tools: fake.Tools("get", "put", "denied", "asked", "confirmed")}.Serve(t)
	d := daemontest.Start(t, fmt.Sprintf(`{"mcpServers": {"s": %s}, "limits": {"resultSize": 1000},
		"profiles": {"reading": {"tools": ["s/get"]}},
		"rules": [{"tool": "s/denied", "action": "deny"}, {"tool": "s/asked", "action": "ask"},
			{"tool": "patchbay/run_script", "when": "args.script == 'banned'", "action": "deny"}]}`,
		server.Entry(`"readOnly": ["get"]`, `"confirmTools": ["confirmed"]`)))
	d.Await("s", catalog.Ready)
	return d
}

func TestAScriptsCallsAreItsCallers(t *testing.T) {
	d := startScriptDaemon(t)
	for _, c := range []struct {
		route, risk, script, want string
		fails                     bool
	}{
		{script: `return (await call(search("get")[0].name, {bytes: 500000})).content[0].text.length`, risk: "read", want: "500000"},
		{
			script: `return (await call("s__get", {result: {content: [], structuredContent: {n: 2n ** 64n}}})).structuredContent`,
			want:   "18446744073709551616",
		},
		{script: `return (await call("list_servers")).structuredContent.servers[0].name + "!"`, want: "s!"},
		{script: `console.log("seen"); return 1`, want: "[console]\nseen"},
		{script: `await call("s__put")`, risk: "write", fails: true, want: `It needs the risk "destructive"`},
		{script: `await call("call_tool_destructive", {name: "s__put"})`, risk: "read", fails: true, want: `It needs the risk "destructive"`},
		{script: `await call("s__confirmed")`, fails: true, want: "Call it directly"},
		{script: `await call("s__put")`, route: "/profiles/reading", fails: true, want: "not allowed for this caller"},
		{script: `await call("s__get", {error: {code: 1, message: "no luck"}})`, fails: true, want: "no luck"},
		{script: `await call("s__get", [])`, fails: true, want: "must be an object"},
		{script: `await call("run_script", {script: ""})`, fails: true, want: "cannot run another script"},
		{script: `banned`, fails: true, want: "denied by rule 3"},
		{
			script: "for (const _ of [1, 2]) await call('s__put')\nawait call('s__denied')", fails: true,
			want: "on line 2: Error: s__denied: The call to \"s__denied\" was denied by rule 1 of the gateway's configuration.\n" +
				"Its calls, which are not undone:\n1 to 2: s__put succeeded\n3: s__denied failed or was refused",
		},
	} {
		text, failed := d.Modern("/mcp"+c.route+"/lean").Call("run_script", string(operation.Encode(operation.Script{Script: c.script, Risk: c.risk})))
		if failed != c.fails || !strings.Contains(text, c.want) {
			t.Errorf("%s\ngave %q (failed: %v), want %q", c.script, text, failed, c.want)
		}
	}
	const tooPatient = `{"script": "", "timeout_ms": 99999999}`
	if text, failed := d.Modern("/mcp/all").Call("run_script", tooPatient); !failed || !strings.Contains(text, "scriptTimeout") {
		t.Errorf("too long a timeout gave %s", text)
	}
	daemontest.Eventually(t, "the inner calls are logged", func() bool {
		_, log := d.Do("GET", "/api/v1/activity?limit=100", "")
		return strings.Contains(log, `"tool":"denied"`) && strings.Contains(log, `"tool":"put"`) && strings.Contains(log, `"tool":"run_script"`)
	})
}

func TestAScriptsLongResultIsPaged(t *testing.T) {
	m := startScriptDaemon(t).Modern("/mcp/lean")
	text, _ := m.Call("run_script", `{"script": "return 'x'.repeat(1500) + 'end'"}`)
	if rest, _ := m.Call("read_result", regexp.MustCompile(`\{"handle.*\}`).FindString(text)); !strings.HasSuffix(rest, "xend") {
		t.Errorf("after %.20s… comes %q", text, rest)
	}
}

func TestAScriptWaitsForAnApproval(t *testing.T) {
	d := startScriptDaemon(t)
	result := make(chan string)
	go func() {
		text, _ := d.Modern("/mcp/lean").Call("run_script", `{"script": "return (await call('s__asked', {text: 'ran'})).content[0].text"}`)
		result <- text
	}()
	var id string
	daemontest.Eventually(t, "the call is parked", func() bool {
		_, body := d.Do("GET", "/api/v1/approvals", "")
		for approval := range wire.Elements(wire.Get(wire.Raw(body), "approvals")) {
			id = wire.String(wire.Get(approval, "id"))
		}
		return id != ""
	})
	d.API("POST /approvals/"+id+"/approve", "", nil)
	if text := <-result; text != "ran" {
		t.Errorf("the script gave %s", text)
	}
}
