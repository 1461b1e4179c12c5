//go:build unix

package daemon_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

type timing struct {
	name string
	took time.Duration
}

// BenchmarkGrowth times everyday work at the usual size and at ten times that.
// Work on everything may take ten times as long, and any other no longer.
func BenchmarkGrowth(b *testing.B) {
	for b.Loop() {
		usual, large := timeAt(b, 1), timeAt(b, 10)
		for i, t := range usual {
			fmt.Printf("%-40s %10s %10s %6.1fx\n", t.name, t.took.Round(time.Microsecond), large[i].took.Round(time.Microsecond),
				float64(large[i].took)/float64(t.took))
		}
	}
}

// timeAt runs a daemon with scale times 20 servers of 50 tools, 100 users,
// 100,000 calls, and a chat of 1,000 messages.
func timeAt(b *testing.B, scale int) (timings []timing) {
	measure := func(name string, runs int, f func()) {
		times := make([]time.Duration, runs)
		for i := range times {
			began := time.Now()
			f()
			times[i] = time.Since(began)
		}
		slices.Sort(times)
		timings = append(timings, timing{name: name, took: times[runs/2]})
	}
	var entries []string
	for i := range 20 * scale {
		entries = append(entries, fmt.Sprint("s", i), fake.Script{Tools: fake.Tools(numbered(fmt.Sprint("t", i, "_"), 50)...)}.Serve(b).Entry())
	}
	model := llmtest.New(b, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "Done."} })
	configuration := fmt.Sprintf(
		`{"providers": {"p": {"type": "anthropic", "baseURL": %q, "apiKey": %q}}, "models": {"m": {"provider": "p", "model": "m"}},`,
		model.URL, llmtest.Key) + daemontest.Servers(entries...)[1:]
	var d *daemontest.Daemon
	measure("first start, to ready", 1, func() { d = daemontest.Start(b, configuration) })
	defer func() { d.Shutdown() }()

	var users []daemontest.Client
	for _, name := range numbered("user", 100*scale) {
		users = append(users, d.As(name, store.RoleMember, store.Scope{}))
	}
	calls := make([]store.Call, 10_000)
	for range 10 * scale {
		for i := range calls {
			calls[i] = store.Call{At: time.Now(), User: fmt.Sprint("user", 1+i%50), Method: wire.CallTool, Server: fmt.Sprint("s", 1+i%10), Tool: "t",
				Outcome: store.OutcomeOK, Arguments: `{"path":"README.md"}`, Result: strings.Repeat("x", 100)}
		}
		if err := d.DB.AppendCalls(b.Context(), calls); err != nil {
			b.Fatal(err)
		}
	}
	d.Shutdown()
	measure("a later start, to ready", 1, d.Restart)
	for _, user := range users {
		user.API("GET /me", "", nil)
	}
	m := d.Legacy("/mcp/all")
	var c chat.Chat
	m.CallInto("create_chat", chat.Draft{Prompt: "Hello."}, &c)
	awaitChat(m, c.ID)
	if _, err := d.DB.EditChat(b.Context(), c.ID, func(e *store.ChatEdit) error {
		for i := range 1000 * scale {
			e.Append([]string{"user", "assistant"}[i%2], "A short message.", []byte("{}"))
		}
		return nil
	}); err != nil {
		b.Fatal(err)
	}

	measure("a call", 500, func() { m.Call("s0__t0_0", fake.Do{Text: "hello"}) })
	measure("a call by an unknown name", 20, func() { m.Call("s0__t0_x", "{}") })
	measure("a new session", 50, func() { (&daemontest.MCP{Client: users[0], Route: "/mcp"}).Result(wire.Initialize, "{}") })
	measure("listing every tool", 20, func() { m.Result(wire.ListTools, "{}") })
	measure("a search", 50, func() { m.Call("search_tools", `{"query": "t7_7"}`) })
	measure("restarting one server", 10, func() { d.API("POST /servers/s1/restart", "", nil); d.Await("s1", catalog.Ready) })
	measure("a new token, and its first use", 20, func() { d.As("user0", "", store.Scope{}).API("GET /me", "", nil) })
	for _, path := range []string{"/servers", "/users", "/activity", "/activity?server=s19", "/activity?outcome=denied", "/activity?tool=none",
		"/chats/" + c.ID + "/messages"} {
		measure("GET "+strings.Replace(path, c.ID, "{id}", 1), 9, func() { d.API("GET "+path, "", nil) })
	}
	measure("GET /activity as a quiet member", 9, func() { users[0].API("GET /activity", "", nil) })
	measure("a turn of the long chat", 5, func() {
		m.CallInto("send_chat_message", fmt.Sprintf(`{"chat_id": %q, "text": "Again."}`, c.ID), new(struct{}))
		awaitChat(m, c.ID)
	})
	return timings
}
