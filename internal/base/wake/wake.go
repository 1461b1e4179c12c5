// Package wake tells goroutines that something changed. A wake-up carries no
// data, so nothing queues and nothing can overflow: the woken reread.
package wake

import (
	"context"
	"iter"
	"reflect"
	"sync"
	"time"
)

// A Signal wakes any number of waiters. Its zero value is ready to use.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Wait returns a channel that the next Broadcast closes. Call it before
// reading the state that it guards, so that no change falls between the two.
func (s *Signal) Wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Broadcast wakes every waiter.
func (s *Signal) Broadcast() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Changes yields at once and then after each change, until ctx ends. Changes
// that come within gap of the last yield are merged into one.
func (s *Signal) Changes(ctx context.Context, gap time.Duration) iter.Seq[struct{}] {
	return Any(ctx, gap, s)
}

// Any is [Signal.Changes] for several signals at once.
func Any(ctx context.Context, gap time.Duration, signals ...*Signal) iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		for {
			cases := []reflect.SelectCase{{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())}}
			for _, s := range signals {
				cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(s.Wait())})
			}
			if !yield(struct{}{}) || !Sleep(ctx, gap) {
				return
			}
			if chosen, _, _ := reflect.Select(cases); chosen == 0 {
				return
			}
		}
	}
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// A Flag wakes one goroutine. Raising it again before that goroutine has
// received from it does nothing.
type Flag chan struct{}

// NewFlag returns a lowered flag.
func NewFlag() Flag { return make(Flag, 1) }

// Raise raises the flag without blocking.
func (f Flag) Raise() {
	select {
	case f <- struct{}{}:
	default:
	}
}
