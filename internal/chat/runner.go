package chat

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
)

// A Runner takes the turns of chats. [Loop] is Patchbay's own, and [Harness] has
// a coding agent take them. A runner decides what is said and done in a turn, and
// nothing else: the transcript, the queue, the lease, the limits and the stream to
// followers belong to the [Turn].
type Runner interface {
	// TakeTurn works until the turn ends or [Turn.Stopped] is true. An earlier
	// runner may have died during the same turn, so it starts from what the
	// transcript holds.
	//
	// An error made by package fault ends the turn, and the user is shown it. After
	// any other error the lease runs out, and the turn is taken up again.
	TakeTurn(ctx context.Context, turn *Turn) (Ending, error)
}

// An Ending says how a turn ended. The zero value means that the agent finished.
type Ending struct {
	// Notice is added to the transcript.
	Notice string
	// Failed puts the chat into the error state.
	Failed bool
	// Limited says that a limit stopped the turn, which goes on if the limit is raised.
	Limited bool
}

// maxLostWorkers is how often one step may end its worker, or its daemon, before
// the chat fails instead of trying for ever.
const maxLostWorkers = 5

// draftInterval is how often followers get more of a reply.
const draftInterval = 120 * time.Millisecond

// A Turn is a runner's hold on one chat. While it has the chat's lease, nobody
// else appends to the transcript. Only one goroutine may use it at a time.
type Turn struct {
	service *Service
	// chat and history are as they were last committed.
	chat    store.Chat
	history history
	// owner is the chat's user, as budgets last saw them.
	owner store.User
	// partial is the text of a reply that was cut short. If it is still set when
	// the turn ends, it is added to the transcript.
	partial string
}

// Chat returns the chat as it was last committed.
func (t *Turn) Chat() store.Chat { return t.chat }

// Commit applies an edit if this turn still holds the lease, and renews the
// lease. It outlives ctx, since what a cancelled step did must be recorded too.
func (t *Turn) Commit(ctx context.Context, edit func(*store.ChatEdit)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	committed, err := t.service.DB.EditChat(ctx, t.chat.ID, func(e *store.ChatEdit) error {
		if e.Lease != t.chat.Lease {
			return errLeaseLost
		}
		e.LeaseUntil = time.Now().Add(t.service.leaseTime())
		e.Draft = t.partial
		edit(e)
		return nil
	})
	if err != nil {
		return err
	}
	t.chargeOwner(ctx, t.chat.Usage, committed.Usage)
	t.chat = committed.Chat
	for _, m := range committed.Appended {
		if m.Role == roleSummary {
			t.history = nil
		}
		t.history = append(t.history, decodeEntry(m))
	}
	return nil
}

// CommitStep is [Turn.Commit] for an edit that completes one step of the agent.
// The step counts towards the chat's limit, and shows that the turn makes progress.
func (t *Turn) CommitStep(ctx context.Context, edit func(*store.ChatEdit)) error {
	return t.Commit(ctx, func(e *store.ChatEdit) {
		e.Workers = 0
		e.TurnSteps++
		e.Usage.Steps++
		edit(e)
	})
}

// Notice adds a message to the transcript that people read and the agent does not.
func (t *Turn) Notice(ctx context.Context, format string, args ...any) error {
	return t.Commit(ctx, func(e *store.ChatEdit) { e.Append(RoleNotice, fmt.Sprintf(format, args...), nil) })
}

// Stopped reports whether the turn was interrupted, lost its lease or met a
// shutdown. The runner must then take no further step.
func (t *Turn) Stopped(ctx context.Context) bool {
	return ctx.Err() != nil || t.chat.Status == store.ChatInterrupting
}

// CheckLimits reports whether the chat may take another step. If it may not, the
// runner returns the Ending, which says why.
func (t *Turn) CheckLimits() (end Ending, mayStep bool) {
	if t.chat.Workers > maxLostWorkers {
		return Ending{Notice: "The turn keeps failing inside Patchbay, whose log has the cause. Send a message to try again.", Failed: true}, false
	}
	if t.owner.Disabled { // The turn began just as their other chats were interrupted.
		return Ending{Notice: "The chat's owner is disabled."}, false
	}
	if reason := cmp.Or(t.budgetReached(), t.service.overLimit(t.chat)); reason != "" {
		return Ending{Notice: reason, Limited: true}, false
	}
	return Ending{}, true
}

// StreamReply calls produce, and shows followers the text that it passes to
// write as the chat's draft. If produce fails, the text so far is kept as a reply
// that was cut short. Otherwise the runner commits the whole reply itself.
func (t *Turn) StreamReply(ctx context.Context, produce func(write func(delta string)) error) error {
	draft := &draft{grew: wake.NewFlag()}
	err := func() error {
		streaming, stop := context.WithCancel(ctx)
		var saver sync.WaitGroup
		defer saver.Wait()
		defer stop()
		id, lease := t.chat.ID, t.chat.Lease
		save := func() {
			_ = t.service.DB.SetChatDraft(ctx, id, lease, draft.String()) // The next commit meets the same failure.
		}
		saver.Go(func() { panics.Log("saving a chat's draft", func() { whenRaised(streaming, draft.grew, save) }) })
		return produce(draft.write)
	}()
	t.partial = ""
	if err != nil {
		t.partial = draft.String()
	}
	return err
}

// DiscardPartialReply forgets a reply that was cut short, because it will be asked for again.
func (t *Turn) DiscardPartialReply() { t.partial = "" }

// A draft is the text of a reply that is still arriving.
type draft struct {
	grew wake.Flag

	mu   sync.Mutex
	text strings.Builder
}

func (d *draft) write(delta string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.text.WriteString(delta)
	d.grew.Raise()
}

func (d *draft) String() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.text.String()
}

// whenRaised calls save after a flag is raised, at most once in each draftInterval, until ctx ends.
func whenRaised(ctx context.Context, grew wake.Flag, save func()) {
	for {
		select {
		case <-grew:
		case <-ctx.Done():
		}
		if !wake.Sleep(ctx, draftInterval) {
			return
		}
		save()
	}
}
