package chat

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/store"
)

// Loop is Patchbay's own [Runner]. It asks a model for a reply, runs the tools
// that the reply calls, and repeats that until a reply calls none.
type Loop struct {
	Models     *Models
	Tools      Tools
	Workspaces Workspaces

	// firstRetry is the pause after a first failed request, which doubles after
	// each further one. It is half a second if zero.
	firstRetry time.Duration
}

// Tools lists and calls tools with the rights of a chat.
type Tools interface {
	// List returns what to offer the model, in a stable order, and the servers'
	// instructions for it.
	List(ctx context.Context, c store.Chat) (tools []llm.Tool, instructions string, err error)
	// Call runs a tool. If a person has to approve the call, it passes the
	// approval's id to parked, and then "" when the wait is over.
	Call(ctx context.Context, c store.Chat, name string, args []byte, parked func(approval string)) Result
}

// A Result is the outcome of a call, as the model reads it.
type Result struct {
	Text    string
	Images  []llm.Image
	IsError bool
	// Refused means that policy kept the call from running.
	Refused bool
	// Workspace is one that the call made for the chat, if it made one.
	Workspace CreatedWorkspace
}

// A loopTurn is what a Loop knows during one turn.
type loopTurn struct {
	*Loop
	*Turn

	model model
	tools []llm.Tool
	// instructions are what the tools' servers say about using them.
	instructions string
}

// TakeTurn implements [Runner].
func (l *Loop) TakeTurn(ctx context.Context, turn *Turn) (Ending, error) {
	t := &loopTurn{Loop: l, Turn: turn}
	if err := t.takeOverFromAgent(ctx); err != nil {
		return Ending{}, err
	}
	if err := t.answerLostCalls(ctx); err != nil {
		return Ending{}, err
	}
	end, err := t.takeSteps(ctx)
	if _, fromModel := errors.AsType[*llm.Error](err); fromModel {
		return modelFailed(t.chat, err), nil
	}
	return end, err
}

// takeSteps takes steps until the turn ends or is stopped.
func (t *loopTurn) takeSteps(ctx context.Context) (Ending, error) {
	prepared, preparedFor := false, ""
	for !t.Stopped(ctx) && !t.history.endsWithFinalReply() {
		if end, mayStep := t.CheckLimits(); !mayStep {
			return end, nil
		}
		// A chat that gets a workspace during the turn gets another prompt and other tools.
		if !prepared || preparedFor != t.chat.WorkspaceID {
			if err := t.prepare(ctx); err != nil {
				return Ending{}, err
			}
			prepared, preparedFor = true, t.chat.WorkspaceID
		}
		reply, err := t.step(ctx)
		switch {
		case err != nil:
			return Ending{}, err
		case reply.Calls != nil:
			if err := t.runCalls(ctx, reply.Stop); err != nil {
				return Ending{}, err
			}
			if reply.Stop == llm.Refused {
				return declined(reply.StopDetails), nil
			}
		case reply.Stop == llm.Truncated:
			return Ending{Notice: truncatedNotice}, nil
		case reply.Stop == llm.TooLarge || reply.Stop == llm.TooSlow:
			return cutReply(reply.Stop, t.model.limits), nil
		case reply.Stop == llm.Refused:
			return declined(reply.StopDetails), nil
		case reply.Text == "":
			return Ending{Notice: "The model ended its turn without a reply."}, nil
		}
	}
	return Ending{}, nil
}

// step asks the model for its next reply and commits it. If the conversation no
// longer fits the model's window, step has it summarised first.
func (t *loopTurn) step(ctx context.Context) (reply llm.Reply, err error) {
	// The model is looked up at each step, so that disabling it or removing a key takes effect at once.
	t.model, err = t.Models.resolveFor(ctx, t.chat)
	if err != nil {
		return reply, err
	}
	if t.nearlyFull() {
		if err := t.compact(ctx); err != nil {
			return reply, err
		}
	}
	reply, err = t.ask(ctx, t.request)
	if tooLong(err) && len(t.history.messages(0, 0)) > 1 {
		if err := t.compact(ctx); err != nil {
			return reply, err
		}
		reply, err = t.ask(ctx, t.request)
	}
	if err != nil {
		return reply, err
	}
	if strings.TrimSpace(reply.Text) == "" {
		reply.Text = ""
	}
	return reply, t.CommitStep(ctx, func(e *store.ChatEdit) {
		t.model.charge(&e.Usage, t.usageOf(reply))
		d := detail{Calls: reply.Calls, Native: reply.Native, Thinking: reply.Thinking, StopDetails: reply.StopDetails}
		if reply.Usage.Total() > reply.Usage.Output {
			d.Tokens = reply.Usage.Total()
		}
		if reply.Text != "" || reply.Calls != nil || reply.Thinking != "" || reply.StopDetails != nil {
			e.Append(RoleAssistant, reply.Text, d.encode())
		}
	})
}

func (t *loopTurn) request() llm.Request {
	return llm.Request{
		Model:     t.model.Model.Model,
		MaxTokens: t.model.MaxOutputTokens,
		Window:    t.model.Window(),
		Effort:    t.model.Effort,
		Limits:    t.model.limits,
		System:    t.systemPrompt(),
		Tools:     t.offeredTools(),
		Messages:  t.history.messages(t.chat.ImagesFrom, t.chat.ReasoningFrom),
	}
}
