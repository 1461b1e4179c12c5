//go:build linux

package daemon_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace"
)

// snoopingEntry is a server that first runs a script, and has its output in the variable FOUND.
func snoopingEntry(script string, members ...string) string {
	args := append([]string{"-c", "FOUND=$(" + script + `) exec "$0" "$@"`}, fake.Script{}.Command()...)
	return fmt.Sprintf(`{%s}`, strings.Join(append(members, `"command": "sh"`, `"args": `+string(wire.Marshal(args))), ", "))
}

// whichAreReadable is a script that prints the base name of each path that it can read something from.
func whichAreReadable(paths ...string) string {
	return fmt.Sprintf(`for f in %s; do grep -qs . $f && basename $f; done | xargs`, strings.Join(paths, " "))
}

func foundBy(d *daemontest.Daemon, server string) string {
	d.Await(server, catalog.Ready)
	return d.Modern("/mcp/all").Report(server+"__do", fake.Do{}).Env["FOUND"]
}

func TestSandboxedServerReachesOnlyItsGrant(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	dir, out := t.TempDir(), t.TempDir()
	shared, private, theirs := filepath.Join(dir, "shared"), filepath.Join(t.TempDir(), "private"), filepath.Join(dir, "theirs.env")
	for _, path := range []string{shared, private, theirs} {
		replaceFile(t, path, "KEY=value")
	}
	d := daemontest.Start(t, "{}")
	snoop := whichAreReadable(shared, private, theirs, d.Options.Home.Path("master.key"))
	d.WriteConfig(daemontest.Servers(
		"plain", snoopingEntry(snoop, fmt.Sprintf(`"envFile": %q`, theirs)),
		"off", snoopingEntry(snoop, `"sandbox": false`),
		"bare", snoopingEntry(snoop+`; cat ~/kept; echo kept >~/kept`, `"sandbox": true`),
		"granted", snoopingEntry(snoop, fmt.Sprintf(`"sandbox": {"read": [%q, %q], "write": [%q]}`, dir, d.Options.Home, out)),
		"lost", fake.Script{}.Entry(`"sandbox": true`, fmt.Sprintf(`"cwd": %q`, dir)),
		"typo", fake.Script{}.Entry(`"sandbox": {"write": ["/no/such/folder"]}`),
	))
	equal(t, foundBy(d, "plain"), "shared private theirs.env master.key")
	equal(t, foundBy(d, "off"), "shared private theirs.env master.key")
	equal(t, foundBy(d, "bare"), "")
	equal(t, foundBy(d, "granted"), "shared")
	d.Modern("/mcp/all").Report("granted__do", fake.Do{Mark: filepath.Join(out, "mark"), MarkAs: "written"})
	equal(t, lines(filepath.Join(out, "mark")), []string{"written"})
	for server, want := range map[string]string{"lost": `add that to "sandbox.read"`, "typo": "cannot be given /no/such/folder to write"} {
		daemontest.Eventually(t, server+" says why it fails", func() bool { return strings.Contains(d.Server(server).Health.Summary, want) })
	}

	d.Restart()
	equal(t, strings.TrimSpace(foundBy(d, "bare")), "kept")
}

func TestProposedServerIsSandboxedUnlessTheAdminSaysOtherwise(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	d := daemontest.Start(t, "{}")
	out := t.TempDir()
	member := d.As("ann", store.RoleMember, store.Scope{})
	snoop := whichAreReadable(d.Options.Home.Path("master.key"))
	for name, members := range map[string][]string{"kept": nil, "refusing": {`"sandbox": false`}, "freed": nil} {
		member.API("POST /servers", fmt.Sprintf(`{"name": %q, "entry": %s}`, name, snoopingEntry(snoop, members...)), nil)
		contains(t, diffOf(d, name).Sandbox, "It is sandboxed", "the whole network")
	}
	d.API("POST /servers/kept/approve", "", nil)
	d.API("POST /servers/refusing/approve", "", nil)
	d.API("POST /servers/freed/approve", `{"digest": "`+diffOf(d, "freed").Digest+`", "no_sandbox": true}`, nil)
	equal(t, []string{foundBy(d, "kept"), foundBy(d, "refusing"), foundBy(d, "freed")}, []string{"", "", "master.key"})
	equal(t, statusOf(d.Client, "POST /servers/kept/approve", `{"no_sandbox": true}`), http.StatusConflict)

	// An inspection writes nothing, since nobody has approved the grant yet.
	writer := snoopingEntry("echo x >"+out+"/file", fmt.Sprintf(`"sandbox": {"write": [%q], "egress": []}`, out))
	d.Modern("/mcp/all").Call("add_server", `{"name": "writer", `+writer[1:])
	var inspected servers.Review
	d.API("POST /servers/writer/inspect", "", &inspected)
	contains(t, inspected.Sandbox+inspected.Items[0].Name, out, "no network", "do")
	equal(t, len(lines(out+"/file")), 0)
	d.API("POST /servers/writer/approve", "", nil)
	d.Await("writer", catalog.Ready)
	equal(t, lines(out+"/file"), []string{"x"})

	for _, name := range []string{"kept", "refusing", "writer"} {
		d.API("DELETE /servers/"+name, "", nil)
	}
	daemontest.Eventually(t, "the servers' homes are deleted", func() bool {
		left, err := os.ReadDir(d.Options.Home.Path("servers"))
		return err == nil && len(left) == 0
	})
}

