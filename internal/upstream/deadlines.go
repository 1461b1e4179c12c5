package upstream

import (
	"cmp"
	"fmt"
	"time"
)

// All calls on a connection have the same timeout, so one timer serves them: a
// new call never falls due before an older one. A timer for each would cost a
// quick call a tenth more.

// resetDeadline gives a call its full time again. The caller holds c.mu.
func (c *Conn) resetDeadline(call *call) {
	timeout := c.callTimeout()
	call.deadline = time.Now().Add(timeout)
	if c.deadlineTimer == nil {
		c.deadlineTimer = time.AfterFunc(timeout, c.wakeOverdueCalls)
	}
}

// wakeOverdueCalls wakes the calls that are due, and sets the timer for the next. A call
// does not run out of time while its client is being asked something.
func (c *Conn) wakeOverdueCalls() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	var next time.Time
	for _, call := range c.calls {
		if call.client == nil {
			continue
		}
		if call.openQuestions > 0 {
			c.resetDeadline(call)
		}
		if !call.deadline.After(now) {
			call.overdue = true
			call.wake.Raise()
		} else if next.IsZero() || call.deadline.Before(next) {
			next = call.deadline
		}
	}
	c.deadlineTimer = nil
	if !next.IsZero() && !c.closed {
		c.deadlineTimer = time.AfterFunc(next.Sub(now), c.wakeOverdueCalls)
	}
}

// timeOut cancels a call that is overdue.
func (c *Conn) timeOut(call *call) error {
	c.timedOut.Store(true)
	return c.cancel(call, fmt.Errorf(`no answer within %s (the entry's "timeout", or limits.callTimeout)`, c.callTimeout()))
}

func (c *Conn) callTimeout() time.Duration {
	return time.Duration(cmp.Or(c.spec.Entry.Timeout, c.spec.Limits.CallTimeout))
}
