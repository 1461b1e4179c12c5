package daemon_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func twoMembers(d *daemontest.Daemon) (greedy, modest daemontest.Client) {
	return d.As("greedy", store.RoleMember, store.Scope{}), d.As("modest", store.RoleMember, store.Scope{})
}

func callRequest(id int, tool string, arguments any) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":%s}`, id, daemontest.CallParams(tool, arguments))
}

func batchOf(n int, request func(id int) string) string {
	var requests []string
	for id := range n {
		requests = append(requests, request(id))
	}
	return "[" + strings.Join(requests, ",") + "]"
}

func TestAUserWhoFillsAServerLeavesOthersAShare(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, withLimits(daemontest.Servers("s", fake.Script{}.Entry()), `"callsPerServer": 4`))
	greedy, modest := twoMembers(d)
	m, gate := greedy.Legacy("/mcp/all"), filepath.Join(t.TempDir(), "gate")
	var calls sync.WaitGroup
	defer calls.Wait()
	defer touch(t, gate)
	for range 4 {
		calls.Go(func() { m.Call("s__do", fake.Do{Progress: 1, WaitFor: gate}) })
	}
	m.AwaitHeard(wire.NotifyProgress, 4)
	fails(t, m, "s__do", "{}", "limits.callsPerServer")
	modest.Modern("/mcp/all").Report("s__do", fake.Do{})
}

func TestAUserWhoFillsTheApprovalsLeavesOthersAShare(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, `{"rules": [{"tool": "s/*", "action": "ask"}],`+
		withLimits(daemontest.Servers("s", fake.Script{}.Entry()), `"callsPerServer": 2`)[1:])
	greedy, modest := twoMembers(d)
	var calls sync.WaitGroup
	defer calls.Wait()
	park := func(m *daemontest.MCP, n int) {
		for range n {
			calls.Go(func() { m.Call("s__do", "{}") })
		}
		m.AwaitHeard(wire.NotifyProgress, n)
	}
	park(greedy.Legacy("/mcp/all"), 2)
	fails(t, greedy.Modern("/mcp/all"), "s__do", "{}", "already wait for approval")
	park(modest.Legacy("/mcp/all"), 1)
	parked, err := d.Approvals.List()
	if err != nil || len(parked) != 3 {
		t.Errorf("%d calls are parked: %v", len(parked), err)
	}
	for _, call := range parked {
		d.API("POST /approvals/"+call.ID+"/deny", "", nil)
	}
}

