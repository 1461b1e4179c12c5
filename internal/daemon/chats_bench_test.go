//go:build unix

package daemon_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// BenchmarkChats runs 200 chats at once. In each step the model calls a tool on
// a stdio server, which answers with 2 KB.
//
// With a model that answers at once, ms/step is the whole machine's time for a
// step, the model's and the server's included. With one that takes about a
// second, the gap is how long a chat takes from one reply to its next request.
func BenchmarkChats(b *testing.B) {
	b.Run("instant", func(b *testing.B) {
		gaps := runChats(b, 0)
		b.ReportMetric(b.Elapsed().Seconds()*1000/float64(len(gaps)), "ms/step")
	})
	b.Run("paced", func(b *testing.B) {
		gaps := runChats(b, time.Second)
		slices.Sort(gaps)
		b.ReportMetric(gaps[len(gaps)/2].Seconds()*1000, "p50-gap-ms")
		b.ReportMetric(gaps[len(gaps)*99/100].Seconds()*1000, "p99-gap-ms")
	})
}

func runChats(b *testing.B, thinking time.Duration) (gaps []time.Duration) {
	const chats, steps = 200, 10
	var (
		mu       sync.Mutex
		answered = map[string]time.Time{} // by prompt
		starting sync.WaitGroup
	)
	model := llmtest.New(b, func(r llmtest.Request) llmtest.Reply {
		prompt := r.Messages[0].Text
		if r.Step() == 0 { // no chat goes on until all are running
			starting.Done()
			starting.Wait()
		} else {
			mu.Lock()
			gaps = append(gaps, time.Since(answered[prompt]))
			mu.Unlock()
		}
		time.Sleep(thinking/2 + rand.N(thinking+1))
		mu.Lock()
		defer mu.Unlock()
		answered[prompt] = time.Now()
		if r.Step() == steps {
			return llmtest.Reply{Text: fmt.Sprint(len(r.Last().Text))}
		}
		return llmtest.Use("s__do", `{"bytes": 2000}`)
	})
	d := daemontest.Start(b, fmt.Sprintf(`{"providers": {"p": {"type": "anthropic", "baseURL": %q, "apiKey": %q}},
		"models": {"m": {"provider": "p", "model": "m"}}, "mcpServers": {"s": %s}}`, model.URL, llmtest.Key, fake.Script{}.Entry()))
	m := d.Modern("/mcp/all")
	for b.Loop() {
		starting.Add(chats)
		started := make([]chat.Chat, chats)
		for i := range started {
			m.CallInto("create_chat", chat.Draft{Prompt: fmt.Sprint("task ", i)}, &started[i])
		}
		for _, c := range started {
			m.CallInto("await_chat", fmt.Sprintf(`{"chat_id": %q, "wait_secs": 120}`, c.ID), &c)
			if c.LastTurnSummary != "2000" {
				b.Fatalf("a chat ended as %+v", c)
			}
		}
	}
	return gaps
}
