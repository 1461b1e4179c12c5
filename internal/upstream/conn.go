package upstream

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// A Conn is one connection to a server, shared by any number of callers.
type Conn struct {
	spec      *Spec
	transport transport
	// hello is nil until the handshake has succeeded.
	hello atomic.Pointer[Hello]
	// listChanged asks the instance to list the server again.
	listChanged wake.Flag
	// received counts the server's messages, and timedOut is set if a call has
	// timed out since the last one. Together they tell that a server has frozen.
	received atomic.Int64
	timedOut atomic.Bool
	// ctx ends when the connection is lost, with the cause given to disconnect.
	ctx        context.Context
	disconnect context.CancelCauseFunc
	wg         sync.WaitGroup

	// mu guards the fields below, and those of each call that say so.
	mu            sync.Mutex
	closed        bool
	lastID        int64
	calls         map[int64]*call
	inFlight      share.Tally // by user, the calls that have a client
	deadlineTimer *time.Timer // nil unless a call may fall due
	cancelled     []cancelledCall
	questions     map[string]*question // by the server's request id
	watches       map[string]*watch    // by URI
	logLevel      string               // the level that a legacy server was set to
}

// A call is a request in flight. The goroutine that made it also delivers its
// notifications, so a slow client holds up nobody else.
type call struct {
	id             int64
	client         *Client // nil for Patchbay's own requests
	user           string
	keeper         Keeper
	modern         bool
	header         http.Header
	progressToken  wire.Raw // the client's token
	task           string   // the legacy task that the call asks about
	others         int      // the calls that were in flight when it was made
	offset         int64    // where the request starts in a stdio stream
	abort          func()   // closes the request's HTTP exchange
	onAcknowledged func()   // called when a listen is acknowledged
	wake           wake.Flag

	// Guarded by Conn.mu.
	notifications     []*wire.Message
	notificationBytes int
	waitingQuestions  []chan struct{} // each is closed once the notifications before it are delivered
	openQuestions     int
	deadline          time.Time // for a call that has a client
	overdue           bool
	done              bool
	result            wire.Object
	err               error
}

// A cancelledCall is a call that its client gave up, and on which the server
// may still be working.
type cancelledCall struct {
	client string
	until  time.Time
}

const (
	// maxNotificationBytes bounds the notifications that wait for one slow client.
	maxNotificationBytes = 1 << 20
	// cancelledCallWindow is how long a cancelled call still counts as a possible cause
	// of a server's message.
	cancelledCallWindow = 3 * time.Second
)

func newConn(spec *Spec) *Conn {
	c := &Conn{spec: spec, listChanged: wake.NewFlag(),
		calls: map[int64]*call{}, questions: map[string]*question{}, watches: map[string]*watch{}}
	c.ctx, c.disconnect = context.WithCancelCause(context.Background())
	return c
}

func (c *Conn) modern() bool { return c.hello.Load().Version == wire.Modern }

// goUnlessClosed runs f on a goroutine that close waits for. It does nothing
// once the connection is closed.
func (c *Conn) goUnlessClosed(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.wg.Go(f)
	}
}

// sendRequest gives a call its id, registers it, and sends its request.
func (c *Conn) sendRequest(call *call, method string, params wire.Object) error {
	call.wake = wake.NewFlag()
	c.mu.Lock()
	switch limit := c.spec.Limits.CallsPerServer; {
	case c.closed || c.ctx.Err() != nil:
		c.mu.Unlock()
		return notSent{error: context.Cause(c.ctx)}
	case call.client != nil && !c.inFlight.Admits(call.user, limit):
		c.mu.Unlock()
		return &RefusedError{Reason: fmt.Sprintf("it already has %d calls in flight, and you have your share of them (limits.callsPerServer)", limit)}
	case call.client != nil:
		call.others = c.inFlight.Total()
		c.inFlight.Add(call.user, 1)
		c.resetDeadline(call)
	}
	c.lastID++
	call.id, call.offset = c.lastID, math.MaxInt64
	c.calls[call.id] = call
	c.mu.Unlock()

	id := wire.Int(call.id)
	if call.progressToken != nil {
		params = params.WithMeta(params.Meta().With("progressToken", id))
	}
	err := c.transport.send(&wire.Message{ID: id, Method: method, Params: params}, call)
	if err != nil {
		c.finish(call, nil, err)
	}
	return err
}

