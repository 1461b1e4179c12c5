package daemon_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func kill(t testing.TB, pid int) {
	t.Helper()
	if p, err := os.FindProcess(pid); err != nil || p.Kill() != nil {
		t.Fatalf("cannot kill %d", pid)
	}
}

func TestServersThatStartOddlyAreServed(t *testing.T) {
	t.Parallel()
	scripts := map[string]fake.Script{
		"banner":  {Banner: "starting\n[info] ready\n{\"level\":30}\n\xff\n\uFEFFno line feed "},
		"ignores": {OnUnknown: "ignore"},
		"exits":   {OnUnknown: "exit"},
		"old":     {Version: "2024-11-05"},
	}
	var entries []string
	for name, script := range scripts {
		entries = append(entries, name, script.Entry())
	}
	d := daemontest.Start(t, daemontest.Servers(entries...))
	m := d.Legacy("/mcp/all")
	for name := range scripts {
		text, _ := m.Call(name+"__do", fake.Do{Text: "hello"})
		equal(t, text, "hello")
	}
	var log api.ServerLog
	d.API("GET /servers/banner/logs", "", &log)
	equal(t, log.Lines[0].Text, "starting")
}

func TestBrokenAndSlowServersHurtNobodyElse(t *testing.T) {
	t.Parallel()
	gate := filepath.Join(t.TempDir(), "gate")
	good := fake.Script{}.Entry()
	d := daemontest.Start(t, daemontest.Servers("good", good))
	m := d.Legacy("/mcp/all")
	d.WriteConfig(daemontest.Servers("good", good,
		"slow", fake.Script{Modern: true, WaitFor: gate}.Entry(),
		"missing", `{"command": "no-such-program"}`,
		"unset", `{"command": "sh", "env": {"KEY": "${PATCHBAY_TEST_UNSET}"}}`,
		"dies", `{"command": "sh", "args": ["-c", "echo Usage: give me a path >&2; exit 7"]}`))
	contains(t, d.Await("missing", catalog.Failed).Health.Action, "Install the program")
	contains(t, d.Await("unset", catalog.Failed).Health.Summary, "PATCHBAY_TEST_UNSET is not set")
	contains(t, d.Await("dies", catalog.Failed).Health.Summary, "exit status 7", "Usage: give me a path")
	fails(t, m, "dies__do", "{}", "did not run", "Usage: give me a path")
	equal(t, d.Server("slow").State, catalog.Connecting)
	equal(t, m.Tools("good"), []string{"good__do"})
	m.Report("good__do", fake.Do{})

	touch(t, gate)
	m.Report("slow__do", fake.Do{})
	m.AwaitHeard(wire.NotifyToolsChanged, 1)
}

func TestOutputOfAnySizeIsReadAndTheLogStaysBounded(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	noise := strings.Repeat("x", 256<<10) + strings.Repeat("line\n", 5000) + "last\n"
	text, _ := d.Legacy("/mcp/all").Call("s__do", fake.Do{Stderr: noise, Bytes: 3 << 20})
	equal(t, len(text), 3<<20)
	var log api.ServerLog
	daemontest.Eventually(t, "the log has the last line", func() bool {
		d.API("GET /servers/s/logs?limit=9999", "", &log)
		return len(log.Lines) > 0 && log.Lines[len(log.Lines)-1].Text == "last"
	})
	equal(t, len(log.Lines), 1000)
}

func TestAKilledServerComesBackAndItsCallIsNotRepeated(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	m, marks := d.Legacy("/mcp/all"), filepath.Join(t.TempDir(), "marks")
	fails(t, m, "s__do", fake.Do{Mark: marks, Exit: true}, "may have run", "exit status 3")
	equal(t, m.Tools("s__"), []string{"s__do"})
	for range 3 {
		pid := m.Report("s__do", fake.Do{}).PID
		kill(t, pid)
		daemontest.Eventually(t, "another process answers", func() bool {
			text, failed := m.Call("s__do", fake.Do{})
			return !failed && string(wire.Get(wire.Raw(text), "pid")) != string(wire.Int(int64(pid)))
		})
	}
	equal(t, len(lines(marks)), 1)
}

func TestAChildGetsItsOwnEnvironmentAndTheFilesDirectory(t *testing.T) {
	t.Setenv("PATCHBAY_TEST_GIVEN", "given")
	t.Setenv("PATCHBAY_TEST_KEPT", "kept")
	project, _ := filepath.EvalSymlinks(t.TempDir())
	file := filepath.Join(project, ".mcp.json")
	if err := os.WriteFile(file, []byte(daemontest.Servers("s", fake.Script{}.Entry(`"env": {"A": "${PATCHBAY_TEST_GIVEN}", "N": 1}`))),
		0o600); err != nil {
		t.Fatal(err)
	}
	d := daemontest.Start(t, "{}", func(o *daemon.Options) { o.Config = file })
	report := d.Modern("/mcp/all").Report("s__do", fake.Do{})
	equal(t, report.Cwd, project)
	equal(t, []string{
		report.Env["A"],
		report.Env["N"],
		report.Env["PATH"],
		report.Env["PATCHBAY_TEST_KEPT"],
	}, []string{"given", "1", os.Getenv("PATH"), ""})
}

