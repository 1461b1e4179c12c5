package cli

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func TestMain(m *testing.M) {
	fake.Main()
	workspacetest.Agent()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// startDaemonFor runs a daemon that the commands of this test find.
func startDaemonFor(t *testing.T, configuration string) *daemontest.Daemon {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("PATCHBAY_URL", "")
	t.Setenv("PATCHBAY_TOKEN", "")
	d := daemontest.Start(t, configuration)
	t.Setenv("PATCHBAY_HOME", string(d.Options.Home))
	return d
}

// expect runs a command, checks its exit status and that its output, with each
// run of white space as one space, has each part, and returns its stdout.
func expect(t *testing.T, status int, args []string, parts ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	got := Run(t.Context(), args, strings.NewReader(""), &stdout, &stderr)
	output := strings.Join(strings.Fields(stdout.String()+stderr.String()), " ")
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("%q: the output lacks %q:\n%s", args, part, output)
		}
	}
	if got != status {
		t.Errorf("%q: exit status %d, want %d:\n%s", args, got, status, output)
	}
	return stdout.String()
}

var words = strings.Fields

func TestAnAfternoonWithTheCommands(t *testing.T) {
	d := startDaemonFor(t, `{"mcpServers": {"broken": {"command": "no-such-program", "lazzy": true}}}`)
	expect(t, 0, append(words("servers add s --env A=b --"), fake.Script{Tools: fake.Tools("do", "b")}.Command()...), "s: Connected, 2 tools")
	expect(t, 0, words("status"), d.Base, "s ready 2 Connected", "broken failed 0")
	expect(t, 1, words("doctor"), `did you mean "lazy"?`, `broken: Cannot run "no-such-program"`, "Install the program")
	expect(t, 0, words("tools list s"), "s__do A tool for tests.")
	expect(t, 0, words("tools describe s__do"), `"type": "object"`)
	expect(t, 0, words("tools call s__do n=9007199254740993 word=hi"), `"arguments":{"n":9007199254740993,"word":"hi"}`, `"A":"b"`)
	expect(t, 0, []string{"tools", "call", "s__do", `{"text":"a\u001b[2Jb","stderr":"noted\n"}`}, "a\uFFFD[2Jb")
	expect(t, 1, words("tools call s__do exit=true"), "may have run")
	expect(t, 1, words("tools call s__od"), `did you mean "s__do"`)
	expect(t, 0, words("servers logs s"), "noted")
	expect(t, 0, words("activity --outcome error --tool do"), "admin s do error")
	expect(t, 0, words("servers disable s"), "Disabled")
	expect(t, 0, words("servers list --json"), `"state": "disabled", "tool_count": 0`)
	expect(t, 0, words("servers enable s"), "2 tools")
	expect(t, 1, words("servers remove broken"), "config.json")
	expect(t, 0, words("servers remove s"))

	t.Setenv("PATCHBAY_TOKEN", expect(t, 0, words("tokens create --agent --expires 1d")))
	expect(t, 0, words("servers list"), "broken")
	expect(t, 1, words("servers disable broken"), "an agent's token cannot")
	d.Shutdown()
	expect(t, 1, words("status"), "not running")
	expect(t, 0, words("stop"), "not running")
}

func TestWrongUsageExitsWith2(t *testing.T) {
	startDaemonFor(t, "{}")
	for _, args := range []string{"nope", "servers nope", "status extra", "servers add", "servers add x", "serve --nope",
		"mcp --mode x", "tools call x {"} {
		expect(t, 2, words(args), "--help")
	}
}

// converse runs a command until the test ends. It returns a function to write
// a line to it, and one that reads its output up to a line with some text.
func converse(t *testing.T, args ...string) (say func(string), await func(string) string) {
	stdin, input := io.Pipe()
	output, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		defer stdout.Close()
		Run(ctx, args, stdin, stdout, stdout)
	})
	t.Cleanup(func() { cancel(); input.Close(); wg.Wait(); output.Close() })
	lines := bufio.NewScanner(output)
	return func(line string) { fmt.Fprintln(input, line) }, func(text string) string {
		t.Helper()
		_ = output.SetReadDeadline(time.Now().Add(daemontest.Patience))
		for lines.Scan() {
			if strings.Contains(lines.Text(), text) {
				return lines.Text()
			}
		}
		t.Fatalf("no line has %q", text)
		return ""
	}
}

