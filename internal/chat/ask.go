package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	maxAttempts   = 8
	maxRetryAfter = 15 * time.Minute
)

// ask gets one reply, trying again after failures that may pass. It calls
// request for each attempt, since what the provider refused is left out of the next.
func (t *loopTurn) ask(ctx context.Context, request func() llm.Request) (llm.Reply, error) {
	backoff := cmp.Or(t.firstRetry, 500*time.Millisecond)
	for attempt := 1; ; attempt, backoff = attempt+1, 2*backoff {
		req := request()
		reply, err := t.stream(ctx, req)
		if err == nil {
			return reply, nil
		}
		failure, _ := errors.AsType[*llm.Error](err)
		if remedy := t.remedyFor(failure, req); remedy != nil {
			t.DiscardPartialReply()
			if err := t.Commit(ctx, remedy); err != nil {
				return reply, err
			}
			return t.ask(ctx, request)
		}
		retry := failure != nil && failure.Temporary && attempt < maxAttempts && failure.RetryAfter <= maxRetryAfter
		var pause time.Duration
		if retry {
			t.DiscardPartialReply()
			pause = max(failure.RetryAfter, backoff+rand.N(backoff/2))
		}
		if err := t.Commit(ctx, func(e *store.ChatEdit) {
			t.model.charge(&e.Usage, reply.Usage)
			if retry && (attempt == 1 || pause > 10*time.Second) {
				rounded := pause.Round(100 * time.Millisecond)
				e.Append(RoleNotice, fmt.Sprintf("The model's provider failed (%v). Trying again in %v.", failure, rounded), nil)
			}
		}); err != nil {
			return reply, err
		}
		if !retry {
			return reply, err
		}
		if !wake.Sleep(ctx, pause) {
			return reply, ctx.Err()
		}
	}
}

// stream makes one request, and keeps the chat's draft up with the reply.
func (t *loopTurn) stream(ctx context.Context, req llm.Request) (llm.Reply, error) {
	if req.TextOnly {
		return t.model.provider.Stream(ctx, req, func(string) {})
	}
	var reply llm.Reply
	err := t.StreamReply(ctx, func(write func(string)) (err error) {
		reply, err = t.model.provider.Stream(ctx, req, write)
		return err
	})
	return reply, err
}