func TestAUserWhoFillsSessionsAndInstancesLeavesOthersAShare(t *testing.T) {
	t.Parallel()
	servers := daemontest.Servers("s", fake.Script{}.Entry(`"share": "session"`))
	d := daemontest.Start(t, withLimits(servers, `"sessions": 3, "instancesPerServer": 2`))
	greedy, modest := twoMembers(d)
	for range 2 {
		greedy.Legacy("/mcp/all").Report("s__do", fake.Do{})
	}
	fails(t, greedy.Legacy("/mcp/all"), "s__do", "{}", "limits.instancesPerServer")
	_, refusal := greedy.Do(http.MethodPost, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"initialize"}`)
	contains(t, refusal, "limits.sessions")
	modest.Legacy("/mcp/all").Report("s__do", fake.Do{})
}

func TestEachRequestOfABatchCountsAgainstTheRateLimit(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()), func(o *daemon.Options) { o.RateLimit = 2 })
	_, body := d.Do(http.MethodPost, "/mcp", batchOf(50, func(id int) string { return callRequest(id, "s__do", fake.Do{Text: "it ran"}) }))
	if ran := strings.Count(body, "it ran"); ran < 2 || ran > 3 {
		t.Errorf("%d calls ran", ran)
	}
	contains(t, body, "over the limit of 2 requests a minute")
}

// With so little room the answers have to go out one at a time, or the batch would never end.
func TestABatchOfLargeAnswersPassesThroughLittleRoom(t *testing.T) {
	t.Parallel()
	const calls, size = 6, 600 << 10
	for name, entry := range map[string]string{"stdio": fake.Script{}.Entry(), "HTTP": fake.Script{}.Serve(t).Entry()} {
		d := daemontest.Start(t, withLimits(daemontest.Servers("s", entry), `"bufferedBytes": "64KiB"`))
		batch := batchOf(calls, func(id int) string { return callRequest(id, "s__do", fake.Do{Bytes: size}) })
		check := func(how string, arrays ...wire.Raw) {
			var ids []string
			for _, array := range arrays {
				if !array.IsValid() {
					t.Fatalf("%s, %s: %.100s is not JSON", name, how, array)
				}
				for answer := range wire.Elements(array) {
					equal(t, len(wire.ResultText(wire.Split(wire.Get(answer, "result")))), size)
					ids = append(ids, string(wire.Get(answer, "id")))
				}
			}
			equal(t, slices.Sorted(slices.Values(ids)), strings.Fields("0 1 2 3 4 5"))
		}
		_, body := d.Do(http.MethodPost, "/mcp/all", batch, "Accept", "application/json")
		check("as JSON", wire.Raw(body))

		_, body = d.Do(http.MethodPost, "/mcp/all", batch, "Accept", "application/json, text/event-stream")
		var arrays []wire.Raw
		for line := range strings.Lines(body) {
			if data, ok := strings.CutPrefix(line, "data: "); ok {
				arrays = append(arrays, wire.Raw(data))
			}
		}
		check("as events", arrays...)
	}
}

func TestLargeRequestsTakeTurnsAndAllArrive(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, withLimits(daemontest.Servers("s", fake.Script{}.Entry()), `"bufferedBytes": "1MiB"`))
	greedy, modest := twoMembers(d)
	text, gate := strings.Repeat("x", 400<<10), filepath.Join(t.TempDir(), "gate")
	m := greedy.Legacy("/mcp/all")
	var calls sync.WaitGroup
	for range 4 {
		calls.Go(func() {
			if got, _ := m.Call("s__do", fake.Do{Text: text, Progress: 1, WaitFor: gate}); got != text {
				t.Errorf("got %.200s", got)
			}
		})
	}
	m.AwaitHeard(wire.NotifyProgress, 1)
	daemontest.Eventually(t, "the others wait", d.Gateway.Fleet.Buffers.IsContended)
	if got, _ := modest.Modern("/mcp/all").Call("s__do", fake.Do{Text: text}); got != text {
		t.Errorf("the second user got %.200s", got)
	}
	equal(t, len(m.Heard(wire.NotifyProgress)), 1)
	touch(t, gate)
	calls.Wait()
}

func TestAClientThatStopsReadingIsCutOff(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, withLimits(daemontest.Servers("s", fake.Script{}.Entry()), `"writeTimeout": "300ms"`))
	never := filepath.Join(t.TempDir(), "never")
	// A connection that the daemon has closed shows itself to a writer, who need not read.
	awaitClosed := func(what string, write func() error) {
		daemontest.Eventually(t, what+" is cut off", func() bool { return write() != nil })
	}
	for what, do := range map[string]fake.Do{
		"one large answer":    {Bytes: 12 << 20},
		"a call that goes on": {Progress: 2000, Text: strings.Repeat("x", 16<<10), WaitFor: never},
	} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(d.Base, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		body := callRequest(1, "s__do", do)
		fmt.Fprintf(conn, "POST /mcp/all HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nAccept: text/event-stream\r\n"+
			"Content-Length: %d\r\n\r\n%s", d.Token, len(body), body)
		awaitClosed(what, func() error {
			_, err := io.WriteString(conn, "\n")
			return err
		})
	}
	touch(t, never)

	socket, _, err := websocket.Dial(t.Context(), d.Base+"/mcp/all", //nolint:bodyclose // Dial does.
		&websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + d.Token}}})
	if err != nil {
		t.Fatal(err)
	}
	defer socket.CloseNow() //nolint:errcheck // The daemon has closed it.
	send := func(line string) error { return socket.Write(t.Context(), websocket.MessageBinary, []byte(line)) }
	if err := send(callRequest(1, "s__do", fake.Do{Bytes: 12 << 20})); err != nil {
		t.Fatal(err)
	}
	awaitClosed("a socket", func() error { return send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`) })
}

