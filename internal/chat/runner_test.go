package chat

import (
	"context"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// echoRunner is a runner without a model. It repeats the user's message in each
// step, and takes steps for as long as the message says.
type echoRunner struct{}

func (echoRunner) TakeTurn(ctx context.Context, turn *Turn) (Ending, error) {
	text := turn.history.last(RoleUser).Text
	for !turn.Stopped(ctx) {
		if end, mayStep := turn.CheckLimits(); !mayStep {
			return end, nil
		}
		err := turn.StreamReply(ctx, func(write func(string)) error {
			write(text)
			switch text {
			case "hang":
				<-ctx.Done()
			case "panic":
				panic("a fault in a runner")
			}
			return ctx.Err()
		})
		if err == nil {
			err = turn.CommitStep(ctx, func(e *store.ChatEdit) { e.Append(RoleAssistant, text, nil) })
		}
		if err != nil || text != "for ever" {
			return Ending{}, err
		}
	}
	return Ending{}, nil
}

func TestAnotherRunnerGetsTheStreamQueueAndLimits(t *testing.T) {
	f := setUp(t, llm.OpenAI, obedient)
	f.Runner = echoRunner{}
	f.config.Chats.MaxSteps = 2
	f.run()
	id := f.create("hang")
	f.awaitDraft(id, "hang")
	f.send(id, "for ever", BusyInterrupt)
	f.expect(id, store.ChatWaiting, "user: hang", "assistant: hang", "notice: The turn was interrupted",
		"user: for ever", "assistant: for ever", "assistant: for ever", "notice: The turn reached its limit of 2 steps")
}

func TestPanicInARunnerFailsOnlyItsChat(t *testing.T) {
	f := setUp(t, llm.OpenAI, obedient)
	f.Runner = echoRunner{}
	f.run()
	f.expect(f.create("panic"), store.ChatError, "user: panic", "notice: The turn failed inside Patchbay")
	f.expect(f.create("hello"), store.ChatWaiting, "user: hello", "assistant: hello")
}

func TestChatGoesOnAfterAPanicInATool(t *testing.T) {
	eachProvider(t, func(t *testing.T, kind string) {
		f := setUp(t, kind, obedient)
		f.run()
		id := f.create("call panic echo")
		lines := []string{"user: call", "tool: Patchbay stopped during", "tool: The call was not run", "notice: The turn failed inside"}
		f.expect(id, store.ChatError, lines...)
		f.send(id, "again", "")
		f.expect(id, store.ChatWaiting, append(lines, "user: again", "assistant: heard again")...)
		if calls := f.calls.Load(); calls != 1 {
			t.Errorf("%d calls ran, want only the one that panicked", calls)
		}
	})
}

type panickingDiff struct{ Workspaces }

func (panickingDiff) Diff(context.Context, store.Chat, int) ([]byte, error) { panic("a fault in git") }

func TestPanicInTheDiffStillEndsTheTurn(t *testing.T) {
	f := setUp(t, llm.OpenAI, obedient)
	f.Workspaces = panickingDiff{f}
	f.run()
	id := must(f.Create(f.ctx, f.admin, Draft{Prompt: "go", Workspace: "ws1"})).ID
	f.expect(id, store.ChatWaiting, "user: go", "assistant: heard go", "notice: The workspace's diff could not be attached")
}

func TestProviderIsNeverSentPatchbaysOwnSecrets(t *testing.T) {
	for _, name := range []string{"PATCHBAY_MASTER_KEY", "PATCHBAY_ADMIN_TOKEN", "PATCHBAY_DATABASE"} {
		t.Setenv(name, "hunter2")
		if got, err := expand("${" + name + ":-none}"); err != nil || got != "none" {
			t.Errorf("%s with a default expanded to %q, %v", name, got, err)
		}
	}
	f := newFixture(t, llm.OpenAI, obedient)
	working := f.config.Providers["p"]
	for _, p := range []config.Provider{
		{Type: working.Type, BaseURL: working.BaseURL, APIKey: "${PATCHBAY_MASTER_KEY}"},
		{Type: working.Type, BaseURL: working.BaseURL + "/${env:PATCHBAY_ADMIN_TOKEN}", APIKey: working.APIKey},
	} {
		f.config.Providers["p"] = p
		_, err := f.Create(f.ctx, f.admin, Draft{Prompt: "go"})
		wantFault(t, err, fault.Invalid, "Patchbay's own secrets")
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows the secret: %v", err)
		}
	}
}
