package chat

import (
	"cmp"
	"context"
	"strings"

	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/store"
)

// This file makes a harnessTurn an [acp.Observer], which writes what the agent
// does into the transcript. Its unexported methods need the turn's lock held.

// commit applies an edit. If that fails, as when the lease is lost, it stops the agent.
func (t *harnessTurn) commit(edit func(*store.ChatEdit)) {
	if t.failure == nil {
		t.failure = t.turn.Commit(t.prompting, edit)
	}
	if t.failure != nil {
		t.stop()
	}
}

// endTurn stops the agent for a reason of Patchbay's. What the agent says about that is not kept.
func (t *harnessTurn) endTurn(end Ending) {
	if t.prompting.Err() == nil {
		t.ending = &end
		t.stop()
	}
}

// commitMessage commits the text and the thinking so far, along with a detail, unless all are empty.
func (t *harnessTurn) commitMessage(d detail) {
	text := strings.TrimSpace(t.text.String())
	d.Thinking = strings.TrimSpace(t.thinking.String())
	t.text.Reset()
	t.thinking.Reset()
	t.turn.partial = ""
	if text != "" || d.Thinking != "" || d.Calls != nil || d.Plan != nil {
		t.commit(func(e *store.ChatEdit) { e.Append(RoleAssistant, text, d.encode()) })
	}
}

// add appends to the text or the thinking of the message that is arriving.
func (t *harnessTurn) add(to *strings.Builder, text string) {
	if t.ending != nil {
		return
	}
	to.WriteString(text)
	if t.text.Len()+t.thinking.Len() > t.model.limits.Bytes {
		t.commitMessage(detail{})
		t.endTurn(cutReply(llm.TooLarge, t.model.limits))
	}
}

// Said implements [acp.Observer].
func (t *harnessTurn) Said(id, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id != t.messageID && t.text.Len() > 0 {
		t.commitMessage(detail{})
	}
	t.messageID = id
	t.add(&t.text, text)
	t.turn.partial = strings.TrimSpace(t.text.String())
	t.textGrew.Raise()
}

// Thought implements [acp.Observer].
func (t *harnessTurn) Thought(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.text.Len() > 0 {
		t.commitMessage(detail{}) // A message's thinking comes before its text.
	}
	t.add(&t.thinking, text)
}

// Planned implements [acp.Observer].
func (t *harnessTurn) Planned(steps []acp.Step) {
	const maxSteps, maxStepLength = 100, 500
	steps = steps[:min(len(steps), maxSteps)]
	for i, step := range steps {
		steps[i] = acp.Step{Content: headline(step.Content, maxStepLength), Status: headline(step.Status, maxStepLength)}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.commitMessage(detail{Plan: steps})
}

// Started implements [acp.Observer].
func (t *harnessTurn) Started(call acp.Call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	stored := llm.Call{ID: call.ID, Name: headline(call.Name, 200), Arguments: clip(cmp.Or(call.Input, "{}"), maxResultBytes)}
	t.commitMessage(detail{Calls: []llm.Call{stored}, Action: actionOf(call, t.workspace.Directory)})
}

// Finished implements [acp.Observer].
func (t *harnessTurn) Finished(call acp.Call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.commitMessage(detail{})
	d := detail{CallID: call.ID, Tool: headline(call.Name, 200), IsError: call.Failed, Action: actionOf(call, t.workspace.Directory)}
	t.commit(func(e *store.ChatEdit) {
		e.Workers = 0
		e.Append(RoleTool, cmp.Or(clip(call.Output, maxResultBytes), noOutput), d.encode())
	})
}

// saveDrafts shows followers the text that is arriving, until ctx ends.
func (t *harnessTurn) saveDrafts(ctx context.Context) {
	whenRaised(ctx, t.textGrew, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		c := t.turn.chat
		_ = t.turn.service.DB.SetChatDraft(ctx, c.ID, c.Lease, t.turn.partial) // The next commit meets the same failure.
	})
}

// closeMessages commits the last message, and answers the calls that the agent left open.
func (t *harnessTurn) closeMessages(ctx context.Context, isAnswered bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.commitMessage(detail{})
	outcome := outcomeInterrupted
	if isAnswered {
		outcome = "The agent ended its turn without a result for this call."
	} else if ctx.Err() == nil && t.ending == nil {
		outcome = "The agent stopped during this call, so its outcome is unknown. It was not repeated."
	}
	t.approvals = nil
	t.commit(func(e *store.ChatEdit) {
		for _, call := range t.turn.history.unanswered() {
			appendResult(e, call, outcome, !isAnswered)
		}
		if isAnswered {
			e.Agent.Answered = true
		}
		setApproval(e, "")
	})
}