func TestAClientThatStopsSendingGivesUpItsRoom(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, `{"limits": {"writeTimeout": "300ms"}}`)
	conn, err := net.Dial("tcp", strings.TrimPrefix(d.Base, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nContent-Length: 100000\r\n\r\n{", d.Token)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	contains(t, string(body), "cut short")
}

func TestWhatIsReadIsBoundedAndWhatPassesIsNot(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, `{"rules": [{"tool": "s/*", "when": "args.text == 'no'", "action": "deny"}],`+
		daemontest.Servers("s", fake.Script{}.Entry())[1:])
	zeros := "[" + strings.Repeat("0,", wire.MaxValues) + "0]"
	members := strings.Repeat(`"a":0,`, 2000) + `"a":0`
	for body, want := range map[string]string{
		zeros:                      "a batch must have 1 to 256 messages",
		`{"id":1,` + members + `}`: "more than 1000 members",
		`{"id":1,"method":"ping","params":{` + members + `}}`:                                                   "more than 1000 members",
		`{"id":1,"method":"ping","params":{"_meta":{"a":` + zeros + `}}}`:                                       "values in _meta",
		`{"id":1,"method":"initialize","params":{"capabilities":{"a":` + zeros + `}}}`:                          "values in capabilities",
		callRequest(1, "list_servers", `{"a":`+zeros+`}`):                                                       "values in the arguments",
		callRequest(1, "s__do", `{"text":`+zeros+`}`):                                                           "could not be checked",
		callRequest(1, "s__do", `{"text":"it ran","a":`+zeros+`}`):                                              "it ran",
		callRequest(1, "call_tool_destructive", `{"name":"s__do","arguments":{"text":"it ran","a":`+zeros+`}}`): "it ran",
	} {
		_, answer := d.Do(http.MethodPost, "/mcp/all", body)
		contains(t, answer, want)
	}
	_, answer := d.Do(http.MethodPost, "/api/v1/tools/s__do/call", `{"arguments":{"text":"it ran","a":`+zeros+`}}`)
	contains(t, answer, "it ran")
	status, answer := d.Do(http.MethodPost, "/api/v1/tools/s__do/call", `{"text":"misplaced"}`)
	equal(t, status, http.StatusBadRequest)
	contains(t, answer, "unexpected property")
	_, answer = d.Do(http.MethodPut, "/api/v1/workspaces/w/file", `{"path":"a","content":"","a":`+zeros+`}`)
	contains(t, answer, "values in the request")
}

func TestProposalsAreBoundedAndTheirKeysNeverLogged(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, `{"rules": [{"tool": "patchbay/add_server", "when": "args.name == 'refused'", "action": "deny"}]}`)
	m := d.As("ann", store.RoleMember, store.Scope{Agent: true}).Modern("/mcp/all")
	limited := d.As("ann", store.RoleMember, store.Scope{Agent: true, Tools: [][]string{{"whoami"}}}).Modern("/mcp/all")
	proposal := func(name, key string) string {
		return fmt.Sprintf(`{"name": %q, "command": "x", "env": {"API_KEY": %q}}`, name, key)
	}
	fails(t, m, "add_server", proposal("long", strings.Repeat("x", 100<<10)), "at most 64 KiB")
	fails(t, m, "add_server", proposal("refused", "SECRET-of-a-refusal"), "denied by rule")
	fails(t, limited, "add_server", proposal("outside", "SECRET-of-a-limited-token"), "not allowed")
	fails(t, m, "patchbay__add_server", proposal("misnamed", "SECRET-of-a-wrong-name"), "unknown tool")
	fails(t, m, "add_server", `{"name": "shape", "command": "x", "env": ["API_KEY=SECRET-of-a-wrong-shape"]}`, "Bad arguments")
	fails(t, m, "call_tool_read", `{"name": "add_server", "arguments": `+proposal("relayed", "SECRET-of-a-relay")+`}`, "refuses")
	fails(t, m, "call_tool_write", `{"name": "add_server", "extra": 1, "arguments": `+proposal("relayed", "SECRET-of-a-bad-relay")+`}`)
	var racing sync.WaitGroup
	for i := range 6 {
		racing.Go(func() { m.Call("add_server", proposal("raced", fmt.Sprint("SECRET-of-racer-", i))) })
	}
	racing.Wait()
	m.Call("add_server", proposal("kept", "SECRET-that-is-stored"))
	d.Restart()
	m.Call("search_tools", `{"query": "SECRET-that-is-stored"}`)

	_, log := d.Do(http.MethodGet, "/api/v1/activity?limit=100", "")
	if i := strings.Index(log, "SECRET"); i >= 0 {
		t.Errorf("the log has %.100s", log[i:])
	}
	contains(t, log, "raced", "[redacted]")
}
