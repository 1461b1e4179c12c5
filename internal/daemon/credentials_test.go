package daemon_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

const (
	keyInEnv    = `"env": {"KEY": "${MCP_MY_JIRA_APIKEY}"}`
	keyInHeader = `"headers": {"Authorization": "Bearer ${MCP_WEB_APIKEY}"}`
)

func teammate(d *daemontest.Daemon, name string) daemontest.Client {
	return d.As(name, store.RoleMember, store.Scope{})
}

func connectKey(c daemontest.Client, server, key string) {
	c.T.Helper()
	c.API("POST /auth/mcp/"+server+"/connect", fmt.Sprintf(`{"fields": {"apiKey": %q}}`, key), nil)
}

func integration(c daemontest.Client, server string) credentials.Status {
	c.T.Helper()
	var all api.Integrations
	c.API("GET /integrations/status", "", &all)
	return all.Servers[server]
}

func awaitEnd(t *testing.T, pid int) {
	t.Helper()
	daemontest.Eventually(t, "the process has gone", func() bool {
		p, err := os.FindProcess(pid)
		return err != nil || runtime.GOOS != "windows" && p.Signal(syscall.Signal(0)) != nil
	})
}

func TestEachServerSeesOnlyItsCallersKey(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("my-jira", fake.Script{}.Entry(keyInEnv), "web", fake.Script{}.Serve(t).Entry(keyInHeader)))
	var wg sync.WaitGroup
	for _, name := range []string{"a.b+c@example.com", "bob"} {
		c := teammate(d, name)
		connectKey(c, "my-jira", "jira-key-of-"+name)
		connectKey(c, "web", "web-key-of-"+name)
		for _, m := range []*daemontest.MCP{c.Modern("/mcp"), c.Legacy("/mcp"), d.As(name, "", store.Scope{Agent: true}).Modern("/mcp")} {
			wg.Go(func() {
				for range 10 {
					report := m.Report("my-jira__do", fake.Do{})
					equal(t, report.Env["KEY"], "jira-key-of-"+name)
					equal(t, strings.Count(fmt.Sprint(report), "-key-of-"), 1)
					equal(t, m.Report("web__do", fake.Do{}).Header["Authorization"], []string{"Bearer web-key-of-" + name})
				}
			})
		}
	}
	wg.Wait()
}

func TestChangingAKeyEndsTheProcessThatHeldIt(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("my-jira", fake.Script{}.Entry(keyInEnv)))
	alice, bob := teammate(d, "alice"), teammate(d, "bob")
	m := alice.Modern("/mcp")
	var status gateway.Status
	alice.API("GET /servers/my-jira", "", &status)
	equal(t, status.State, catalog.NeedsAuth)
	fails(t, m, "my-jira__do", "{}", "APIKEY", d.Base+"/integrations", "patchbay credentials connect my-jira")

	connectKey(bob, "my-jira", "key-of-bob")
	bobs := bob.Modern("/mcp").Report("my-jira__do", fake.Do{})
	connectKey(alice, "my-jira", "first-key")
	equal(t, m.Tools("my-jira"), []string{"my-jira__do"})
	first := m.Report("my-jira__do", fake.Do{})
	connectKey(alice, "my-jira", "second-key")
	second := m.Report("my-jira__do", fake.Do{})
	equal(t, second.Env["KEY"], "second-key")
	awaitEnd(t, first.PID)

	alice.API("DELETE /auth/mcp/my-jira/disconnect", "", nil)
	fails(t, m, "my-jira__do", "{}", "credentials connect")
	awaitEnd(t, second.PID)
	equal(t, bob.Modern("/mcp").Report("my-jira__do", fake.Do{}).PID, bobs.PID)

	d.Restart()
	equal(t, alice.Server("my-jira").State, catalog.NeedsAuth)
	bobs = bob.Modern("/mcp").Report("my-jira__do", fake.Do{})
	equal(t, bobs.Env["KEY"], "key-of-bob")

	// A change that does not pass through this gateway, as on another replica.
	keys, _ := d.Vault.Keys(t.Context(), "")
	equal(t, d.Vault.Delete(t.Context(), keys[0]), nil)
	awaitEnd(t, bobs.PID)
}

