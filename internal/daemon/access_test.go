package daemon_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

func TestTokenOriginAndHostAreChecked(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	for _, c := range []struct {
		header []string
		want   int
	}{
		{nil, http.StatusOK},
		{[]string{"Origin", d.Base}, http.StatusOK},
		{[]string{"Authorization", ""}, http.StatusUnauthorized},
		{[]string{"Authorization", "Bearer wrong"}, http.StatusUnauthorized},
		{[]string{"Origin", "https://example.com"}, http.StatusForbidden},
		{[]string{"Origin", "null"}, http.StatusForbidden},
		{[]string{"Host", "example.com"}, http.StatusForbidden},
		{[]string{wire.HeaderSession, d.As("bob", store.RoleMember, store.Scope{}).Legacy("/mcp").Session}, http.StatusNotFound},
	} {
		if status, body := d.Do(http.MethodPost, "/mcp", ping, c.header...); status != c.want {
			t.Errorf("%q: %d %s", c.header, status, body)
		}
	}
	stored, _ := filepath.Glob(d.Options.Home.Path("patchbay.db*"))
	for _, path := range stored {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(d.Token)) {
			t.Errorf("%s has the token", path)
		}
	}
}

func TestNoAuthOpensOnlyTheUpstreamServersOnLoopback(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()), func(o *daemon.Options) { o.NoAuth = true })
	nobody := d.Client
	nobody.Token = ""
	equal(t, nobody.Legacy("/mcp/all").Tools(""), []string{"s__do"})
	fails(t, nobody.Modern("/mcp/all"), "list_servers", "{}", "not allowed")
	status, _ := nobody.Do(http.MethodGet, api.Prefix+"/servers", "")
	equal(t, status, http.StatusUnauthorized)

	_, err := daemon.Start(t.Context(), daemon.Options{Home: daemon.Home(t.TempDir()), Listen: "0.0.0.0:0", NoAuth: true})
	contains(t, fmt.Sprint(err), "--no-auth needs a loopback address")
	_, err = daemon.Start(t.Context(), d.Options)
	contains(t, fmt.Sprint(err), "already running")
}

func TestTheActivityLogHasEveryCallAfterAStop(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	m := d.Legacy("/mcp/all")
	var wg sync.WaitGroup
	for range 10 {
		wg.Go(func() {
			for range 50 {
				m.Call("s__do", fake.Do{Text: strings.Repeat("😀", 1000)})
			}
		})
	}
	wg.Wait()
	m.Call("s__do", `{"result":{"content":[],"isError":true}}`)

	// A call that is in flight when the shutdown begins is seen through.
	gate := filepath.Join(t.TempDir(), "gate")
	wg.Go(func() {
		text, _ := m.Call("s__do", fake.Do{Progress: 1, WaitFor: gate, Text: "drained"})
		equal(t, text, "drained")
	})
	m.AwaitHeard(wire.NotifyProgress, 1)
	d.Stop()
	touch(t, gate)
	d.Restart()
	wg.Wait()

	var log api.CallList
	d.API("GET /activity?limit=1000", "", &log)
	equal(t, len(log.Calls), 502)
	equal(t, log.Calls[1].Outcome, store.OutcomeError)
	c := log.Calls[2]
	equal(t, []string{c.User, c.Server, c.Tool, string(c.Outcome)}, []string{"admin", "s", "do", "ok"})
	for _, excerpt := range []string{c.Arguments, c.Result} {
		if len(excerpt) > 1024 || !strings.HasSuffix(excerpt, "😀") || !utf8.ValidString(excerpt) {
			t.Errorf("an excerpt of %d bytes ends in %q", len(excerpt), excerpt[len(excerpt)-8:])
		}
	}

	d.WriteConfig(`{"activity": {"maxSize": "20KB"}, ` + daemontest.Servers("s", fake.Script{}.Entry())[1:])
	daemontest.Eventually(t, "the log is pruned", func() bool {
		d.API("GET /activity?limit=1000", "", &log)
		return len(log.Calls) < 15
	})
	contains(t, log.Calls[0].Result, "drained")
}
