package daemon_test

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestEachLimitIsNamedAndLeavesTheConnectionUsable(t *testing.T) {
	t.Parallel()
	script := fake.Script{Tools: fake.Tools("do", "second", "third")}
	for name, entry := range map[string]string{"stdio": script.Entry(), "HTTP": script.Serve(t).Entry()} {
		t.Run(name, func(t *testing.T) {
			d := daemontest.Start(t,
				withLimits(daemontest.Servers("s", entry), `"messageSize": "64KiB", "jsonDepth": 20, "toolsPerServer": 2, "callsPerServer": 1`))
			m, deep := d.Legacy("/mcp/all"), strings.Repeat("[", 30)+strings.Repeat("]", 30)
			contains(t, d.Server("s").Health.Summary, "limits.toolsPerServer")
			fails(t, m, "s__do", fake.Do{Text: strings.Repeat("x", 200<<10)}, "limits.messageSize")
			fails(t, m, "s__do", fake.Do{Bytes: 200 << 10}, "limits.messageSize")
			fails(t, m, "s__do", `{"a":`+deep+`}`, "limits.jsonDepth")
			fails(t, m, "s__do", fake.Do{Line: `{"id":$ID,"result":{"a":` + deep + `}}`}, "limits.jsonDepth")
			fails(t, m, "s__do", fake.Do{Line: `{"id":$ID,"result":{"a":NaN}}`}, "not valid JSON")
			fails(t, m, "s__do", `{},"Name":"s__second"`, `"name" appears twice`)

			gate := filepath.Join(t.TempDir(), "gate")
			var wg sync.WaitGroup
			wg.Go(func() { m.Call("s__do", fake.Do{Progress: 1, WaitFor: gate}) })
			m.AwaitHeard(wire.NotifyProgress, 1)
			fails(t, m, "s__do", "{}", "limits.callsPerServer", "did not run")
			touch(t, gate)
			wg.Wait()
			equal(t, m.Report("s__do", fake.Do{}).Requests[wire.CallTool], 5)
		})
	}
}

func TestTimeouts(t *testing.T) {
	t.Parallel()
	never := filepath.Join(t.TempDir(), "never")
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry(`"timeout": "1s"`)))
	m := d.Legacy("/mcp/all")
	fails(t, m, "s__do", fake.Do{WaitFor: never}, "no answer within 1s", "may have run")
	daemontest.Eventually(t, "the same process has heard", func() bool {
		text, _ := m.Call("s__do", "{}")
		return strings.Contains(text, `"cancelled":1`)
	})
	d.WriteConfig(withLimits(daemontest.Servers("mute", fake.Script{WaitFor: never}.Entry()), `"connectTimeout": "300ms"`))
	contains(t, d.Await("mute", catalog.Failed).Health.Summary, "limits.connectTimeout")
}

func TestAClientThatDoesNotReadStallsNobody(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	conn, err := net.Dial("tcp", strings.TrimPrefix(d.Base, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	// The server sends far more than the sockets hold, and then marks the flood's end.
	flood := fake.Do{Progress: 400, Text: strings.Repeat("x", 64<<10), Ask: wire.Ping}
	body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + daemontest.CallParams("s__do", flood) + "}"
	fmt.Fprintf(conn, "POST /mcp/all HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nAccept: "+
		"text/event-stream\r\nContent-Length: %d\r\n\r\n%s", d.Token, len(body), body)
	m := d.Modern("/mcp/all")
	daemontest.Eventually(t, "the whole flood has been taken from the server", func() bool { return m.Report("s__do", fake.Do{}).Requests[""] == 1 })
}

func TestAStaleSessionIsRenewedAndADoubtfulCallIsNotRepeated(t *testing.T) {
	t.Parallel()
	server, marks := fake.Script{}.Serve(t), filepath.Join(t.TempDir(), "marks")
	d := daemontest.Start(t, daemontest.Servers("s", server.Entry()))
	m := d.Modern("/mcp/all")
	server.Restart(fake.Script{Name: "second"})
	report := m.Report("s__do", fake.Do{})
	equal(t, report.Name, "second")
	equal(t, report.Header.Get("Authorization"), "")

	fails(t, m, "s__do", fake.Do{Mark: marks, Status: http.StatusBadRequest, Text: "invalid session"}, "may have run")
	fails(t, m, "s__do", fake.Do{Mark: marks, Status: http.StatusBadGateway}, "may have run", "502")
	equal(t, len(lines(marks)), 2)
}

func TestABatchIsAnsweredTogether(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	_, body := d.Do(http.MethodPost, "/mcp",
		`[{"jsonrpc":"2.0","id":"a","method":"ping"},{"jsonrpc":"2.0","method":"notifications/initialized"},{"id":2}]`)
	contains(t, body, `[{"jsonrpc":"2.0","id":"a","result":{}},{"jsonrpc":"2.0","id":2,"error":{"code":-32600`)
}
