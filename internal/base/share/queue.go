package share

import (
	"context"
	"slices"
	"sync"
)

// A Queue is a [Tally] at which those who do not fit wait their turn. Each
// holder is served in the order of their own requests, and holds up nobody
// else. A holder's oldest lease never waits, so every holder makes progress
// whatever the others keep. The zero value is ready to use.
type Queue struct {
	mu      sync.Mutex
	tally   Tally
	leases  map[string][]*Lease // by holder, oldest first
	waiting []*waiter
}

type waiter struct {
	lease         *Lease
	amount, limit int
	admitted      chan struct{}
}

// A Lease is an amount that has been taken from a queue. A nil one holds nothing.
type Lease struct {
	queue  *Queue
	holder string
	amount int // guarded by queue.mu
}

// Take waits until an amount fits under a limit. If ctx ends first, it returns the cause.
func (q *Queue) Take(ctx context.Context, holder string, amount, limit int) (*Lease, error) {
	lease := &Lease{queue: q, holder: holder}
	q.mu.Lock()
	if q.leases == nil {
		q.leases = map[string][]*Lease{}
	}
	q.leases[holder] = append(q.leases[holder], lease)
	q.mu.Unlock()
	if err := lease.Grow(ctx, amount, limit); err != nil {
		lease.Release()
		return nil, err
	}
	return lease, nil
}

// Grow is [Queue.Take] for a lease that needs more.
func (l *Lease) Grow(ctx context.Context, amount, limit int) error {
	q := l.queue
	w := &waiter{lease: l, amount: amount, limit: limit, admitted: make(chan struct{})}
	q.mu.Lock()
	q.waiting = append(q.waiting, w)
	q.admit()
	q.mu.Unlock()

	select {
	case <-w.admitted:
		return nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting, w)
	if i < 0 { // It was admitted at the last moment.
		return nil
	}
	q.waiting = slices.Delete(q.waiting, i, i+1)
	q.admit()
	return context.Cause(ctx)
}

// admit lets in each waiter who fits, unless their holder has an earlier
// request that does not. The caller holds q.mu.
func (q *Queue) admit() {
	blocked := map[string]bool{}
	q.waiting = slices.DeleteFunc(q.waiting, func(w *waiter) bool {
		holder := w.lease.holder
		isOldest := q.leases[holder][0] == w.lease
		if !isOldest && (blocked[holder] || !q.tally.fits(holder, w.amount, w.limit)) {
			blocked[holder] = true
			return false
		}
		q.tally.Add(holder, w.amount)
		w.lease.amount += w.amount
		close(w.admitted)
		return true
	})
}

// IsContended reports whether anyone is waiting.
func (q *Queue) IsContended() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) > 0
}

// Release gives the amount back. Releasing again does nothing.
func (l *Lease) Release() {
	if l == nil {
		return
	}
	q := l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.leases[l.holder], l)
	if i < 0 {
		return
	}
	q.leases[l.holder] = slices.Delete(q.leases[l.holder], i, i+1)
	if len(q.leases[l.holder]) == 0 {
		delete(q.leases, l.holder)
	}
	q.tally.Add(l.holder, -l.amount)
	q.admit()
}
