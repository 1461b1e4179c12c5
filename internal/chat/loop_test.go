package chat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// obedient calls the tools that the user names, and then says "done".
func obedient(r llmtest.Request) (reply llmtest.Reply) {
	last := r.Last()
	if last.Role == "tool" {
		return llmtest.Reply{Text: "done"}
	}
	if strings.HasSuffix(last.Text, "hang") {
		return llmtest.Reply{Text: "so far", Hang: true}
	}
	names, ok := strings.CutPrefix(last.Text, "call ")
	if !ok {
		return llmtest.Reply{Text: "heard " + last.Text}
	}
	for name := range strings.FieldsSeq(names) {
		reply.Calls = append(reply.Calls, llmtest.Call{Name: name, Arguments: `{"path":"out/a.txt"}`})
	}
	reply.Thinking = true
	return reply
}

func TestTurnsAndQueue(t *testing.T) {
	eachProvider(t, func(t *testing.T, kind string) {
		f := setUp(t, kind, obedient)
		f.run()
		id := f.create("call echo block")
		<-f.started
		if !f.send(id, "one", "").Queued || !f.send(id, "two", BusyQueue).Queued {
			t.Error("a message to a busy chat was not queued")
		}
		if c := must(f.Await(f.ctx, f.admin, id, time.Millisecond)); c.Status != store.ChatRunning || c.Queued != 2 {
			t.Errorf("while busy: %+v", c)
		}
		close(f.release)
		c := f.expect(id, store.ChatWaiting, "user: call", `tool: {"path"`, "tool: released", "assistant: done",
			"user: one", "assistant: heard one", "user: two", "assistant: heard two")
		if u := c.Usage; c.LastTurnSummary != "heard two" || c.URL != "http://patchbay.test/chats/"+id || u.Steps != 4 || u.CachedTokens == 0 ||
			u.Spend == 0 {
			t.Errorf("status = %+v", c)
		}
	})
}

func TestInterrupt(t *testing.T) {
	eachProvider(t, func(t *testing.T, kind string) {
		f := setUp(t, kind, obedient)
		f.run()
		id := f.create("call block echo")
		<-f.started
		f.send(id, "kept", "")
		must(f.Interrupt(f.ctx, f.admin, id))
		lines := []string{"user: call", "tool: The call was interrupted", "tool: The call was not run", "notice: The turn was interrupted. Queued"}
		if c := f.expect(id, store.ChatWaiting, lines...); c.Queued != 1 || f.calls.Load() != 1 {
			t.Errorf("%d queued, %d calls", c.Queued, f.calls.Load())
		}

		if r := f.send(id, "hang", ""); r.Queued || len(r.Warnings) != 1 {
			t.Errorf("receipt = %+v", r)
		}
		f.awaitDraft(id, "so far")
		f.send(id, "instead", BusyInterrupt)
		f.expect(id, store.ChatWaiting, append(lines, "user: kept", "user: hang", "assistant: so far",
			"notice: The turn was interrupted.", "user: instead", "assistant: heard instead")...)
	})
}

func TestAFullQueueStillTakesAnInterrupt(t *testing.T) {
	f := setUp(t, llm.OpenAI, obedient)
	id := f.create("hang")
	for range maxQueue {
		f.send(id, "more", "")
	}
	_, err := f.Send(f.ctx, f.admin, id, "too many", "")
	wantFault(t, err, fault.Exhausted, "busy_behavior")
	f.send(id, "instead", BusyInterrupt)
	f.run()
	if c := must(f.Await(f.ctx, f.admin, id, time.Minute)); c.Queued != 0 || !strings.HasSuffix(c.LastTurnSummary, "more instead") {
		t.Errorf("status = %+v", c)
	}
}

func TestAModelThatTakesNoImages(t *testing.T) {
	eachProvider(t, func(t *testing.T, kind string) {
		f := setUp(t, kind, func(r llmtest.Request) llmtest.Reply {
			if slices.ContainsFunc(r.Messages, func(m llmtest.Message) bool { return m.Images != nil }) {
				return llmtest.Reply{Status: 500, Text: "this model is missing data required for image input"}
			}
			return obedient(r)
		})
		f.run()
		id := f.create("call screenshot")
		lines := []string{"user: ", "tool: [image]", "notice: The model refused a request with images", "assistant: done"}
		f.expect(id, store.ChatWaiting, lines...)
		f.send(id, "again", "")
		f.expect(id, store.ChatWaiting, append(lines, "user: again", "assistant: heard again")...)
	})
}

