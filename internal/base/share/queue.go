package share

import (
	"context"
	"slices"
	"sync"
)

// A Queue is a [Tally] at which those who do not fit wait their turn. Each
// holder is served in the order of their own requests, and holds up nobody
// else. An amount that is larger than the limit is given when it is alone.
// The zero value is ready to use.
type Queue struct {
	mu      sync.Mutex
	tally   Tally
	waiting []*waiter
}

type waiter struct {
	holder        string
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
	lease := &Lease{queue: q, holder: holder, amount: amount}
	w := &waiter{holder: holder, amount: amount, limit: limit, admitted: make(chan struct{})}
	q.mu.Lock()
	q.waiting = append(q.waiting, w)
	q.admit()
	q.mu.Unlock()

	select {
	case <-w.admitted:
		return lease, nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting, w)
	if i < 0 { // It was admitted at the last moment.
		return lease, nil
	}
	q.waiting = slices.Delete(q.waiting, i, i+1)
	q.admit()
	return nil, context.Cause(ctx)
}

// admit lets in each waiter who fits, unless their holder has an earlier
// request that does not. The caller holds q.mu.
func (q *Queue) admit() {
	blocked := map[string]bool{}
	q.waiting = slices.DeleteFunc(q.waiting, func(w *waiter) bool {
		if blocked[w.holder] {
			return false
		}
		if !q.tally.fits(w.holder, w.amount, w.limit) {
			blocked[w.holder] = true
			return false
		}
		q.tally.Add(w.holder, w.amount)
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

// Shrink gives back what the lease holds beyond an amount.
func (l *Lease) Shrink(amount int) {
	if l == nil {
		return
	}
	q := l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if amount < l.amount {
		q.tally.Add(l.holder, amount-l.amount)
		l.amount = amount
		q.admit()
	}
}

// Release gives everything back. Releasing again does nothing.
func (l *Lease) Release() { l.Shrink(0) }