// A RefusedError is a request that was turned away before it was sent.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return e.Reason }

// await passes a call's notifications to its client until the call ends, and
// returns its outcome.
func (c *Conn) await(ctx context.Context, call *call) (wire.Object, error) {
	for {
		select {
		case <-call.wake:
		case <-ctx.Done():
			return nil, c.cancel(call, context.Cause(ctx))
		}
		c.mu.Lock()
		notifications, questions, done, overdue := call.notifications, call.waitingQuestions, call.done, call.overdue
		call.notifications, call.waitingQuestions, call.notificationBytes = nil, nil, 0
		c.mu.Unlock()
		for _, note := range notifications {
			call.client.notify(note)
		}
		for _, turn := range questions {
			close(turn)
		}
		if done {
			return call.result, call.err
		} else if overdue {
			return nil, c.timeOut(call)
		}
	}
}

// cancel tells the server that nobody waits for a call, and returns cause.
func (c *Conn) cancel(call *call, cause error) error {
	wasOpen := c.finish(call, nil, cause)
	if !wasOpen {
		return cause
	}
	if call.client != nil {
		c.mu.Lock()
		now := time.Now()
		c.cancelled = slices.DeleteFunc(c.cancelled, func(d cancelledCall) bool {
			return d.client == call.client.ID || now.After(d.until)
		})
		c.cancelled = append(c.cancelled, cancelledCall{client: call.client.ID, until: now.Add(cancelledCallWindow)})
		c.mu.Unlock()
	}
	// For a modern request over HTTP, closing the stream is the cancellation.
	if (call.abort == nil || !call.modern) && c.hello.Load() != nil {
		_ = c.transport.send(wire.Cancellation(wire.Int(call.id), cause.Error()), nil) // Best effort.
	}
	if call.abort != nil {
		call.abort()
	}
	return cause
}

// finish ends a call, and reports whether it was still open.
func (c *Conn) finish(call *call, result wire.Object, err error) bool {
	c.mu.Lock()
	if call.done {
		c.mu.Unlock()
		return false
	}
	call.done, call.result, call.err = true, result, err
	delete(c.calls, call.id)
	if call.client != nil {
		c.inFlight.Add(call.user, -1)
	}
	if call.openQuestions > 0 {
		for _, q := range c.questions {
			if q.call == call {
				q.withdraw()
			}
		}
	}
	c.mu.Unlock()
	call.wake.Raise()
	return true
}

func (c *Conn) finished(call *call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return call.done
}

// findCall returns the open call that has this id or progress token, or nil.
func (c *Conn) findCall(id wire.Raw) *call {
	n, _ := wire.ParseInt(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[n]
}

// request makes a request of Patchbay's own, bounded only by ctx.
func (c *Conn) request(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
	return c.exchange(ctx, &call{modern: c.modern()}, method, params)
}

// exchange sends a request of Patchbay's own as this call, and waits for its
// answer.
func (c *Conn) exchange(ctx context.Context, call *call, method string, params wire.Object) (wire.Object, error) {
	if call.modern {
		params = withClient(params, &Client{Capabilities: c.capabilities()})
	}
	if err := c.sendRequest(call, method, params); err != nil {
		return nil, err
	}
	return c.await(ctx, call)
}

// close ends the connection and its calls, and returns why it ended.
func (c *Conn) close(cause error) error {
	c.disconnect(cause)
	c.mu.Lock()
	c.closed = true
	if c.deadlineTimer != nil {
		c.deadlineTimer.Stop()
	}
	c.mu.Unlock()
	cause = c.transport.close(context.Cause(c.ctx))
	c.mu.Lock()
	open := slices.Collect(maps.Values(c.calls))
	c.mu.Unlock()
	brief := withoutOutput(cause)
	for _, call := range open {
		if c.transport.neverRead(call) {
			c.finish(call, nil, notSent{error: brief})
		} else {
			c.finish(call, nil, brief)
		}
	}
	c.wg.Wait()
	return cause
}
