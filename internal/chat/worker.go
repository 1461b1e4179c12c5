package chat

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/store"
)

// A worker is the goroutine that holds a chat's lease for one turn. It has the
// runner take the turn, and then ends the turn in the same way for every runner.

const panicNotice = "The turn failed inside Patchbay, whose log has the cause. Send a message to try again."

// work takes a turn to its end or, at a shutdown, hands it back. After an error,
// such as the database's, the lease runs out and a new worker resumes the turn.
func (t *Turn) work(ctx context.Context) error {
	rows, err := t.service.DB.ChatMessages(context.WithoutCancel(ctx), t.chat.ID, t.chat.HistoryFrom, t.chat.LastMessage)
	if err != nil {
		return err
	}
	if err := t.readOwner(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	for _, row := range rows {
		t.history = append(t.history, decodeEntry(row))
	}

	if err := t.attachStart(ctx); err != nil {
		return err
	}

	var end Ending
	err = panics.Catch("the chat "+t.chat.ID, func() (err error) {
		end, err = t.service.Runner.TakeTurn(ctx, t)
		return err
	})
	switch {
	case err == nil:
	case errors.Is(err, panics.ErrPanicked):
		return t.failAfterPanic(ctx)
	case fault.KindOf(err) != fault.Internal:
		end = turnFailed(err)
	case ctx.Err() == nil || len(t.history.unanswered()) > 0:
		return err
	}

	attachDiff := t.readDiff(ctx)
	if shuttingDown(ctx) {
		return t.Commit(ctx, releaseLease)
	}
	if err := t.Commit(ctx, func(e *store.ChatEdit) {
		attachDiff(e)
		t.end(e, end)
	}); err != nil {
		return err
	}
	// ctx ends with the lease, which has just been given up.
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	t.service.stopOwnWorkspace(stopping, t.chat)
	return nil
}

// failAfterPanic ends the turn as failed. It answers the calls that the runner
// left open, because a model refuses a conversation that has any.
func (t *Turn) failAfterPanic(ctx context.Context) error {
	return t.Commit(ctx, func(e *store.ChatEdit) {
		appendLostResults(e, t.history.unanswered())
		t.end(e, Ending{Notice: panicNotice, Failed: true})
	})
}

func releaseLease(e *store.ChatEdit) {
	e.Lease = ""
	e.LeaseUntil = time.Time{}
	e.Workers = 0
}

// end records why the turn ended, gives up the lease, and begins the next turn
// if a message is waiting for it.
func (t *Turn) end(e *store.ChatEdit, end Ending) {
	interrupted := e.Status == store.ChatInterrupting
	releaseLease(e)
	e.Status = store.ChatWaiting
	e.Approval = ""
	e.Draft = ""
	if strings.TrimSpace(t.partial) != "" {
		e.Append(RoleAssistant, t.partial, nil)
	}
	switch {
	case interrupted:
		end = Ending{Notice: "The turn was interrupted."}
	case end.Failed:
		e.Status, e.LastError = store.ChatError, end.Notice
	case end.Limited:
		e.Limited, e.LastError = true, end.Notice
	}

	// deliver is how many queued messages begin the next turn.
	deliver := min(1, len(e.Queue))
	if e.Resume {
		deliver = len(e.Queue)
	} else if deliver > 0 && (interrupted || end.Failed || end.Limited) {
		deliver = 0
		end.Notice += " Queued messages will be delivered along with the next one."
	}
	reply := t.history.lastReply()
	e.Summary, e.Outcome = headline(reply, 300), outcomeOfReply(reply)
	if end.Notice != "" {
		e.Summary, e.Outcome = end.Notice, Stopped
		e.Append(RoleNotice, end.Notice, nil)
	}
	if deliver > 0 {
		beginTurn(e, deliver)
	}
}
