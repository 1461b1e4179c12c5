package chat

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/store"
)

func TestOnlyARefusalOfImagesRemovesThem(t *testing.T) {
	var isDown atomic.Bool
	isDown.Store(true)
	f := setUp(t, llm.Anthropic, func(r llmtest.Request) llmtest.Reply {
		switch {
		case r.Step() == 0:
			return obedient(r)
		case isDown.Load():
			return llmtest.Reply{Status: 400, Text: "Your credit balance is too low"}
		}
		return llmtest.Reply{Text: fmt.Sprint(r.Messages[1].Signed, r.Messages[2].Images)}
	})
	f.run()
	id := f.create("call screenshot")
	lines := []string{"user: ", "tool: [image]", `notice: The model "m" failed: HTTP 400: Your credit`}
	f.expect(id, store.ChatError, lines...)
	isDown.Store(false)
	f.send(id, "again", "")
	f.expect(id, store.ChatWaiting, append(lines, "user: again", "assistant: true [image/png AAAA]")...)
}

func TestRefusedReasoningIsLeftOut(t *testing.T) {
	f := setUp(t, llm.Responses, func(r llmtest.Request) llmtest.Reply {
		if r.Step() > 0 && r.Messages[1].Signed {
			return llmtest.Reply{Status: 400, Text: "The encrypted content for item rs_1 could not be verified."}
		}
		return obedient(r)
	})
	f.run()
	f.expect(f.create("call echo"), store.ChatWaiting,
		"user: ", "tool: ", "notice: The provider refused the model's earlier reasoning", "assistant: done")
}

func TestARefusedToolDoesNotBreakAChat(t *testing.T) {
	f := setUp(t, llm.Anthropic, func(r llmtest.Request) llmtest.Reply {
		if i := slices.Index(r.Tools, "block"); i >= 0 {
			return llmtest.Reply{Status: 400, Text: fmt.Sprintf("tools.%d.custom.input_schema: JSON schema is invalid", i)}
		}
		return llmtest.Reply{Text: fmt.Sprint(r.Tools)}
	})
	f.run()
	id := f.create("go")
	const refused = "notice: The provider refused the definition of block (HTTP 400: tools.1.custom.input_schema: JSON schema is invalid). "
	lines := []string{"user: go", refused + "The model is now given", refused + "The chat goes on without", "assistant: [echo ask]"}
	f.expect(id, store.ChatWaiting, lines...)
	f.send(id, "again", "")
	f.expect(id, store.ChatWaiting, append(lines, "user: again", "assistant: [echo ask]")...)
}

func TestARefusalKeepsItsDetails(t *testing.T) {
	f := setUp(t, llm.Anthropic, func(llmtest.Request) llmtest.Reply {
		return llmtest.Reply{Refusal: "It could do harm.", Thinking: true}
	})
	f.run()
	c := f.expect(f.create("go"), store.ChatWaiting, "user: go", "notice: The model declined to answer (cyber): It could do harm.")
	reply := must(f.Messages(f.ctx, f.admin, c.ID, PageRequest{IncludeTools: true})).Messages[1]
	if reply.StopDetails.Category != "cyber" || reply.Thinking != llmtest.Thought || c.Usage.CacheWriteTokens != 1 {
		t.Errorf("reply = %+v, usage = %+v", reply, c.Usage)
	}
}

func TestAnEndlessReplyEndsTheTurn(t *testing.T) {
	f := setUp(t, llm.OpenAI, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "and so on ", Endless: true} })
	f.config.Limits.ReplySize = 2 << 10
	f.run()
	c := f.expect(f.create("go"), store.ChatWaiting,
		"user: go", "assistant: and so on", "notice: The reply did not end, and was cut at the limit of 2.0 KiB (limits.replySize)")
	if c.Usage.InputTokens == 0 || c.Usage.OutputTokens < 600 {
		t.Errorf("usage = %+v", c.Usage)
	}
}

func TestFindChecks(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"make lint, make test, go vet ./..., go test ./...": {"Makefile": "check := 1\r\ntest: build\r\n\tgo test\r\nlint:\r\n", "go.mod": ""},
		"pnpm run typecheck": {
			"package.json":   "\uFEFF" + `{"scripts": {"typecheck": "tsc", "test": "echo \"Error: no test specified\" && exit 1"}}`,
			"pnpm-lock.yaml": "",
		},
		"uv run pytest": {"pyproject.toml": "[tool.pytest.ini_options]", "uv.lock": ""},
		"":              {"package.json": "{", "README.md": "test:"},
	} {
		commands := findChecks(slices.Collect(maps.Keys(files)), func(name string) []byte { return []byte(files[name]) })
		if got := strings.Join(commands, ", "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