func TestApproval(t *testing.T) {
	f := setUp(t, llm.OpenAI, obedient)
	f.run()
	id := f.create("call ask")
	if c := f.expect(id, store.ChatRequiresAction, "user: call", "notice: A call of ask awaits"); c.ApprovalID != "apr1" {
		t.Errorf("status = %+v", c)
	}
	if r := f.send(id, "next", ""); len(r.Warnings) != 1 {
		t.Errorf("receipt = %+v", r)
	}
	close(f.release)
	for e, err := range f.Follow(f.ctx, f.admin, id, 0) {
		if c := must(e, err).Status; c != nil && c.Status == store.ChatWaiting && c.ApprovalID == "" {
			return
		}
	}
	t.Error("the chat did not go on")
}

func TestFailingProvider(t *testing.T) {
	const retrying, failed = "notice: The model's provider failed", `notice: The model "m" failed`
	for name, c := range map[string]struct {
		replies []llmtest.Reply // the last one repeats
		status  store.ChatStatus
		lines   []string
	}{
		"recovers": {[]llmtest.Reply{{Status: 429, RetryAfter: "1"}, {Status: 500}, {Text: "lost", Cut: true}, {Overloaded: true}, {Text: "whole"}},
			store.ChatWaiting, []string{retrying + " (HTTP 429: Too Many Requests). Trying again in 1s", "assistant: whole"}},
		"stays down": {[]llmtest.Reply{{Status: 503}}, store.ChatError, []string{retrying, failed + ": HTTP 503"}},
		"refuses":    {[]llmtest.Reply{{Status: 401}}, store.ChatError, []string{failed + ": HTTP 401"}},
		"is silent":  {[]llmtest.Reply{{Text: " "}}, store.ChatWaiting, []string{"notice: The model ended its turn without"}},
		"runs long":  {[]llmtest.Reply{{Text: "and", Truncated: true}}, store.ChatWaiting, []string{"assistant: and", "notice: The reply was cut off"}},
		"writes bad calls": {[]llmtest.Reply{{Calls: []llmtest.Call{{Name: "echo"}}, Truncated: true}, llmtest.Use("echo", `{"a`), {Text: "sorry"}},
			store.ChatWaiting, []string{"tool: The call was not run", "tool: The arguments are not", "assistant: sorry"}},
	} {
		t.Run(name, func(t *testing.T) {
			eachProvider(t, func(t *testing.T, kind string) {
				var n atomic.Int64
				f := setUp(t, kind, func(llmtest.Request) llmtest.Reply { return c.replies[min(int(n.Add(1)), len(c.replies))-1] })
				f.run()
				got := f.expect(f.create("go"), c.status, append([]string{"user: go"}, c.lines...)...)
				if (got.LastError != "") != (c.status == store.ChatError) {
					t.Errorf("last error = %q", got.LastError)
				}
			})
		})
	}
}

func TestLimitsCanBeRaised(t *testing.T) {
	for name, c := range map[string]struct {
		low  config.Chats
		high store.ChatLimits
	}{
		"steps":  {config.Chats{MaxSteps: 1}, store.ChatLimits{MaxSteps: 2}},
		"tokens": {config.Chats{MaxTokens: 10}, store.ChatLimits{MaxTokens: 1e6}},
		"spend":  {config.Chats{MaxSpend: 0.01}, store.ChatLimits{MaxSpend: 100}},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, llm.Anthropic, obedient)
			f.config.Chats = c.low
			f.run()
			id := f.create("call echo")
			if got := f.expect(id, store.ChatWaiting, "user: ", "tool: ", "notice: The "); !strings.Contains(got.LastError, "--"+name) {
				t.Errorf("last error = %q", got.LastError)
			}
			must(f.SetLimits(f.ctx, f.admin, id, c.high))
			f.expect(id, store.ChatWaiting, "user: ", "tool: ", "notice: The ", "notice: The limit was raised", "assistant: done")
		})
	}
}

func TestCompaction(t *testing.T) {
	// The second model's window is smaller than it is configured to be.
	for name, window := range map[string]int{"in time": 8000, "after a refusal": 24_000} {
		t.Run(name, func(t *testing.T) {
			eachProvider(t, func(t *testing.T, kind string) {
				var steps, refusals atomic.Int64
				f := setUp(t, kind, func(r llmtest.Request) llmtest.Reply {
					switch {
					case r.Tokens > 8000:
						refusals.Add(1)
						return llmtest.Reply{Status: 400, Text: "prompt is too long"}
					case r.TextOnly || r.Tools == nil:
						return llmtest.Reply{Text: "the gist"}
					case !strings.Contains(r.Messages[0].Text, "the task") || r.System == "":
						t.Errorf("the task or the prompt is gone: %+v", r.Messages[0])
					case steps.Add(1) <= 20:
						reply := llmtest.Use("echo", fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 2000)))
						reply.Thinking = true
						return reply
					}
					return llmtest.Reply{Text: "done after " + r.Messages[0].Text}
				})
				f.config.Models["m"] = config.Model{Provider: "p", Model: "small", ContextWindow: window}
				f.run()
				c := must(f.Await(f.ctx, f.admin, f.create("the task"), time.Minute))
				count := map[string]int{}
				for _, m := range must(f.Messages(f.ctx, f.admin, c.ID, PageRequest{Limit: MaxPage, IncludeTools: true})).Messages {
					count[m.Role]++
				}
				if !strings.Contains(c.LastTurnSummary, "the gist") || count[RoleTool] != 20 || count[RoleNotice] < 2 ||
					(refusals.Load() == 0) != (window == 8000) {
					t.Errorf("%v, %d refusals, %+v", count, refusals.Load(), c)
				}
			})
		})
	}
}

