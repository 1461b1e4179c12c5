package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	maxAttempts   = 8
	maxRetryAfter = 15 * time.Minute
	// draftInterval is how often followers get more of a reply.
	draftInterval = 120 * time.Millisecond
)

// ask gets one reply, trying again after failures that may pass.
func (w *worker) ask(ctx context.Context, req llm.Request) (llm.Reply, error) {
	backoff := cmp.Or(w.timing.retry, 500*time.Millisecond)
	for attempt := 1; ; attempt, backoff = attempt+1, 2*backoff {
		reply, err := w.stream(ctx, req)
		if err == nil {
			return reply, nil
		}
		failure, _ := errors.AsType[*llm.Error](err)
		if failure != nil && failure.MayBeImages() && hasImages(req) {
			return w.askWithoutImages(ctx, req, failure)
		}
		retry := failure != nil && failure.Temporary && attempt < maxAttempts && failure.RetryAfter <= maxRetryAfter
		var pause time.Duration
		if retry {
			w.partial, pause = "", max(failure.RetryAfter, backoff+rand.N(backoff/2))
		}
		if err := w.commit(ctx, func(e *store.ChatEdit) {
			w.model.charge(&e.Usage, reply.Usage)
			if retry && (attempt == 1 || pause > 10*time.Second) {
				e.Append(RoleNotice, fmt.Sprintf("The model's provider failed (%v). Trying again in %v.", failure, pause.Round(100*time.Millisecond)), nil)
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

func hasImages(req llm.Request) bool {
	return slices.ContainsFunc(req.Messages, func(m llm.Message) bool { return m.Images != nil })
}

// askWithoutImages leaves out, for good, the images that the conversation has
// so far. Otherwise a model that takes none, or one bad image, would end it.
func (w *worker) askWithoutImages(ctx context.Context, req llm.Request, refusal *llm.Error) (llm.Reply, error) {
	w.partial = ""
	if err := w.commit(ctx, func(e *store.ChatEdit) {
		e.Append(RoleNotice, fmt.Sprintf("The model refused a request with images (%v), so it goes on without them.", refusal), nil)
		e.ImagesFrom = e.LastMessage
	}); err != nil {
		return llm.Reply{}, err
	}
	for i, m := range req.Messages {
		req.Messages[i] = withoutImages(m)
	}
	return w.ask(ctx, req)
}

// stream makes one request, and keeps the chat's draft up with the reply.
func (w *worker) stream(ctx context.Context, req llm.Request) (llm.Reply, error) {
	if req.TextOnly {
		return w.model.provider.Stream(ctx, req, func(string) {})
	}
	var (
		mu     sync.Mutex
		text   strings.Builder
		grew   = wake.NewFlag()
		saving sync.WaitGroup
	)
	streaming, stop := context.WithCancel(ctx)
	saving.Go(func() {
		for {
			select {
			case <-grew:
			case <-streaming.Done():
			}
			if !wake.Sleep(streaming, draftInterval) {
				return
			}
			mu.Lock()
			draft := text.String()
			mu.Unlock()
			_ = w.DB.SetChatDraft(ctx, w.chat.ID, w.chat.Lease, draft) // the next commit meets the same failure
		}
	})
	reply, err := w.model.provider.Stream(ctx, req, func(delta string) {
		mu.Lock()
		defer mu.Unlock()
		text.WriteString(delta)
		grew.Raise()
	})
	stop()
	saving.Wait()
	if w.partial = ""; err != nil {
		w.partial = text.String()
	}
	return reply, err
}
