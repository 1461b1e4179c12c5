package chat

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	maxResultBytes = 64 << 10

	// shutdownGrace is how long a call may go on at shutdown, to spare it an unknown outcome.
	shutdownGrace = 5 * time.Second
)

// The model is told one of these about a call that gave no result of its own.
const (
	outcomeUnknown = "Patchbay stopped during this call, so its outcome is unknown: it may have run, wholly or in part, or still be running. " +
		"It was not repeated. Check what it did before you run it again."
	outcomeInterrupted = "The call was interrupted. It may have run, wholly or in part."
	outcomeNotRun      = "The call was not run, because the work was interrupted before it. Make it again if it is still needed."
	outcomeReplyEnded  = "The call was not run, because your reply ended early. Make it again, in smaller parts if it was long."
)

const noOutput = "(no output)"

func approvalNotice(tool, approval string) string {
	return fmt.Sprintf("A call of %s awaits a person's approval: `patchbay approvals approve %s`.", tool, approval)
}

// appendResult adds the result of a call to the transcript.
func appendResult(e *store.ChatEdit, call llm.Call, text string, isError bool, images ...llm.Image) {
	e.Append(RoleTool, cmp.Or(text, noOutput), detail{CallID: call.ID, Tool: call.Name, IsError: isError, Images: images}.encode())
}

// appendLostResults answers calls that were left open, of which only the first can have started.
func appendLostResults(e *store.ChatEdit, calls []llm.Call) {
	for i, call := range calls {
		outcome := outcomeNotRun
		if i == 0 {
			outcome = outcomeUnknown
		}
		appendResult(e, call, outcome, true)
	}
}

// answerLostCalls answers the calls that a dead worker left. Calls run one at a
// time, each after the last one's result is committed, so only the first of
// them can have started, and not even that one if it awaited approval.
func (t *loopTurn) answerLostCalls(ctx context.Context) error {
	calls := t.history.unanswered()
	if len(calls) == 0 {
		return nil
	}
	if t.chat.Approval != "" {
		if err := t.Commit(ctx, func(e *store.ChatEdit) { setApproval(e, "") }); err != nil {
			return err
		}
		return t.runCalls(ctx, llm.Finished)
	}
	return t.Commit(ctx, func(e *store.ChatEdit) {
		appendLostResults(e, calls)
		notice := fmt.Sprintf("Patchbay restarted during a call of %s. Its outcome is unknown, and it was not repeated.", calls[0].Name)
		e.Append(RoleNotice, notice, nil)
		setApproval(e, "")
	})
}

// runCalls runs the calls of the last reply, and leaves none without a result
// except at a shutdown during an approval, which the next worker asks for again.
func (t *loopTurn) runCalls(ctx context.Context, stop llm.Stop) error {
	for calls := t.history.unanswered(); len(calls) > 0; calls = calls[1:] {
		if stop != llm.Finished || t.Stopped(ctx) {
			return t.Commit(ctx, func(e *store.ChatEdit) {
				for _, call := range calls {
					if stop != llm.Finished {
						appendResult(e, call, outcomeReplyEnded, true)
					} else {
						appendResult(e, call, outcomeNotRun, true)
					}
				}
			})
		}
		call := calls[0]
		result, file := t.call(ctx, call)
		if t.chat.Approval != "" && ctx.Err() != nil {
			if shuttingDown(ctx) {
				return nil
			}
			result = failure(outcomeNotRun)
		}
		if err := t.Commit(ctx, func(e *store.ChatEdit) {
			appendResult(e, call, clip(result.Text, min(maxResultBytes, t.model.Window()/2)), result.IsError, result.Images...)
			if result.Refused {
				e.Append(RoleNotice, fmt.Sprintf("A call of %s was refused: %s", call.Name, headline(result.Text, 300)), nil)
			}
			if file.name != "" {
				e.Attach(file.name, file.content)
			}
			adoptWorkspace(e, result.Workspace)
			setApproval(e, "")
		}); err != nil {
			return err
		}
	}
	return nil
}

// setApproval records the approval that a call awaits, or that it awaits none.
func setApproval(e *store.ChatEdit, approval string) {
	e.Approval = approval
	if e.Status == store.ChatInterrupting {
		return
	}
	e.Status = store.ChatRunning
	if approval != "" {
		e.Status = store.ChatRequiresAction
	}
}

// call runs one call. An interrupt ends it at once. A shutdown gives it
// shutdownGrace to finish, unless it is only waiting for an approval.
func (t *loopTurn) call(ctx context.Context, call llm.Call) (Result, attachment) {
	args, ok := call.Object()
	if !ok {
		return failure("The arguments are not a JSON object, so the call was not run."), attachment{}
	}
	if call.Name == attachTool {
		return t.attachFile(ctx, args)
	}

	callCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	var awaitingApproval atomic.Bool
	defer context.AfterFunc(ctx, func() {
		if shuttingDown(ctx) && !awaitingApproval.Load() {
			wake.Sleep(callCtx, shutdownGrace)
		}
		cancel()
	})()
	result := t.Tools.Call(callCtx, t.chat, call.Name, args, func(approval string) {
		awaitingApproval.Store(approval != "")
		if err := t.Commit(ctx, func(e *store.ChatEdit) {
			setApproval(e, approval)
			if approval != "" {
				e.Append(RoleNotice, approvalNotice(call.Name, approval), nil)
			}
		}); err != nil {
			cancel()
		}
	})
	if result.IsError && callCtx.Err() != nil {
		result.Text, result.Refused = outcomeInterrupted, false
	}
	return result, attachment{}
}

func failure(format string, args ...any) Result {
	return Result{Text: fmt.Sprintf(format, args...), IsError: true}
}
