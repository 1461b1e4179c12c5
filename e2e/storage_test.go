//go:build e2e && linux

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestADaemonKilledDuringWritesKeepsWhatItAcknowledged(t *testing.T) {
	t.Parallel()
	s := newSite(t, daemontest.Servers("s", fake.Script{}.Entry()))
	var acknowledged sync.Map
	for round := range 5 {
		s.serve()
		var written atomic.Int64
		var wg sync.WaitGroup
		for writer := range 4 {
			wg.Go(func() {
				for i := range 5000 {
					name := fmt.Sprint("u", round, "-", writer, "-", i)
					for path, body := range map[string]string{"/tools/s__do/call": "{}", "/users": `{"name": "` + name + `"}`} {
						resp, err := s.Open(t.Context(), http.MethodPost, api.Prefix+path, body)
						if err != nil {
							return
						}
						resp.Body.Close()
						if resp.StatusCode == http.StatusCreated {
							acknowledged.Store(name, true)
							written.Add(1)
						}
					}
				}
			})
		}
		daemontest.Eventually(t, "writes are under way", func() bool { return written.Load() > 50 })
		s.signal(syscall.SIGKILL)
		wg.Wait()
	}
	users := s.serve().run("users", "list", "--json")
	for name := range acknowledged.Range {
		contains(t, users, fmt.Sprintf("%q", name))
	}
	contains(t, s.run("activity"), "ok")
}

func TestAFullDiskLosesNoCallAndHealsItself(t *testing.T) {
	t.Parallel()
	s := newSite(t, daemontest.Servers("s", fake.Script{}.Entry()))
	if err := os.Mkdir(string(s.home), 0o700); err != nil {
		t.Fatal(err)
	}
	// The home is a small file system that only the daemon's namespace has.
	address := strings.TrimPrefix(s.Base, "http://")
	s.daemon = exec.Command(need(t, "unshare"), "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"`,
		string(s.home), patchbay(t), "serve", "--config", ".mcp.json", "--listen", address)
	s.daemon.Dir, s.daemon.Env = s.project, s.env
	if err := s.daemon.Start(); err != nil {
		t.Fatal(err)
	}
	awaitListener(t, address)
	home := daemon.Home(filepath.Join(fmt.Sprintf("/proc/%d/root", s.daemon.Process.Pid), string(s.home)))
	s.SignIn(home)
	if os.WriteFile(home.Path("filler"), bytes.Repeat([]byte{1}, 16<<20), 0o600) == nil {
		t.Fatal("the disk did not fill")
	}

	m := s.Modern("/mcp/all")
	for range 300 {
		m.Report("s__do", fake.Do{})
	}
	status, body := s.Do(http.MethodPost, api.Prefix+"/users", `{"name": "ann"}`)
	if status != http.StatusServiceUnavailable || !strings.Contains(body, "disk is full") {
		t.Errorf("a write gave %d %s", status, body)
	}

	if err := os.Remove(home.Path("filler")); err != nil {
		t.Fatal(err)
	}
	s.API("POST /users", `{"name": "ann"}`, nil)
	var log api.CallList
	s.API("GET /activity?limit=1000&server=s", "", &log)
	if len(log.Calls) != 300 || log.Calls[0].Method != wire.CallTool {
		t.Errorf("the activity log has %d of 300 calls", len(log.Calls))
	}
}