func TestContextIsPinnedForATurn(t *testing.T) {
	f := setUp(t, llm.Anthropic, func(r llmtest.Request) llmtest.Reply {
		reply := obedient(r)
		if _, rules, ok := strings.Cut(r.System, `<instructions file="AGENTS.md">`+"\n"); ok {
			reply.Text = strings.Fields(rules)[0]
		}
		return reply
	})
	write := func(rules string) { must(0, os.WriteFile(filepath.Join(f.dir, "AGENTS.md"), []byte(rules), 0o644)) }
	write("tabs")
	f.run()
	id := f.create("call create_workspace")
	lines := []string{"user: ", "tool: created", "assistant: tabs"}
	f.expect(id, store.ChatWaiting, lines...)

	f.send(id, "call block attach_file", "")
	<-f.started
	write("spaces")
	f.send(id, "again", "")
	close(f.release)
	c := f.expect(id, store.ChatWaiting, append(lines, "user: ", "assistant: tabs", "tool: released", "tool: Attached a.txt", "assistant: tabs",
		"user: again", "notice: The workspace's context", "assistant: spaces")...)
	if c.WorkspaceID != "ws1" || len(c.Files) != 2 || string(must(f.File(f.ctx, f.admin, id, "a.txt"))) != "content of out/a.txt" {
		t.Errorf("status = %+v", c)
	}
}

// TestStaleWorkerIsFenced stalls one replica in a call until another has taken
// the chat over and finished it.
func TestStaleWorkerIsFenced(t *testing.T) {
	eachProvider(t, func(t *testing.T, kind string) {
		f := setUp(t, kind, obedient)
		id := f.create("call block echo")
		f.lease = 400 * time.Millisecond
		stalled := dispatcher{Service: f.Service, workers: map[string]context.CancelCauseFunc{}}
		must(stalled.dispatch(f.ctx))
		<-f.started

		f.run()
		f.run()
		lines := []string{"user: call", "tool: Patchbay stopped during this call", "tool: The call was not run", "notice: Patchbay restarted",
			"assistant: done"}
		f.expect(id, store.ChatWaiting, lines...)
		close(f.release)
		stalled.running.Wait()
		f.expect(id, store.ChatWaiting, lines...)
		if f.calls.Load() != 1 {
			t.Errorf("%d calls ran", f.calls.Load())
		}
	})
}

func TestShutdownHandsChatsBack(t *testing.T) {
	var requests atomic.Int64
	f := setUp(t, llm.OpenAI, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "so far", Hang: requests.Add(1) == 1} })
	f.lease = time.Hour
	stop := f.run()
	id := f.create("go")
	f.awaitDraft(id, "so far")
	stop()
	f.run()
	f.expect(id, store.ChatWaiting, "user: go", "assistant: so far")
}

func TestReplicasShareTheWork(t *testing.T) {
	f := setUp(t, llm.OpenAI, obedient)
	var ids []string
	for range 3 {
		f.run()
	}
	for range 20 {
		ids = append(ids, f.create("call echo"))
	}
	for _, id := range ids {
		f.expect(id, store.ChatWaiting, "user: call", "tool: {", "assistant: done")
	}
	if f.calls.Load() != 20 {
		t.Errorf("%d calls ran", f.calls.Load())
	}
}

type brokenTools struct{ Tools }

func (brokenTools) List(context.Context, store.Chat) ([]llm.Tool, string, error) {
	return nil, "", errors.New("a fault that never passes")
}

func TestChatNeverGoesSilent(t *testing.T) {
	f := setUp(t, llm.OpenAI, obedient)
	f.loop.Tools, f.lease = brokenTools{}, 50*time.Millisecond
	f.run()
	f.expect(f.create("go"), store.ChatError, "user: go", "notice: The turn keeps failing")
}