func TestActivityFollows(t *testing.T) {
	d := startDaemonFor(t, "{}")
	_, await := converse(t, "activity", "--follow")
	await("OUTCOME")
	d.Modern("/mcp").Call("list_servers", "{}")
	await("list_servers")
}

func TestMCPLimitsToolsAndRidesOutARestart(t *testing.T) {
	d := startDaemonFor(t, daemontest.Servers("s", fake.Script{Tools: fake.Tools("do", "other"), Resources: []string{"x://a"}}.Entry()))
	say, await := converse(t, "mcp", "--allowed-tools", "s__do, typo", "--instructions", "Be kind.")
	request := func(id int, method, params, want string) {
		t.Helper()
		say(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, id, method, params))
		if answer := await(fmt.Sprintf(`"id":%d`, id)); !strings.Contains(answer, want) {
			t.Errorf("%s: %s lacks %s", method, answer, want)
		}
	}
	await("no tool matches typo")
	request(1, wire.Initialize, `{"protocolVersion":"2025-06-18"}`, "Be kind.")
	request(2, wire.ListTools, `{}`, `"tools":[{"name":"s__do","description":"A tool for tests.","inputSchema":{"type":"object"}}]`)
	request(3, wire.CallTool, `{"name":"s__other"}`, "not allowed")
	request(4, wire.Subscribe, `{"uri":"x://a"}`, `"result"`)
	say("not JSON")
	await("-32700")

	d.Restart()
	await(wire.NotifyToolsChanged)
	request(5, wire.CallTool, `{"name":"s__other"}`, "not allowed")
	m := d.Modern("/mcp/all")
	daemontest.Eventually(t, "it has subscribed again", func() bool { return m.Report("s__do", fake.Do{}).Requests[wire.Subscribe] == 1 })
}

func TestAParkedCallEndsWithItsWindow(t *testing.T) {
	d := startDaemonFor(t, daemontest.Servers("s", fake.Script{}.Entry()))
	t.Run("the window", func(t *testing.T) {
		say, await := converse(t, "mcp")
		say(fmt.Sprintf(`{"id":1,"method":"tools/call","params":{"name":"s__do","arguments":{"ask":%q},"_meta":{%q:%q,%q:{"elicitation":{}}}}}`,
			wire.Elicit, wire.MetaVersion, wire.Modern, wire.MetaCapabilities))
		await(wire.ResultInputRequired)
	})
	m := d.Modern("/mcp/all")
	daemontest.Eventually(t, "the server hears of it", func() bool { return m.Report("s__do", fake.Do{}).Requests[wire.NotifyCancelled] == 1 })
}

func TestQuestionsKeepApartAcrossARestart(t *testing.T) {
	d := startDaemonFor(t, daemontest.Servers("s", fake.Script{}.Entry()))
	say, await := converse(t, "mcp")
	say(`{"id":"hello","method":"initialize","params":{"capabilities":{"elicitation":{}}}}`)
	ask := func() string {
		say(fmt.Sprintf(`{"id":"call","method":"tools/call","params":{"name":"s__do","arguments":{"ask":%q}}}`, wire.Elicit))
		return string(wire.Get(wire.Raw(await(wire.Elicit)), "id"))
	}
	first := ask()
	say(`{"method":"notifications/cancelled","params":{"requestId":"call"}}`)
	await(wire.NotifyCancelled)
	d.Restart()
	await(wire.NotifyToolsChanged)
	if second := ask(); second == first {
		t.Errorf("an answer to the first question would be taken for one to the second: both have the id %s", first)
	}
	say(`{"method":"notifications/cancelled","params":{"requestId":"call"}}`)
}
