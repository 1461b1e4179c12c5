package daemon_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func addEntry(c daemontest.Client, entry string, ownKeys bool) {
	c.T.Helper()
	c.API("POST /servers", fmt.Sprintf(`{"name": "s", "entry": %s, "own_keys": %t}`, entry, ownKeys), nil)
}

func readEntry(c daemontest.Client, name string) wire.Raw {
	c.T.Helper()
	var entry json.RawMessage
	c.API("GET /servers/"+name+"/entry", "", &entry)
	return wire.Raw(entry)
}

func patchEntry(c daemontest.Client, name, patch string) (int, string) {
	c.T.Helper()
	return c.Do(http.MethodPatch, api.Prefix+"/servers/"+name+"/entry", patch, "Content-Type", "application/merge-patch+json")
}

// argsPatch returns the patch that makes a fake server run another script.
func argsPatch(script fake.Script) string {
	return `{"args": ` + string(wire.Marshal(script.Command()[1:])) + `}`
}

func TestAnEditKeepsMaskedSecretsAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	command := append(fake.Script{}.Command(), "--token", "marker-in-args", "--old-flag")
	addEntry(d.Client, fmt.Sprintf(`{"command": %q, "args": %s, "env": {"API_KEY": "marker-in-env", "OLD": "1"}}`,
		command[0], wire.Marshal(command[1:])), false)

	shown := readEntry(d.Client, "s")
	equal(t, strings.Contains(string(shown), "marker"), false)
	status, answer := patchEntry(d.Client, "s", strings.NewReplacer("--old-flag", "--level", `"OLD":"1"`, `"OLD":null,"NEW":2`).Replace(string(shown)))
	equal(t, status, http.StatusOK)
	equal(t, strings.Contains(answer, "marker"), false)
	for range 2 {
		report := d.Modern("/mcp").Report("s__do", fake.Do{})
		equal(t, report.Args, []string{"--token", "marker-in-args", "--level"})
		equal(t, []string{report.Env["API_KEY"], report.Env["OLD"], report.Env["NEW"]}, []string{"marker-in-env", "", "2"})
		d.Restart()
	}

	d.API("PATCH /servers/s/entry", `{"disabled": true}`, nil)
	d.API("PATCH /servers/s/entry", `{"timeout": "2m"}`, nil)
	equal(t, d.Server("s").State, catalog.Disabled)
	contains(t, string(readEntry(d.Client, "s")), `"disabled":true`, `"timeout":"2m0s"`)
	d.API("POST /servers/s/enable", "", nil)
	d.Await("s", catalog.Ready)
}

func TestAnEditKeepsPinsAndHoldsKeysOnlyForAnotherProgram(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	addEntry(d.Client, fake.Script{}.Entry(`"env": {"TOKEN": "${MCP_S_TOKEN}"}`), false)
	alice := teammate(d, "alice")
	alice.API("POST /auth/mcp/s/connect", `{"fields": {"token": "marker-alice"}}`, nil)
	tokenSent := func() string { return alice.Modern("/mcp").Report("s__do", fake.Do{}).Env["TOKEN"] }
	equal(t, tokenSent(), "marker-alice")

	d.API("PATCH /servers/s/entry", `{"timeout": "2m"}`, nil)
	equal(t, tokenSent(), "marker-alice")

	d.API("PATCH /servers/s/entry", argsPatch(fake.Script{Tools: fake.Tools("do", "added")}), nil)
	fails(t, alice.Modern("/mcp"), "s__do", "{}", "credentials confirm s")
	alice.API("POST /auth/mcp/s/confirm", fmt.Sprintf(`{"confirm": %q}`, integration(alice, "s").Confirm), nil)
	equal(t, tokenSent(), "marker-alice")

	changed := json.RawMessage(`{"name":"do","description":"Something else.","inputSchema":{"type":"object"}}`)
	d.API("PATCH /servers/s/entry", argsPatch(fake.Script{Tools: []json.RawMessage{changed}}), nil)
	alice.API("POST /auth/mcp/s/confirm", "{}", nil)
	fails(t, alice.Modern("/mcp"), "s__do", "{}", "is held (changed)")
}

func TestAKeyWaitsAfterAnEditToAnotherOrigin(t *testing.T) {
	t.Parallel()
	first, second := fake.Script{}.Serve(t), fake.Script{}.Serve(t)
	second.Gate(func(http.ResponseWriter, *http.Request) bool { t.Error("the new origin was contacted"); return false })
	d := daemontest.Start(t, "{}")
	addEntry(d.Client, first.Entry(`"headers": {"Authorization": "Bearer marker-admin"}`), true)
	d.API("PATCH /servers/s/entry", `{"url": "`+first.URL+`/other"}`, nil)
	equal(t, d.Modern("/mcp").Report("s__do", fake.Do{}).Header.Get("Authorization"), "Bearer marker-admin")

	d.API("PATCH /servers/s/entry", `{"url": "`+second.URL+`"}`, nil)
	fails(t, d.Modern("/mcp"), "s__do", "{}", "credentials confirm s")
}