func TestWideningASandboxNeedsApproval(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	file := filepath.Join(t.TempDir(), ".mcp.json")
	replaceFile(t, file, daemontest.Servers("s", fake.Script{}.Entry()))
	d := daemontest.Start(t, "{}", func(o *daemon.Options) { o.Config = file })
	for i, step := range []struct {
		members string
		widens  bool
	}{
		{members: `"sandbox": {"write": ["/usr/share"]}`},
		{members: `"sandbox": {"read": ["/usr/share"], "egress": ["a.test", "b.test"]}`},
		{members: `"sandbox": {"egress": ["a.test"]}`},
		{members: `"sandbox": {"egress": ["a.test", "b.test"]}`, widens: true},
		{members: `"sandbox": true`, widens: true},
		{members: `"sandbox": true, "share": "project"`, widens: true},
		// The entry once ran like this, and that approval must not count any more.
		{members: `"lazy": false`, widens: true},
	} {
		// A new entry in each version of the file shows when that version is in force.
		marker := fmt.Sprintf("step%d", i)
		replaceFile(t, file, daemontest.Servers("s", fake.Script{}.Entry(step.members), marker, fake.Script{}.Entry()))
		d.Await(marker, catalog.Quarantined)
		if review := diffOf(d, "s"); review.Quarantined != step.widens {
			t.Errorf("with %s, quarantined = %v", step.members, review.Quarantined)
		}
		d.API("POST /servers/s/approve", "", nil)
		equal(t, diffOf(d, "s").Quarantined, false)
	}
}

func TestEgressRefusalsAreLogged(t *testing.T) {
	needSandbox(t)
	listed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "0000") }))
	defer listed.Close()
	// git is the one HTTP client that the tests can count on.
	fetch := fmt.Sprintf(`git ls-remote %s/r 2>&1 | grep -ci connect; git ls-remote https://unlisted.test/r 2>&1 | grep -c 403`, listed.URL)
	egress := fmt.Sprintf(`"egress": [%q]`, listed.Listener.Addr())
	d := startWithWorkspaces(t, fmt.Sprintf(`{"templates": {"closed": {%s}}, "mcpServers": {"s": %s}}`,
		egress, snoopingEntry(fetch, `"sandbox": {`+egress+`}`)))
	const refusal = `egress to \"unlisted.test:443\" was refused: to allow it, add it to `

	equal(t, foundBy(d, "s"), "0\n1")
	daemontest.Eventually(t, "the server's log has the refusal", func() bool {
		_, log := d.Do(http.MethodGet, "/api/v1/servers/s/logs", "")
		return strings.Contains(log, refusal+`\"sandbox.egress\" in the entry of s`)
	})

	var w workspace.Workspace
	d.API("POST /workspaces", `{"name": "w", "template": "closed"}`, &w)
	equal(t, w.Sandbox.Layer, string(sandbox.Detect().Layer))
	var result workspace.Result
	d.API("POST /workspaces/w/exec", fmt.Sprintf(`{"command": %q}`, fetch), &result)
	equal(t, result.Output, "0\n1\n")
	_, log := d.Do(http.MethodGet, "/api/v1/workspaces/w/logs", "")
	contains(t, log, refusal+`\"egress\" in the workspace's template`)
}
