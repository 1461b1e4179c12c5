package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

// maxRestarts is how often in a row an agent may die without having taken a step.
const maxRestarts = 3

// An agent is told one of these when it does not simply get the user's message.
const (
	continuePrompt = "Your work was stopped from outside, and has now been taken up again. A tool call that was running may have run " +
		"wholly, in part or not at all, so check what it did before you repeat it. Go on with the task."
	recapIntro = "You are taking over a conversation that you do not remember. This is what was said and done so far:\n\n<conversation>\n"
	recapOutro = "</conversation>\n\n"
)

// Harness is the [Runner] for a model that has a harness. For each turn it starts
// that coding agent in the chat's workspace, and has it load its session.
type Harness struct {
	Models     *Models
	Workspaces GatewayWorkspaces
	// ServeTools returns an MCP endpoint for one caller, and what ends its calls and sessions.
	ServeTools func(caller func(context.Context) (*gateway.Caller, error)) (endpoint http.Handler, end func())
}

// ByModel is the [Runner] that leaves each turn to the one that the chat's model calls for.
type ByModel struct {
	Loop    *Loop
	Harness *Harness
}

// TakeTurn implements [Runner].
func (r ByModel) TakeTurn(ctx context.Context, turn *Turn) (Ending, error) {
	models, err := r.Harness.Models.load(context.WithoutCancel(ctx))
	if err != nil {
		return Ending{}, err
	}
	// If the model is gone, the runner that had the chat puts its transcript in order and says so.
	if entry, exists := models.models[turn.chat.Model]; entry.Harness != nil || !exists && turn.chat.Agent != nil {
		return r.Harness.TakeTurn(ctx, turn)
	}
	return r.Loop.TakeTurn(ctx, turn)
}

// A harnessTurn is what a Harness knows during one turn, in which it may start the agent several times.
type harnessTurn struct {
	*Harness
	turn *Turn

	// The rest is set before each start of the agent.
	model     model
	workspace workspace.Workspace
	// mustAsk says that the agent's requests for permission go to a person.
	mustAsk bool
	// ownerMayAnswer says that the rule which asks lets the chat's owner be that person.
	ownerMayAnswer bool
}

// TakeTurn implements [Runner].
func (h *Harness) TakeTurn(ctx context.Context, turn *Turn) (Ending, error) {
	t := &harnessTurn{Harness: h, turn: turn}
	if err := t.answerLostCalls(ctx); err != nil {
		return Ending{}, err
	}
	for restarts := 0; !turn.Stopped(ctx) && t.hasWork(); restarts++ {
		if end, mayStep := turn.CheckLimits(); !mayStep {
			return end, nil
		}
		if err := t.prepare(ctx); err != nil {
			return Ending{}, err
		}
		steps := turn.chat.TurnSteps
		end, err := t.runAgent(ctx)
		death, died := errors.AsType[*agentDeath](err)
		if !died {
			return end, err
		}
		if turn.chat.TurnSteps > steps {
			restarts = 0
		}
		if !death.wasWorking || restarts+1 >= maxRestarts {
			return Ending{Notice: fmt.Sprintf("%s %v. Send a message to try again.", t.title(), death), Failed: true}, nil
		}
		if err := turn.Notice(ctx, "%s %v. It is started again, and goes on from its session.", t.title(), death); err != nil {
			return Ending{}, err
		}
	}
	return Ending{}, nil
}

func (t *harnessTurn) title() string { return acp.Title(*t.model.Harness) }

// session returns what the chat remembers of its agent.
func (t *harnessTurn) session() store.ChatAgent {
	return *cmp.Or(t.turn.chat.Agent, &store.ChatAgent{})
}

// hasWork reports whether there is a message to send, or one that the agent has not finished answering.
func (t *harnessTurn) hasWork() bool {
	_, unsent := t.turn.history.splitUnsent(t.session().Sent)
	return len(unsent) > 0 || !t.session().Answered
}

// answerLostCalls answers the calls that a dead worker left open.
func (t *harnessTurn) answerLostCalls(ctx context.Context) error {
	calls := t.turn.history.unanswered()
	if len(calls) == 0 && t.turn.chat.Approval == "" {
		return nil
	}
	return t.turn.Commit(ctx, func(e *store.ChatEdit) {
		for _, call := range calls {
			appendResult(e, call, outcomeUnknown, true)
		}
		e.Append(RoleNotice, "Patchbay restarted during a call. Its outcome is unknown, and it was not repeated.", nil)
		setApproval(e, "")
	})
}

// A pendingPrompt is what an agent is to be told next.
type pendingPrompt struct {
	// message has the user's messages that the agent has not been given. It is empty if the agent is only to go on.
	message string
	// recap goes before the message in a new session. It is empty at the start of a chat.
	recap string
	// agent is what the chat remembers once the prompt is sent. Its Session is the one to load, if there is one.
	agent store.ChatAgent
}

func (t *harnessTurn) nextPrompt() pendingPrompt {
	last := t.session()
	next := pendingPrompt{agent: store.ChatAgent{Harness: t.model.Harness.String(), Workspace: t.workspace.ID, Sent: last.Sent}}
	if last.Harness == next.agent.Harness && last.Workspace == next.agent.Workspace {
		next.agent.Session = last.Session
	}
	earlier, unsent := t.turn.history.splitUnsent(last.Sent)
	var texts []string
	for _, m := range unsent {
		texts = append(texts, m.Text)
		next.agent.Sent = m.ID
	}
	next.message = strings.Join(texts, "\n\n")
	if len(earlier.messages(0, 0)) > 0 {
		next.recap = recapIntro + earlier.plainText(t.model.Window()) + recapOutro
	}
	return next
}

// takeOverFromAgent lets the loop go on with a chat that a coding agent had. The
// agent's calls are to tools that the loop lacks, so the model reads them as text.
func (t *loopTurn) takeOverFromAgent(ctx context.Context) error {
	if t.chat.Agent == nil {
		return nil
	}
	const maxRecapBytes = 64 << 10
	earlier, unsent := t.history.splitUnsent(t.chat.Agent.Sent)
	summary := recapIntro + earlier.plainText(maxRecapBytes) + recapOutro
	for _, m := range unsent {
		summary += m.Text + "\n\n"
	}
	return t.Commit(ctx, func(e *store.ChatEdit) {
		for _, call := range t.history.unanswered() {
			appendResult(e, call, outcomeUnknown, true)
		}
		e.Append(roleSummary, summary, nil)
		e.HistoryFrom = e.LastMessage
		e.Agent = nil
		setApproval(e, "")
	})
}
