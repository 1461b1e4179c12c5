package chat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/store"
)

// maxLostWorkers is how often a step may end its worker, or its daemon, before
// the chat says so instead of trying for ever.
const maxLostWorkers = 5

// A worker takes one turn of one chat, from wherever the last worker left it.
// While it holds the lease nobody else appends to the transcript.
type worker struct {
	*Service
	chat    store.Chat // as last committed
	history history

	model        model
	tools        []llm.Tool
	instructions string // of the tools' servers
	partial      string // of a reply that was cut short
}

// An ending is how a turn ended. The zero value is the model's having finished.
type ending struct {
	notice          string
	failed, limited bool
}

// commit applies an edit if this worker still holds the lease. It outlives ctx,
// since what a cancelled step did must be recorded too.
func (w *worker) commit(ctx context.Context, edit func(*store.ChatEdit)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	e, err := w.DB.EditChat(ctx, w.chat.ID, func(e *store.ChatEdit) error {
		if e.Lease != w.chat.Lease {
			return errLeaseLost
		}
		e.LeaseUntil, e.Draft = time.Now().Add(w.leaseTime()), w.partial
		edit(e)
		return nil
	})
	if err != nil {
		return err
	}
	w.chat = e.Chat
	for _, m := range e.Appended {
		if m.Role == roleSummary {
			w.history = nil
		}
		w.history = append(w.history, decode(m))
	}
	return nil
}

func (w *worker) notice(ctx context.Context, format string, args ...any) error {
	return w.commit(ctx, func(e *store.ChatEdit) { e.Append(RoleNotice, fmt.Sprintf(format, args...), nil) })
}

// stopped reports whether the turn must take no further step.
func (w *worker) stopped(ctx context.Context) bool {
	return ctx.Err() != nil || w.chat.Status == store.ChatInterrupting
}

// run ends the turn or, at shutdown, hands it back. After an error, such as
// the database's, the lease runs out and a new worker resumes.
func (w *worker) run(ctx context.Context) error {
	rows, err := w.DB.ChatMessages(context.WithoutCancel(ctx), w.chat.ID, w.chat.HistoryFrom, w.chat.LastMessage)
	if err != nil {
		return err
	}
	for _, row := range rows {
		w.history = append(w.history, decode(row))
	}
	if err := w.settleLostCalls(ctx); err != nil {
		return err
	}

	end, err := w.turn(ctx)
	if _, ok := errors.AsType[*llm.Error](err); ok {
		end = ending{notice: fmt.Sprintf("The model %q failed: %v. Send a message to try again.", w.chat.Model, strings.TrimSuffix(err.Error(), ".")), failed: true}
	} else if fault.KindOf(err) != fault.Internal {
		end = ending{notice: "The turn failed: " + err.Error(), failed: true}
	} else if err != nil && (ctx.Err() == nil || len(w.history.unanswered()) > 0) {
		return err
	}

	attach := w.attachDiff(ctx)
	if handingBack(ctx) {
		return w.commit(ctx, func(e *store.ChatEdit) { e.Lease, e.LeaseUntil, e.Workers = "", time.Time{}, 0 })
	}
	return w.commit(ctx, func(e *store.ChatEdit) {
		attach(e)
		w.endTurn(e, end)
	})
}

// turn takes steps until the turn ends or is stopped.
func (w *worker) turn(ctx context.Context) (ending, error) {
	prepared, workspace := false, ""
	for !w.stopped(ctx) {
		// The last worker may have died between the final reply and the turn's end.
		if reply := w.history.last(RoleAssistant); reply.Calls == nil && reply.ID > w.history.last(RoleUser).ID {
			break
		}
		if w.chat.Workers > maxLostWorkers {
			return ending{notice: "The turn keeps failing inside Patchbay, whose log has the cause. Send a message to try again.", failed: true}, nil
		}
		if reason := w.overLimit(w.chat); reason != "" {
			return ending{notice: reason, limited: true}, nil
		}
		if !prepared || workspace != w.chat.WorkspaceID {
			if err := w.prepare(ctx); err != nil {
				return ending{}, err
			}
			prepared, workspace = true, w.chat.WorkspaceID
		}
		reply, err := w.step(ctx)
		switch {
		case err != nil:
			return ending{}, err
		case reply.Calls != nil:
			if err := w.runCalls(ctx, reply.Stop); err != nil {
				return ending{}, err
			}
		case reply.Stop == llm.Truncated:
			return ending{notice: "The reply was cut off at the model's limit on output. Send a message to have it go on."}, nil
		case reply.Stop == llm.Refused:
			return ending{notice: "The model declined to answer."}, nil
		case reply.Text == "":
			return ending{notice: "The model ended its turn without a reply."}, nil
		}
	}
	return ending{}, nil
}

// step commits the model's next reply, after making room for it.
func (w *worker) step(ctx context.Context) (reply llm.Reply, err error) {
	// Each time, so that disabling a model or removing a key takes effect.
	if w.model, err = w.Models.resolve(ctx, w.chat.OwnerID, w.chat.Model); err != nil {
		return reply, err
	}
	if w.nearlyFull() {
		if err := w.compact(ctx); err != nil {
			return reply, err
		}
	}
	reply, err = w.ask(ctx, w.request())
	if tooLong(err) && len(w.history.messages(0)) > 1 {
		if err = w.compact(ctx); err == nil {
			reply, err = w.ask(ctx, w.request())
		}
	}
	if err != nil {
		return reply, err
	}
	if strings.TrimSpace(reply.Text) == "" {
		reply.Text = ""
	}
	return reply, w.commit(ctx, func(e *store.ChatEdit) {
		e.Workers = 0
		e.TurnSteps++
		e.Usage.Steps++
		w.model.charge(&e.Usage, w.used(reply))
		if reply.Text != "" || reply.Calls != nil {
			e.Append(RoleAssistant, reply.Text, detail{Calls: reply.Calls, Native: reply.Native, Tokens: reply.Usage.Total()}.encode())
		}
	})
}

func (w *worker) request() llm.Request {
	return llm.Request{
		Model: w.model.Model.Model, MaxTokens: w.model.MaxOutputTokens,
		System: w.system(), Tools: w.tools, Messages: w.history.messages(w.chat.ImagesFrom),
	}
}

// endTurn says why the turn ended, gives up the lease, and begins the next turn
// if a message waits for it.
func (w *worker) endTurn(e *store.ChatEdit, end ending) {
	interrupted := e.Status == store.ChatInterrupting
	e.Status, e.Lease, e.LeaseUntil, e.Approval, e.Workers = store.ChatWaiting, "", time.Time{}, "", 0
	if e.Draft = ""; strings.TrimSpace(w.partial) != "" {
		e.Append(RoleAssistant, w.partial, nil)
	}
	switch {
	case interrupted:
		end = ending{notice: "The turn was interrupted."}
	case end.failed:
		e.Status, e.LastError = store.ChatError, end.notice
	case end.limited:
		e.Limited, e.LastError = true, end.notice
	}

	next := min(1, len(e.Queue))
	if e.Resume {
		next = len(e.Queue)
	} else if next > 0 && (interrupted || end.failed || end.limited) {
		next, end.notice = 0, end.notice+" Queued messages will be delivered along with the next one."
	}
	e.Summary = headline(w.history.last(RoleAssistant).Text, 300)
	if end.notice != "" {
		e.Summary = end.notice
		e.Append(RoleNotice, end.notice, nil)
	}
	if next > 0 {
		beginTurn(e, next)
	}
}
