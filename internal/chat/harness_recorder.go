package chat

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/store"
)

// A recorder writes what one process of a coding agent does into the chat. The
// agent's updates, its requests to the model and its calls of tools arrive on
// goroutines of their own, so while it runs only the recorder uses the [Turn].
type recorder struct {
	// working lasts while the agent may work, and stop ends it.
	working context.Context
	stop    context.CancelFunc
	model   model
	// dir is the workspace's directory, which is left out of the paths that people are shown.
	dir      string
	textGrew wake.Flag

	// mu guards the rest. A method whose name ends in Locked needs it held.
	mu   sync.Mutex
	turn *Turn
	// The message that is arriving has this id, text and thinking.
	messageID      string
	text, thinking strings.Builder
	// ending is set if Patchbay has ended the turn, and failure if a commit has failed.
	ending  *Ending
	failure error
}

// newRecorder returns a recorder whose agent may work until ctx ends. The caller must call its stop.
func newRecorder(ctx context.Context, turn *Turn, m model, dir string) *recorder {
	r := &recorder{turn: turn, model: m, dir: dir, textGrew: wake.NewFlag()}
	r.working, r.stop = context.WithCancel(ctx)
	return r
}

// commitLocked applies an edit. If that fails, as when the lease is lost, it stops the agent.
func (r *recorder) commitLocked(edit func(*store.ChatEdit)) {
	if r.failure == nil {
		r.failure = r.turn.Commit(r.working, edit)
	}
	if r.failure != nil {
		r.stop()
	}
}

// commitMessageLocked commits the text and the thinking so far, along with a detail, unless all are empty.
func (r *recorder) commitMessageLocked(d detail) {
	text := strings.TrimSpace(r.text.String())
	d.Thinking = strings.TrimSpace(r.thinking.String())
	r.text.Reset()
	r.thinking.Reset()
	r.turn.partial = ""
	if text != "" || d.Thinking != "" || d.Calls != nil || d.Plan != nil {
		r.commitLocked(func(e *store.ChatEdit) { e.Append(RoleAssistant, text, d.encode()) })
	}
}

// appendLocked adds to the text or the thinking of the message that is arriving.
func (r *recorder) appendLocked(to *strings.Builder, text string) {
	if r.ending != nil {
		return
	}
	to.WriteString(text)
	if r.text.Len()+r.thinking.Len() > r.model.limits.Bytes {
		r.commitMessageLocked(detail{})
		r.endTurnLocked(cutReply(llm.TooLarge, r.model.limits))
	}
}

// endTurn stops the agent for a reason of Patchbay's. What the agent says about that is not kept.
func (r *recorder) endTurn(end Ending) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endTurnLocked(end)
}

func (r *recorder) endTurnLocked(end Ending) {
	if r.working.Err() == nil {
		r.ending = &end
		r.stop()
	}
}

// commitIfWorking commits the message so far and then an edit, unless the agent has
// been stopped. It reports whether the agent may go on.
func (r *recorder) commitIfWorking(edit func(*store.ChatEdit)) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.working.Err() != nil {
		return false
	}
	r.commitMessageLocked(detail{})
	r.commitLocked(edit)
	return r.failure == nil && r.turn.chat.Status != store.ChatInterrupting
}

// admitStep returns an error if the agent may not ask the model for another reply.
// A limit that has been reached also ends the turn.
func (r *recorder) admitStep() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if end, mayStep := r.turn.CheckLimits(); !mayStep {
		r.endTurnLocked(end)
		return errors.New(end.Notice)
	}
	if r.working.Err() != nil {
		return errors.New("the chat's turn has ended")
	}
	return nil
}

// recordStep charges the chat for a reply of the model.
func (r *recorder) recordStep(ctx context.Context, usage llm.Usage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.turn.CommitStep(ctx, func(e *store.ChatEdit) { r.model.charge(&e.Usage, usage) }); err != nil {
		r.failure = err
		r.stop()
	}
}

// Said implements [acp.Observer].
func (r *recorder) Said(id, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if id != r.messageID && r.text.Len() > 0 {
		r.commitMessageLocked(detail{})
	}
	r.messageID = id
	r.appendLocked(&r.text, text)
	r.turn.partial = strings.TrimSpace(r.text.String())
	r.textGrew.Raise()
}

// Thought implements [acp.Observer].
func (r *recorder) Thought(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.text.Len() > 0 {
		r.commitMessageLocked(detail{}) // A message's thinking comes before its text.
	}
	r.appendLocked(&r.thinking, text)
}

// Notified implements [acp.Observer].
func (r *recorder) Notified(text string) {
	r.commitIfWorking(func(e *store.ChatEdit) {
		e.Append(RoleNotice, acp.Title(*r.model.Harness)+": "+headline(text, 1000), nil)
	})
}

// Planned implements [acp.Observer].
func (r *recorder) Planned(steps []acp.Step) {
	const maxSteps, maxStepLength = 100, 500
	steps = steps[:min(len(steps), maxSteps)]
	for i, step := range steps {
		steps[i] = acp.Step{Content: headline(step.Content, maxStepLength), Status: headline(step.Status, maxStepLength)}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.commitMessageLocked(detail{Plan: steps})
}

// Started implements [acp.Observer].
func (r *recorder) Started(call acp.Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stored := llm.Call{ID: call.ID, Name: headline(call.Name, 200), Arguments: clip(cmp.Or(call.Input, "{}"), maxResultBytes)}
	r.commitMessageLocked(detail{Calls: []llm.Call{stored}, Action: actionOf(call, r.dir)})
}

// Finished implements [acp.Observer].
func (r *recorder) Finished(call acp.Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.commitMessageLocked(detail{})
	d := detail{CallID: call.ID, Tool: headline(call.Name, 200), IsError: call.Failed, Action: actionOf(call, r.dir)}
	r.commitLocked(func(e *store.ChatEdit) {
		e.Workers = 0
		e.Append(RoleTool, cmp.Or(clip(call.Output, maxResultBytes), noOutput), d.encode())
	})
}

// saveDrafts shows followers the text that is arriving, until ctx ends.
func (r *recorder) saveDrafts(ctx context.Context) {
	whenRaised(ctx, r.textGrew, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		c := r.turn.chat
		_ = r.turn.service.DB.SetChatDraft(ctx, c.ID, c.Lease, r.turn.partial) // The next commit meets the same failure.
	})
}

// finish commits the last message, answers the calls that the agent left open, and ends
// its work. ctx is the turn's, and isAnswered says that the agent ended its turn by itself.
func (r *recorder) finish(ctx context.Context, isAnswered bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.stop()
	r.commitMessageLocked(detail{})
	outcome := outcomeInterrupted
	if isAnswered {
		outcome = "The agent ended its turn without a result for this call."
	} else if ctx.Err() == nil && r.ending == nil {
		outcome = "The agent stopped during this call, so its outcome is unknown. It was not repeated."
	}
	r.commitLocked(func(e *store.ChatEdit) {
		for _, call := range r.turn.history.unanswered() {
			appendResult(e, call, outcome, !isAnswered)
		}
		if isAnswered {
			e.Agent.Answered = true
		}
		setApproval(e, "")
	})
}
