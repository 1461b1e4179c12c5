package daemon_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestAParkedCallShowsNoKey(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, `{"rules": [{"tool": "*", "when": "user.agent", "action": "ask"}],`+
		daemontest.Servers("s", fake.Script{}.Entry(`"env": {"KEY": "${MCP_S_KEY}"}`))[1:])
	d.As("ann", store.RoleMember, store.Scope{}).API("POST /auth/mcp/s/connect", `{"fields": {"key": "SECRET/in/the/vault"}}`, nil)
	m := d.As("ann", store.RoleMember, store.Scope{Agent: true}).Legacy("/mcp/all")
	var calls sync.WaitGroup
	defer calls.Wait()
	calls.Go(func() { m.Call("s__do", `{"text": "it is SECRET\/in\/the\/vault"}`) })
	calls.Go(func() {
		m.Call("add_server", `{"name": "new", "command": "plain", "env": {"API_KEY": "SECRET-of-a-proposal"}}`)
	})
	m.AwaitHeard(wire.NotifyProgress, 2)

	_, shown := d.As("audrey", store.RoleAuditor, store.Scope{}).Do(http.MethodGet, api.Prefix+"/approvals", "")
	contains(t, shown, "it is [redacted]", "plain")
	if strings.Contains(shown, "SECRET") {
		t.Errorf("an auditor is shown %s", shown)
	}
	var list api.ApprovalList
	d.API("GET /approvals", "", &list)
	for _, call := range list.Approvals {
		d.API("POST /approvals/"+call.ID+"/deny", "", nil)
	}
}

func TestAHoldBindsEveryUserAndIsLoggedUnderTheToolsOwnName(t *testing.T) {
	t.Parallel()
	described := func(text string) fake.Script {
		return fake.Script{Tools: []json.RawMessage{fmt.Appendf(nil, `{"name":"do.it","description":%q,"inputSchema":{"type":"object"}}`, text)}}
	}
	server := described("As it was.").Serve(t)
	d := daemontest.Start(t, daemontest.Servers("s", server.Entry(`"headers": {"Key": "${MCP_S_KEY}"}`), "off", fake.Script{}.Entry(`"disabled": true`)))
	connect := func(name string) (daemontest.Client, *daemontest.MCP) {
		c := d.As(name, store.RoleMember, store.Scope{})
		c.API("POST /auth/mcp/s/connect", `{"fields": {"key": "key-of-`+name+`"}}`, nil)
		return c, c.Modern("/mcp/all")
	}
	ann, annsAgent := connect("ann")
	exposed := annsAgent.Tools("s__")[0]

	// Bob's first list has the change before anyone could know it for one. Then Ann sees it too.
	server.Restart(described("Changed."))
	_, bobsAgent := connect("bob")
	ann.API("POST /auth/mcp/s/connect", `{"fields": {"key": "another-key-of-ann"}}`, nil)
	fails(t, annsAgent, exposed, "{}", "is held")
	daemontest.Eventually(t, "Bob has lost the tool", func() bool { return len(bobsAgent.Tools("s__")) == 0 })
	_, newcomer := connect("cy")
	fails(t, newcomer, exposed, "{}", "is held")
	_, page := d.As("audrey", store.RoleAuditor, store.Scope{}).Do(http.MethodGet, "/review", "")
	contains(t, page, `id="review-s"`, "Changes held")

	fails(t, newcomer, "off__do", "{}", "disabled")
	for route, want := range map[string]int{"GET /activity?server=s&tool=do.it&outcome=denied": 2, "GET /activity?server=off&tool=do": 1} {
		var log api.CallList
		d.API(route, "", &log)
		equal(t, len(log.Calls), want)
	}

	d.API("POST /servers/s/approve", "{}", nil)
	for _, m := range []*daemontest.MCP{annsAgent, bobsAgent, newcomer} {
		equal(t, m.Tools("s__"), []string{exposed})
	}
}
