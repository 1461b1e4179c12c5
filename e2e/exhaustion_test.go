//go:build e2e && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

const mib = 1 << 20

// memoryMiB returns a field of the daemon's /proc/PID/status, such as VmHWM.
func (s *site) memoryMiB(field string) int {
	s.T.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.daemon.Process.Pid))
	match := regexp.MustCompile(field + `:\s+(\d+) kB`).FindSubmatch(status)
	if match == nil {
		s.T.Fatalf("the daemon has no %s: %v", field, err)
	}
	kib, _ := strconv.Atoi(string(match[1]))
	return kib >> 10
}

// underCap starts a daemon afresh, and fails if a load raises its peak memory by more than a cap.
func (s *site) underCap(what string, capMiB int, load func()) {
	s.T.Helper()
	s.serve()
	defer s.signal(syscall.SIGTERM)
	before := s.memoryMiB("VmRSS")
	load()
	growth := s.memoryMiB("VmHWM") - before
	s.T.Logf("%s: %d MiB", what, growth)
	if growth > capMiB {
		s.T.Errorf("%s took %d MiB, and may take %d", what, growth, capMiB)
	}
}

// drain posts a body, and returns the length of the answer.
func (s *site) drain(path, body string) int64 {
	resp, err := s.Open(s.T.Context(), http.MethodPost, path, body)
	if err != nil {
		s.T.Error(err)
		return 0
	}
	defer resp.Body.Close()
	n, _ := io.Copy(io.Discard, resp.Body)
	return n
}

func atOnce(n int, f func()) {
	var wg sync.WaitGroup
	for range n {
		wg.Go(f)
	}
	wg.Wait()
}

func toolCall(tool, arguments string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + tool + `","arguments":` + arguments + `}}`
}

func TestNoInputExhaustsTheDaemonsMemory(t *testing.T) {
	var tools []json.RawMessage
	for i := range 3000 {
		tools = append(tools, fmt.Appendf(nil, `{"name":"t%d","description":%q,"inputSchema":{"type":"object"}}`, i, strings.Repeat("Words. ", 100)))
	}
	toolsFile := filepath.Join(t.TempDir(), "tools.json")
	if list, err := json.Marshal(tools); err != nil || os.WriteFile(toolsFile, list, 0o600) != nil {
		t.Fatal("cannot write the tools")
	}
	many := newSite(t, `{"rules": [{"tool": "*/t1", "when": "user.agent", "action": "deny"}], "profiles": {"p": {"servers": ["many"]}},`+
		daemontest.Servers("many", fake.Script{ToolsFile: toolsFile}.Entry(`"trust": "auto"`))[1:])
	many.underCap("a batch of 256 lists of 3,000 tools", 50, func() {
		many.Token = strings.TrimSpace(many.run("tokens", "create", "--profile", "p"))
		const list = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
		if n := many.drain("/mcp/all", "["+strings.Repeat(list+",", 255)+list+"]"); n < 256*2*mib {
			t.Errorf("the answer has only %d bytes", n)
		}
	})

	s := newSite(t, `{"limits": {"bufferedBytes": "32MiB"},`+
		daemontest.Servers("s", fake.Script{}.Entry(), "web", fake.Script{}.Serve(t).Entry())[1:])
	const size = 30
	zeros, members := "["+strings.Repeat("0,", size*mib/2)+"0]", strings.Repeat(`"a":0,`, size*mib/6)+`"a":0`
	for _, input := range []struct{ what, path, body string }{
		{what: "an array of zeros", path: "/mcp", body: zeros},
		{what: "an object of tiny members", path: "/mcp", body: "{" + members + "}"},
		{what: "a _meta of tiny members", path: "/mcp", body: `{"id":1,"method":"ping","params":{"_meta":{` + members + `}}}`},
		{what: "a built-in tool's arguments", path: "/mcp", body: toolCall("list_servers", "{"+members+"}")},
		{what: "a server's arguments", path: "/mcp", body: toolCall("s__do", `{"text":"ok","a":`+zeros+"}")},
		{what: "arguments through REST", path: "/api/v1/tools/s__do/call", body: `{"arguments":{"text":"ok","a":` + zeros + "}}"},
		{what: "a large answer", path: "/mcp", body: toolCall("s__do", fmt.Sprintf(`{"bytes":%d}`, size*mib))},
	} {
		s.underCap(input.what, 4*size, func() { s.drain(input.path, input.body) })
	}

	padding := strings.Repeat("x", 8*mib)
	s.underCap("40 sessions that began with 8 MiB", 120, func() {
		for range 20 {
			s.drain("/mcp", `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"c"},"padding":"`+padding+`"}}`)
			s.drain("/mcp", `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"`+padding+`"}}}`)
		}
	})
	s.underCap("40 requests of 8 MiB at once", 160, func() {
		request := toolCall("s__do", `{"text":"ok","a":"`+padding+`"}`)
		atOnce(40, func() { s.drain("/mcp", request) })
	})
	s.underCap("40 answers of 8 MiB at once", 160, func() {
		atOnce(40, func() {
			if n := s.drain("/mcp", toolCall("web__do", fmt.Sprintf(`{"bytes":%d}`, 8*mib))); n < 8*mib {
				t.Errorf("an answer has only %d bytes", n)
			}
		})
	})
	s.underCap("1,500 requests whose headers never end", 120, func() {
		for i := range 1500 {
			conn, err := net.Dial("tcp", strings.TrimPrefix(s.Base, "http://"))
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			length := []int{60 << 10, 60 << 10, 900 << 10}[i%3]
			_, _ = io.WriteString(conn, "GET /mcp HTTP/1.1\r\nPadding: "+padding[:length]) // The daemon may hang up first.
		}
		s.API("GET /status", "", nil)
	})
}

func TestCommandsSayThatADaemonIsFrozen(t *testing.T) {
	t.Parallel()
	s := newSite(t, "{}").serve()
	if err := s.daemon.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	defer s.signal(syscall.SIGKILL)
	var commands sync.WaitGroup
	for _, command := range []string{"status", "doctor", "stop", "mcp"} {
		commands.Go(func() {
			output, err := s.command(command).CombinedOutput()
			if err == nil {
				t.Errorf("%s succeeded", command)
			}
			contains(t, string(output), "may be frozen", fmt.Sprint("kill -KILL ", s.daemon.Process.Pid))
		})
	}
	commands.Wait()
}
