package chat

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/store"
)

// maxWorkers bounds the turns that one replica runs at once. More wait, unless their owner has less than a share of them.
const maxWorkers = 1000

func (s *Service) leaseTime() time.Duration { return cmp.Or(s.lease, 6*time.Second) }

// These are the causes with which a worker's context ends, other than at a shutdown.
var (
	errInterrupted = errors.New("interrupted")
	errLeaseLost   = errors.New("another worker holds the chat's lease")
)

// shuttingDown reports whether a worker's context ended for a shutdown.
func shuttingDown(ctx context.Context) bool {
	cause := context.Cause(ctx)
	return cause != nil && !errors.Is(cause, errInterrupted) && !errors.Is(cause, errLeaseLost)
}

// Run gives each busy chat a worker until ctx ends. It then waits for the
// workers to hand their chats back, for the next daemon to resume at once.
func (s *Service) Run(ctx context.Context) {
	d := dispatcher{Service: s, workers: map[string]context.CancelCauseFunc{}}
	defer d.running.Wait()
	for {
		changed := s.Changed().Wait()
		var busy bool
		err := panics.Catch("the dispatcher of chats", func() (err error) {
			busy, err = d.dispatch(ctx)
			return err
		})
		if err != nil && ctx.Err() == nil {
			slog.Warn("chats are stalled", "error", err)
		}
		// Nothing announces that a lease has run out, so the dispatcher polls while any chat is busy.
		pause := time.Minute
		if busy || err != nil {
			pause = s.leaseTime() / 8
		}
		select {
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// A dispatcher makes this replica's workers match the leases in the database.
type dispatcher struct {
	*Service
	renewed time.Time
	running sync.WaitGroup

	// mu guards workers, which maps each lease held here to what cancels its worker.
	mu      sync.Mutex
	workers map[string]context.CancelCauseFunc
}

// dispatch renews the leases held here, claims free ones, and cancels the workers
// that were interrupted or have lost theirs. It reports whether any chat is busy.
func (d *dispatcher) dispatch(ctx context.Context) (busy bool, err error) {
	d.mu.Lock()
	mine := maps.Clone(d.workers)
	d.mu.Unlock()
	if len(mine) > 0 && time.Since(d.renewed) > d.leaseTime()/4 {
		d.renewed = time.Now()
		if err := d.DB.RenewChatLeases(ctx, slices.Collect(maps.Keys(mine)), d.renewed.Add(d.leaseTime())); err != nil {
			return true, err
		}
	}
	leases, err := d.DB.ChatLeases(ctx)
	if err != nil {
		return true, err
	}
	var byOwner share.Tally
	for _, l := range leases {
		if mine[l.Lease] != nil {
			byOwner.Add(l.OwnerID, 1)
		}
	}
	for _, l := range leases {
		if cancel, ok := mine[l.Lease]; ok {
			delete(mine, l.Lease)
			if l.Status == store.ChatInterrupting {
				cancel(errInterrupted)
			}
		} else if time.Now().After(l.Until) && (byOwner.Admits(l.OwnerID, maxWorkers) || l.Status == store.ChatInterrupting) {
			byOwner.Add(l.OwnerID, 1)
			err = cmp.Or(err, d.claim(ctx, l.ChatID))
		}
	}
	for _, cancel := range mine {
		cancel(errLeaseLost)
	}
	return len(leases) > 0, err
}

// claim starts a worker for a chat, unless another replica was quicker.
func (d *dispatcher) claim(ctx context.Context, id string) error {
	lease := rand.Text()
	e, err := d.DB.EditChat(ctx, id, func(e *store.ChatEdit) error {
		if !e.Status.Busy() || time.Now().Before(e.LeaseUntil) {
			return errLeaseLost
		}
		e.Lease, e.LeaseUntil = lease, time.Now().Add(d.leaseTime())
		e.Workers++
		if e.Status != store.ChatInterrupting {
			e.Draft = "" // The reply will be asked for again.
		}
		return nil
	})
	if errors.Is(err, errLeaseLost) {
		return nil
	} else if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.workers[lease] = cancel
	d.running.Go(func() {
		defer cancel(nil)
		turn := &Turn{service: d.Service, chat: e.Chat, partial: e.Draft}
		err := panics.Catch("the chat "+id, func() error { return turn.work(ctx) })
		if err != nil {
			slog.Warn("a chat will resume from its last step", "chat", id, "error", err)
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.workers, lease)
	})
	return nil
}
