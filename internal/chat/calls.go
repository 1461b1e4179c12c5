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

	// drain is how long a call may go on at shutdown, to spare it an unknown outcome.
	drain = 5 * time.Second
)

// What the model is told of a call that gave no result of its own.
const (
	outcomeUnknown = "Patchbay stopped during this call, so its outcome is unknown: it may have run, wholly or in part, or still be running. It was not repeated. Check what it did before you run it again."
	outcomeCut     = "The call was interrupted. It may have run, wholly or in part."
	outcomeNotRun  = "The call was not run, because the work was interrupted before it. Make it again if it is still needed."
	outcomeCutOff  = "The call was not run, because your reply ended early. Make it again, in smaller parts if it was long."
)

func answer(e *store.ChatEdit, call llm.Call, text string, isError bool, images ...llm.Image) {
	e.Append(RoleTool, cmp.Or(text, "(no output)"), detail{CallID: call.ID, Tool: call.Name, IsError: isError, Images: images}.encode())
}

// settleLostCalls answers the calls that a dead worker left. Calls run one at a
// time, each after the last one's result is committed, so only the first of
// them can have started, and not even that one if it awaited approval.
func (w *worker) settleLostCalls(ctx context.Context) error {
	calls := w.history.unanswered()
	if len(calls) == 0 {
		return nil
	}
	if w.chat.Approval != "" {
		if err := w.commit(ctx, func(e *store.ChatEdit) { hold(e, "") }); err != nil {
			return err
		}
		return w.runCalls(ctx, llm.Finished)
	}
	return w.commit(ctx, func(e *store.ChatEdit) {
		answer(e, calls[0], outcomeUnknown, true)
		for _, call := range calls[1:] {
			answer(e, call, outcomeNotRun, true)
		}
		e.Append(RoleNotice, fmt.Sprintf("Patchbay restarted during a call of %s. Its outcome is unknown, and it was not repeated.", calls[0].Name), nil)
		hold(e, "")
	})
}

// runCalls runs the calls of the last reply, and leaves none without a result
// except at a shutdown during an approval, which the next worker asks for again.
func (w *worker) runCalls(ctx context.Context, stop llm.Stop) error {
	for calls := w.history.unanswered(); len(calls) > 0; calls = calls[1:] {
		if stop != llm.Finished || w.stopped(ctx) {
			return w.commit(ctx, func(e *store.ChatEdit) {
				for _, call := range calls {
					if stop != llm.Finished {
						answer(e, call, outcomeCutOff, true)
					} else {
						answer(e, call, outcomeNotRun, true)
					}
				}
			})
		}
		call := calls[0]
		result, file := w.call(ctx, call)
		if w.chat.Approval != "" && ctx.Err() != nil {
			if handingBack(ctx) {
				return nil
			}
			result = failure(outcomeNotRun)
		}
		if err := w.commit(ctx, func(e *store.ChatEdit) {
			answer(e, call, clip(result.Text, min(maxResultBytes, w.model.window()/2)), result.IsError, result.Images...)
			if result.Refused {
				e.Append(RoleNotice, fmt.Sprintf("A call of %s was refused: %s", call.Name, headline(result.Text, 300)), nil)
			}
			if file.name != "" {
				e.Attach(file.name, file.content)
			}
			e.WorkspaceID = cmp.Or(e.WorkspaceID, result.Workspace)
			hold(e, "")
		}); err != nil {
			return err
		}
	}
	return nil
}

// hold records the approval that a call awaits, or that it awaits none.
func hold(e *store.ChatEdit, approval string) {
	if e.Approval = approval; e.Status == store.ChatInterrupting {
		return
	}
	if e.Status = store.ChatRunning; approval != "" {
		e.Status = store.ChatRequiresAction
	}
}

func (w *worker) call(ctx context.Context, call llm.Call) (Result, attachment) {
	args, ok := call.Object()
	if !ok {
		return failure("The arguments are not a JSON object, so the call was not run."), attachment{}
	}
	if call.Name == attachTool {
		return w.attachFile(ctx, args)
	}

	callCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	var parked atomic.Bool
	defer context.AfterFunc(ctx, func() {
		if handingBack(ctx) && !parked.Load() {
			wake.Sleep(callCtx, drain)
		}
		cancel()
	})()
	result := w.Tools.Call(callCtx, w.chat, call.Name, args, func(approval string) {
		parked.Store(approval != "")
		if err := w.commit(ctx, func(e *store.ChatEdit) {
			if hold(e, approval); approval != "" {
				e.Append(RoleNotice, fmt.Sprintf("A call of %s awaits a person's approval: `patchbay approvals approve %s`.", call.Name, approval), nil)
			}
		}); err != nil {
			cancel()
		}
	})
	if result.IsError && callCtx.Err() != nil {
		result.Text, result.Refused = outcomeCut, false
	}
	return result, attachment{}
}

func failure(format string, args ...any) Result {
	return Result{Text: fmt.Sprintf(format, args...), IsError: true}
}