func TestReloadIsAllOrNothingAndSparesUnchangedServers(t *testing.T) {
	t.Parallel()
	same := fake.Script{}.Entry()
	d := daemontest.Start(t, daemontest.Servers("same", same, "changed", same, "gone", same))
	m := d.Legacy("/mcp/all")
	pid := m.Report("same__do", fake.Do{}).PID

	d.WriteConfig("{\n\"mcpServers\": {\"same\": {\"args\": 1}}}")
	var status api.DaemonStatus
	daemontest.Eventually(t, "the mistake is reported", func() bool {
		d.API("GET /status", "", &status)
		return status.ConfigError != ""
	})
	contains(t, status.ConfigError, "config.json:2", "must be a list")
	m.Report("gone__do", fake.Do{})

	d.WriteConfig(daemontest.Servers("same", same, "changed", fake.Script{Name: "new"}.Entry(), "off", fake.Script{}.Entry(`"disabled": true`)))
	d.Await("off", catalog.Disabled)
	equal(t, m.Report("changed__do", fake.Do{}).Name, "new")
	equal(t, m.Report("same__do", fake.Do{}).PID, pid)
	fails(t, m, "gone__do", "{}", "unknown tool")
	fails(t, m, "off__do", "{}", "disabled")
}

func TestAddedAndDisabledServersOutlastARestart(t *testing.T) {
	t.Parallel()
	entry := fake.Script{}.Entry()
	d := daemontest.Start(t, daemontest.Servers("filed", entry))
	d.API("POST /servers", `{"name": "My Own", "entry": `+entry+`}`, nil)
	d.API("POST /servers/filed/disable", "", nil)
	for _, refused := range [][3]string{{"POST", "/servers", `{"name": "filed", "entry": ` + entry + `}`}, {"DELETE", "/servers/filed"}} {
		status, body := d.Do(refused[0], api.Prefix+refused[1], refused[2])
		equal(t, status, http.StatusConflict)
		contains(t, body, "config.json")
	}
	d.Restart()
	equal(t, d.Await("my-own", catalog.Ready).ToolCount, 1)
	equal(t, d.Server("filed").State, catalog.Disabled)
	d.API("DELETE /servers/my-own", "", nil)
	equal(t, d.Modern("/mcp/all").Tools("my-own"), []string{})
}

func TestTheDaemonIsNeverItsOwnServer(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	self := `{"url": "` + strings.Replace(d.Base, "127.0.0.1", "localhost", 1) + `/mcp"}`
	d.WriteConfig(daemontest.Servers("gateway", self, "s", fake.Script{}.Entry()))
	d.Await("s", catalog.Ready)
	equal(t, d.Server("gateway").Name, "")
	_, body := d.Do("POST", api.Prefix+"/servers", `{"name": "again", "entry": `+self+`}`)
	contains(t, body, "cannot be one of its own servers")
}

func TestWhatASharedServerPrintedIsOnlyInItsLog(t *testing.T) {
	t.Parallel()
	gate := filepath.Join(t.TempDir(), "gate")
	touch(t, gate)
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{WaitFor: gate}.Entry()))
	if err := os.Remove(gate); err != nil { // It stays down.
		t.Fatal(err)
	}
	fails(t, d.Legacy("/mcp/all"), "s__do", fake.Do{Stderr: "ann's query\n", Exit: true})
	equal(t, d.Await("s", catalog.Reconnecting).Health.Summary, "Reconnecting: the process exited (exit status 3)")
	_, log := d.Do("GET", api.Prefix+"/servers/s/logs", "")
	contains(t, log, "ann's query")
}

func TestLogsOnStdoutAreNotTakenForMessages(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	m := d.Legacy("/mcp/all")
	for _, noise := range []string{
		`{"level":"info","id":$ID,"msg":"started"}`,
		`{"level":"warn","id":$ID,"error":"cache miss"}`,
		`{"level":30,"method":"GET","url":"/x"}`,
		`Received: {"jsonrpc":"2.0","id":$ID,"method":"tools/call"}`,
		`{"id":$ID,"method":"ping"}` + "\n" + `Received: {"jsonrpc":"2.0","id":$ID,"result":{}}` + "\n" + `{"id":"other","method":"ping"}`,
	} {
		text, _ := m.Call("s__do",
			fake.Do{Line: noise + "\n" + `working... {"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":"done"}]}}`})
		equal(t, text, "done")
	}
	equal(t, len(m.Heard("GET"))+len(m.Heard(wire.CallTool)), 0)
	_, log := d.Do("GET", api.Prefix+"/servers/s/logs", "")
	contains(t, log, "cache miss")
}