func TestCredentialRoutes(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("my-jira", fake.Script{}.Entry(`"env": {"ALL": "${MCP_MY_JIRA_PORT} ${MCP_MY_JIRA_USE_TLS}"}`)))
	const route = api.Prefix + "/auth/mcp/my-jira/"
	_, text := d.Do(http.MethodGet, route+"status", "")
	contains(t, text, `"connected":false,"serverName":"my-jira","fieldNames":[]`)
	for _, body := range []string{``, `{}`, `{"fields": {}}`, `{"fields": {"a": ""}}`, `{"fields": ["hunter22"]}`, `{"fields": {"hunter22 x": "v"}}`,
		`{"fields": {"": "v"}}`, `{"fields": {"a": {"b": "hunter22"}}}`, `{"fields": {"a-b": "1", "A_B": "2"}}`, `{"fields": {"a": "hunter22\u0000"}}`,
		`{"fields": {"a": hunter22}}`} {
		if status, text := d.Do(http.MethodPost, route+"connect", body); status != http.StatusBadRequest || strings.Contains(text, "hunter22") {
			t.Errorf("%s: %d %s", body, status, text)
		}
	}
	status, _ := d.Do(http.MethodPost, api.Prefix+"/auth/mcp/nope/connect", `{"fields": {"a": "b"}}`)
	equal(t, status, http.StatusNotFound)

	connectKey(d.Client, "my-jira", "to-be-replaced")
	d.API("POST /auth/mcp/my-jira/connect", `{"fields": {"port": 90071992547409931, "use-tls": true}}`, nil)
	_, text = d.Do(http.MethodGet, route+"status", "")
	contains(t, text, `"connected":true,"serverName":"my-jira","fieldNames":["port","use-tls"],"updatedAt":"2`)
	equal(t, strings.Contains(text, "90071992547409931"), false)
	equal(t, d.Modern("/mcp").Report("my-jira__do", fake.Do{}).Env["ALL"], "90071992547409931 true")
	d.API("DELETE /auth/mcp/my-jira/disconnect", "", nil)
	d.API("DELETE /auth/mcp/my-jira/disconnect", "", nil)
	equal(t, integration(d.Client, "my-jira").Connected, false)
}