func TestABadEditChangesNothing(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("filed", fake.Script{}.Entry()))
	addEntry(d.Client, fake.Script{}.Entry(), false)
	before, pid := string(readEntry(d.Client, "s")), d.Modern("/mcp").Report("s__do", fake.Do{}).PID
	for _, c := range []struct {
		server, patch string
		status        int
		says          string
	}{
		{server: "s", patch: `{"comand": "x"}`, status: http.StatusBadRequest, says: "did you mean"},
		{server: "s", patch: `{"command": null}`, status: http.StatusBadRequest, says: "needs a"},
		{server: "s", patch: `{"url": "https://example.com"}`, status: http.StatusBadRequest, says: "keep one"},
		{server: "s", patch: `{"share": "all"}`, status: http.StatusBadRequest, says: "must be global"},
		{server: "s", patch: `{"command": "patchbay", "args": ["mcp"]}`, status: http.StatusBadRequest, says: "its own servers"},
		{server: "s", patch: `{"env": {"KEY": "[redacted:00000000]"}}`, status: http.StatusBadRequest, says: "read the entry again"},
		{server: "s", patch: `[]`, status: http.StatusBadRequest, says: "one JSON object"},
		{server: "s", patch: `{}`, status: http.StatusOK},
		{server: "filed", patch: `{"lazy": true}`, status: http.StatusConflict, says: "config.json"},
		{server: "none", patch: `{}`, status: http.StatusNotFound, says: "no server"},
	} {
		status, text := patchEntry(d.Client, c.server, c.patch)
		if status != c.status || !strings.Contains(text, c.says) {
			t.Errorf("%s: got %d %s", c.patch, status, text)
		}
	}
	equal(t, string(readEntry(d.Client, "s")), before)
	equal(t, d.Modern("/mcp").Report("s__do", fake.Do{}).PID, pid)
	contains(t, string(readEntry(d.Client, "filed")), "fake-mcp-server")
}

func TestOwnKeysServeOnlyTheirGiver(t *testing.T) {
	t.Parallel()
	entry := fake.Script{}.Entry(`"env": {"API_KEY": "marker-giver"}`)
	keySent := func(c daemontest.Client) string { return c.Modern("/mcp").Report("s__do", fake.Do{}).Env["API_KEY"] }
	d := daemontest.Start(t, "{}")
	alice, bob := teammate(d, "alice"), teammate(d, "bob")

	addEntry(d.Client, entry, false)
	equal(t, keySent(bob), "marker-giver")
	d.API("DELETE /servers/s", "", nil)

	addEntry(alice, entry, true)
	d.API("PATCH /servers/s/entry", `{"timeout": "2m"}`, nil)
	equal(t, d.Server("s").State, catalog.Quarantined)
	equal(t, wire.Present(wire.Get(readEntry(d.Client, "s"), "sandbox")), true)
	d.API("PATCH /servers/s/entry", `{"sandbox": false}`, nil) // Not every system that runs this test has a sandbox.
	d.API("POST /servers/s/approve", "{}", nil)
	equal(t, keySent(alice), "marker-giver")
	fails(t, bob.Modern("/mcp"), "s__do", "{}", "credentials connect s")
	equal(t, wire.String(wire.Get(readEntry(d.Client, "s"), "env", "API_KEY")), "${MCP_S_API_KEY}")

	status, text := d.Do(http.MethodPost, api.Prefix+"/servers",
		`{"name": "t", "own_keys": true, "entry": `+fake.Script{}.Entry(`"share": "global"`, `"env": {"API_KEY": "marker-giver"}`)+`}`)
	equal(t, status, http.StatusBadRequest)
	contains(t, text, "cannot be only yours")
}

func TestAMemberSeesNoSecretOfACommandLine(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers(
		"echoes", `{"command": "sh", "args": ["-c", "echo \"$@\" >&2", "sh", "--token", "marker-1", "{\"apiKey\": \"marker-2\"}"]}`,
		"traces", `{"command": "sh", "args": ["-xc", "cd / && TOKEN=marker-3 false"]}`,
		"unsplit", `{"command": "TOKEN=marker-4"}`,
	))
	addEntry(d.Client, fake.Script{}.Entry(`"env": {"KEY": "${MCP_S_KEY}"}`), false)
	alice := teammate(d, "alice")
	alice.API("POST /auth/mcp/s/connect", `{"fields": {"key": "alices-key"}}`, nil)
	d.API("PATCH /servers/s/entry", `{"command": "serve --token marker-5"}`, nil)
	contains(t, alice.Await("echoes", catalog.Failed).Health.Summary, "--token [redacted]")
	contains(t, alice.Await("traces", catalog.Failed).Health.Summary, "TOKEN=[redacted]")

	for _, c := range []daemontest.Client{alice, d.As("audrey", store.RoleAuditor, store.Scope{}), d.As("admin", "", store.Scope{Agent: true})} {
		seen, _ := c.Modern("/mcp").Call("list_servers", "{}")
		for _, route := range []string{
			"/servers", "/integrations/status", "/auth/mcp/s/status", "/activity", "/servers/echoes/logs", "/servers/traces/logs",
			"/servers/echoes/entry", "/servers/traces/entry", "/servers/unsplit/entry", "/servers/s/entry",
		} {
			_, text := c.Do(http.MethodGet, api.Prefix+route, "")
			seen += route + text
		}
		contains(t, seen, `"--token","[redacted]"`)
		if i := strings.Index(seen, "marker"); i >= 0 {
			t.Errorf("a secret shows in %s", seen[max(0, i-200):i+10])
		}
	}
	alice.API("POST /auth/mcp/s/confirm", fmt.Sprintf(`{"confirm": %q}`, integration(alice, "s").Confirm), nil)
}
