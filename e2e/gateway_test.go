//go:build e2e

package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// typescript connects the official TypeScript client through `patchbay mcp`.
// The function that it returns calls a tool, or with no name lists them.
func (s *site) typescript(era string) func(tool, arguments string) string {
	script, _ := filepath.Abs("peers/client.js")
	cmd := exec.Command(need(s.T, "node"), script, era, patchbay(s.T), "mcp")
	cmd.Dir, cmd.Env, cmd.Stderr = s.project, s.env, s.T.Output()
	steps, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		s.T.Fatal(err)
	}
	s.T.Cleanup(func() {
		steps.Close()
		if cmd.Wait() != nil {
			s.T.Error("the TypeScript client failed")
		}
	})
	outcomes := bufio.NewReader(output)
	return func(tool, arguments string) string {
		fmt.Fprintf(steps, "{\"name\":%q,\"arguments\":%s}\n", tool, arguments)
		outcome, _ := outcomes.ReadString('\n')
		return outcome
	}
}

// pids returns the processes whose command line has a text.
func pids(text string) (found []int) {
	table, _ := exec.Command("ps", "-axww", "-o", "pid=,args=").Output()
	for line := range strings.Lines(string(table)) {
		if pid, _ := strconv.Atoi(strings.Fields(line)[0]); strings.Contains(line, text) {
			found = append(found, pid)
		}
	}
	return found
}

func TestRealServersAndClientsCarryOn(t *testing.T) {
	t.Parallel()
	files := t.TempDir()
	s := newSite(t, daemontest.Servers(
		"everything", commandEntry(peer(t, "mcp-server-everything")),
		"files", commandEntry(peer(t, "mcp-server-filesystem"), files),
		"memory", fmt.Sprintf(`{"command": %q, "env": {"MEMORY_FILE_PATH": %q}}`, peer(t, "mcp-server-memory"), filepath.Join(files, "memory")),
		"broken", commandEntry("no-such-program"),
	)).serve()
	for _, name := range []string{"everything", "files", "memory"} {
		s.Await(name, catalog.Ready)
	}
	s.Await("broken", catalog.Failed)

	goSDK := connect(t, s.overHTTP("/mcp"), wire.Modern, nil)
	clients := []func(tool, arguments string) string{goSDK.call, s.typescript("legacy"), s.typescript("modern")}
	for _, listed := range []string{strings.Join(goSDK.tools(), " "), clients[1]("", "{}"), clients[2]("", "{}")} {
		contains(t, listed, "everything__echo", "files__write_file", "memory__read_graph")
	}
	work := func() {
		t.Helper()
		for _, call := range clients {
			contains(t, call("everything__get-sum", `{"a":2,"b":3}`), "is 5")
			contains(t, call("files__list_allowed_directories", `{}`), filepath.Base(files))
			contains(t, call("memory__read_graph", `{}`), "entities")
		}
	}
	work()

	before := pids(files)
	if len(before) != 1 {
		t.Fatalf("three clients use %d filesystem servers", len(before))
	}
	if err := syscall.Kill(before[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	daemontest.Eventually(t, "the child is gone", func() bool { return !slices.Contains(pids(files), before[0]) })
	work()

	// With the daemon gone, the next request through `patchbay mcp` starts one.
	s.signal(syscall.SIGTERM)
	daemontest.Eventually(t, "the clients are served again", func() bool { return strings.Contains(clients[1]("memory__read_graph", "{}"), "entities") })
	work()
	if calls := strings.Count(s.run("activity", "--server", "everything"), "get-sum"); calls != 9 {
		t.Errorf("the activity log has %d of 9 calls", calls)
	}
}

func TestAKilledDaemonLeavesNoOrphans(t *testing.T) {
	t.Parallel()
	mark := t.TempDir()
	// The wrapper leaves a grandchild that ignores both stdin and SIGTERM.
	wrapper := `(trap '' TERM; while :; do sleep 1; done) </dev/null >/dev/null 2>&1 & "$@"`
	s := newSite(t, daemontest.Servers("s", commandEntry(slices.Concat([]string{"sh", "-c", wrapper, mark}, fake.Script{}.Command())...))).serve()
	first := pids(mark)
	if len(first) < 2 {
		t.Fatalf("the wrapper and its child are %v", first)
	}
	s.run("servers", "restart", "s")
	if slices.ContainsFunc(pids(mark), func(pid int) bool { return slices.Contains(first, pid) }) {
		t.Error("a restart left a descendant behind")
	}
	s.signal(syscall.SIGKILL)
	daemontest.Eventually(t, "no descendant is left", func() bool { return len(pids(mark)) == 0 })
}

func TestEditorsThatStartTogetherShareOneDaemon(t *testing.T) {
	t.Parallel()
	starts := filepath.Join(t.TempDir(), "starts")
	s := newSite(t, daemontest.Servers("s", fake.Script{StartsFile: starts}.Entry())).serve()
	s.run("stop")
	var editors []func(string, string) string
	for range 3 {
		editors = append(editors, s.typescript("legacy"))
	}
	for _, call := range editors {
		contains(t, call("s__do", `{"text":"hello"}`), "hello")
	}
	if data, _ := os.ReadFile(starts); len(strings.Fields(string(data))) != 2 {
		t.Errorf("want one process before the stop and one after; started:\n%s", data)
	}
	// One that lost the race and still waited for the home would outlive a stop.
	daemons := 0
	processes, _ := filepath.Glob("/proc/*/cmdline")
	for _, path := range processes {
		if argv, _ := os.ReadFile(path); strings.Contains(string(argv), "--config="+s.project) {
			daemons++
		}
	}
	if daemons > 1 {
		t.Errorf("%d daemons are running", daemons)
	}
}