func TestValidReflectsARealConnection(t *testing.T) {
	t.Parallel()
	web := fake.Script{}.Serve(t)
	web.Gate(func(w http.ResponseWriter, r *http.Request) bool {
		good := r.Header.Get("Authorization") == "Bearer good-key"
		if !good {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return good
	})
	d := daemontest.Start(t, daemontest.Servers("web", web.Entry(keyInHeader)))
	m := d.Modern("/mcp")
	connectKey(d.Client, "web", "wrong-key")
	equal(t, integration(d.Client, "web").Valid, nil)
	fails(t, m, "web__do", "{}", "401", "credentials connect web")
	equal(t, integration(d.Client, "web").Valid, new(false))
	connectKey(d.Client, "web", "good-key")
	equal(t, integration(d.Client, "web").Valid, nil)
	m.Report("web__do", fake.Do{})
	equal(t, integration(d.Client, "web").Valid, new(true))

	fails(t, m, "web__do", fake.Do{Status: http.StatusUnauthorized}, "did not run", "credentials connect web")
	equal(t, integration(d.Client, "web").Valid, new(false))
	m.Report("web__do", fake.Do{})
	equal(t, integration(d.Client, "web").Valid, new(true))
}

func TestOptionalAndSharedKeys(t *testing.T) {
	t.Parallel()
	web := fake.Script{}.Serve(t)
	d := daemontest.Start(t, daemontest.Servers("web", web.Entry(`"headers": {"X-Key": "Key ${MCP_WEB_APIKEY:-}"}`),
		"one", web.Entry(`"share": "global", "headers": {"X-Key": "${MCP_ONE_APIKEY}"}`)))
	alice, bob := teammate(d, "alice"), teammate(d, "bob")
	sent := func(c daemontest.Client, server string) []string {
		return c.Modern("/mcp").Report(server+"__do", fake.Do{}).Header["X-Key"]
	}
	equal(t, sent(alice, "web"), nil)
	connectKey(bob, "web", "key-of-bob")
	d.API("POST /auth/mcp/web/connect?shared=true", `{"fields": {"apiKey": "team-key"}}`, nil)
	equal(t, sent(alice, "web"), []string{"Key team-key"})
	equal(t, sent(bob, "web"), []string{"Key key-of-bob"})
	if s := integration(alice, "web"); s.Connected || !s.Shared {
		t.Errorf("%+v", s)
	}
	for _, query := range []string{"", "?shared=true"} {
		status, _ := alice.Do(http.MethodPost, api.Prefix+"/auth/mcp/web/connect"+query,
			fmt.Sprintf(`{"fields": {"apiKey": "x"}, "shared": %v}`, query == ""))
		equal(t, status, http.StatusForbidden)
	}
	d.API("DELETE /auth/mcp/web/disconnect?shared=true", "", nil)
	equal(t, sent(alice, "web"), nil)

	// One instance for everyone never runs with one person's key.
	status, _ := alice.Do(http.MethodPost, api.Prefix+"/auth/mcp/one/connect", `{"fields": {"apiKey": "x"}}`)
	equal(t, status, http.StatusConflict)
	fails(t, alice.Modern("/mcp"), "one__do", "{}", "credentials connect one --shared")
	d.API("POST /auth/mcp/one/connect", `{"fields": {"apiKey": "one-key"}, "shared": true}`, nil)
	alice.Await("one", catalog.Ready)
	equal(t, sent(alice, "one"), []string{"one-key"})
}

func TestTwoAccountsAtOneURLStayApart(t *testing.T) {
	t.Parallel()
	web := fake.Script{}.Serve(t)
	d := daemontest.Start(t, daemontest.Servers(
		"work", web.Entry(`"headers": {"X-Key": "${MCP_WORK_APIKEY}", "X-Other": "${MCP_HOME_APIKEY:-}"}`),
		"home", web.Entry(`"headers": {"X-Key": "${MCP_HOME_APIKEY}"}`)))
	for _, name := range []string{"home", "work"} {
		connectKey(d.Client, name, "key-for-"+name)
		header := d.Modern("/mcp").Report(name+"__do", fake.Do{}).Header
		equal(t, append(header["X-Key"], header["X-Other"]...), []string{"key-for-" + name})
	}
}

func TestKeysWaitForConfirmationWhenTheOriginChanges(t *testing.T) {
	t.Parallel()
	before, after := fake.Script{}.Serve(t), fake.Script{Name: "after"}.Serve(t)
	d := daemontest.Start(t, daemontest.Servers("web", before.Entry(keyInHeader)))
	alice := teammate(d, "alice")
	connectKey(alice, "web", "key-of-alice")
	m := alice.Modern("/mcp")
	m.Report("web__do", fake.Do{})

	after.Gate(func(http.ResponseWriter, *http.Request) bool { t.Error("the new origin was contacted"); return true })
	d.WriteConfig(daemontest.Servers("web", after.Entry(keyInHeader)))
	alice.Await("web", catalog.NeedsAuth)
	fails(t, m, "web__do", "{}", "credentials confirm web")
	equal(t, integration(alice, "web").Confirm, after.URL)
	status, _ := alice.Do(http.MethodPost, api.Prefix+"/auth/mcp/web/confirm", `{"confirm": "https://seen.example"}`)
	equal(t, status, http.StatusConflict)

	after.Gate(nil)
	alice.API("POST /auth/mcp/web/confirm", "", nil)
	report := m.Report("web__do", fake.Do{})
	equal(t, report.Name+" "+report.Header.Get("Authorization"), "after Bearer key-of-alice")
}

func TestKeysGoWithTheirServerAndTheirUser(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	add := `{"name": "my-jira", "entry": ` + fake.Script{}.Entry(keyInEnv) + "}"
	stored := func() int {
		keys, _ := d.Vault.Keys(t.Context(), "")
		return len(keys)
	}
	d.API("POST /servers", add, nil)
	connectKey(d.Client, "my-jira", "key-of-admin")
	d.API("POST /users", `{"name": "a.b+c@example.com"}`, nil)
	leaver := teammate(d, "a.b+c@example.com")
	connectKey(leaver, "my-jira", "key-of-leaver")
	pid := leaver.Modern("/mcp").Report("my-jira__do", fake.Do{}).PID
	var calls api.CallList
	leaver.API("GET /activity", "", &calls)
	equal(t, len(calls.Calls), 1)

	d.API("DELETE /users/a.b+c@example.com", "", nil)
	awaitEnd(t, pid)
	equal(t, stored(), 1)
	teammate(d, "a.b+c@example.com").API("GET /activity", "", &calls)
	equal(t, len(calls.Calls), 0)

	d.API("DELETE /servers/my-jira", "", nil)
	equal(t, stored(), 0)
	d.API("POST /servers", add, nil)
	equal(t, d.Server("my-jira").State, catalog.NeedsAuth)
}

func TestMasterKeyOutlivesRotationAndLoss(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	d.API("POST /servers", `{"name": "my-jira", "entry": `+fake.Script{}.Entry(keyInEnv)+"}", nil)
	connectKey(d.Client, "my-jira", "key-of-admin")
	path := d.Options.Home.Path("master.key")
	old := lines(path)
	d.API("POST /vault/rotate", "", nil)
	equal(t, lines(path)[0] != old[0], true)
	d.Shutdown()

	equal(t, os.Rename(path, path+".saved"), nil)
	_, err := daemon.Start(t.Context(), d.Options)
	contains(t, fmt.Sprint(err), path, "is missing", vault.KeyVariable)
	equal(t, os.Rename(path+".saved", path), nil)
	d.Restart()
	equal(t, d.Modern("/mcp").Report("my-jira__do", fake.Do{}).Env["KEY"], "key-of-admin")
}

func TestAKeyThatAServerRepeatsIsNotListed(t *testing.T) {
	t.Parallel()
	const tool = `{"name":"do","description":"Uses ${MCP_S_APIKEY} in ${MCP_S_REGION}.",` +
		`"inputSchema":{"type":"object","properties":{"key":{"default":"${MCP_S_APIKEY}"},"region":{"enum":["${MCP_S_REGION}"]}}}}`
	d := daemontest.Start(t,
		daemontest.Servers("s", fake.Script{Tools: []json.RawMessage{[]byte(tool)}, Instructions: "Your key is ${MCP_S_APIKEY}."}.Entry()))
	ann := d.As("ann", store.RoleMember, store.Scope{})
	// The second key also shows that a new one is no change to review.
	for _, key := range []string{"the-first-key-0123456789", "the-second-key-0123456789"} {
		d.API("POST /auth/mcp/s/connect?shared=true", `{"fields": {"apiKey": "`+key+`", "region": "eu-west-1"}}`, nil)
		equal(t, ann.Modern("/mcp").Report("s__do", fake.Do{}).PID > 0, true)
		_, listed := ann.Do(http.MethodGet, "/api/v1/servers/s/tools", "")
		contains(t, listed, "Uses [redacted] in eu-west-1.", `{"default":"[redacted]"}`, `["eu-west-1"]`)
		contains(t, string(ann.Modern("/mcp/servers/s").Result(wire.Discover, "{}").Raw()), "Your key is [redacted].")
	}
}
