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

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// A Conn is one connection to a server, shared by any number of callers.
type Conn struct {
	spec      *Spec
	transport transport
	hello     atomic.Pointer[Hello] // set by the handshake
	stale     wake.Flag             // the listing may have changed
	heard     atomic.Int64          // messages received
	timedOut  atomic.Bool           // a call timed out since the last message
	ctx       context.Context       // ends, with the cause, when the connection is lost
	lose      context.CancelCauseFunc
	wg        sync.WaitGroup

	mu        sync.Mutex
	closed    bool
	lastID    int64
	calls     map[int64]*call
	inFlight  int         // the calls that have a client
	alarm     *time.Timer // nil unless a call may fall due
	cancelled []departed
	questions map[string]*question // by the server's request id
	watches   map[string]*watch    // by URI
	logLevel  string               // the level that a legacy server was set to
}

// A call is a request in flight. The goroutine that made it also delivers its
// notifications, so a slow client holds up nobody else.
type call struct {
	id       int64
	client   *Client // nil for Patchbay's own requests
	modern   bool
	header   http.Header
	progress wire.Raw // the client's token
	task     string   // the legacy task that the call asks about
	offset   int64    // where the request starts in a stdio stream
	abort    func()   // closes the request's HTTP exchange
	accepted func()   // called when a listen is acknowledged
	wake     wake.Flag

	// Guarded by Conn.mu.
	notes     []*wire.Message
	noteBytes int
	behind    []chan struct{} // closed once the notes so far are delivered
	asking    int
	deadline  time.Time // for a call that has a client
	overdue   bool
	done      bool
	result    wire.Object
	err       error
}

// A departed is a cancelled call, on which the server may still be working.
type departed struct {
	client string
	until  time.Time
}

const (
	// maxNoteBytes bounds the notifications that wait for one slow client.
	maxNoteBytes = 1 << 20
	// lingering is how long a cancelled call still counts as a possible cause
	// of a server's message.
	lingering = 3 * time.Second
)

func newConn(spec *Spec) *Conn {
	c := &Conn{spec: spec, stale: wake.NewFlag(),
		calls: map[int64]*call{}, questions: map[string]*question{}, watches: map[string]*watch{}}
	c.ctx, c.lose = context.WithCancelCause(context.Background())
	return c
}

func (c *Conn) modern() bool { return c.hello.Load().Version == wire.Modern }

// start runs f on a goroutine that close waits for, unless it is too late.
func (c *Conn) start(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.wg.Go(f)
	}
}

// open numbers a call and sends its request.
func (c *Conn) open(call *call, method string, params wire.Object) error {
	call.wake = wake.NewFlag()
	c.mu.Lock()
	switch limit := c.spec.Limits.CallsPerServer; {
	case c.closed || c.ctx.Err() != nil:
		c.mu.Unlock()
		return notSent{context.Cause(c.ctx)}
	case call.client != nil && c.inFlight >= limit:
		c.mu.Unlock()
		return &RefusedError{fmt.Sprintf("it already has %d calls in flight (limits.callsPerServer)", limit)}
	case call.client != nil:
		c.inFlight++
		c.renew(call)
	}
	c.lastID++
	call.id, call.offset = c.lastID, math.MaxInt64
	c.calls[call.id] = call
	c.mu.Unlock()

	id := wire.Int(call.id)
	if call.progress != nil {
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

// await delivers a call's notifications until it ends.
func (c *Conn) await(ctx context.Context, call *call) (wire.Object, error) {
	for {
		select {
		case <-call.wake:
		case <-ctx.Done():
			return nil, c.cancel(call, context.Cause(ctx))
		}
		c.mu.Lock()
		notes, behind, done, overdue := call.notes, call.behind, call.done, call.overdue
		call.notes, call.behind, call.noteBytes = nil, nil, 0
		c.mu.Unlock()
		for _, note := range notes {
			call.client.notify(note)
		}
		for _, turn := range behind {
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
	if !c.finish(call, nil, cause) {
		return cause
	}
	if call.client != nil {
		c.mu.Lock()
		now := time.Now()
		c.cancelled = slices.DeleteFunc(c.cancelled, func(d departed) bool {
			return d.client == call.client.ID || now.After(d.until)
		})
		c.cancelled = append(c.cancelled, departed{call.client.ID, now.Add(lingering)})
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
		c.inFlight--
	}
	if call.asking > 0 {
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

// find returns the open call that has this id or progress token, or nil.
func (c *Conn) find(id wire.Raw) *call {
	n, _ := wire.ParseInt(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[n]
}

// request makes a request of Patchbay's own, bounded only by ctx.
func (c *Conn) request(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
	return c.exchange(ctx, &call{modern: c.modern()}, method, params)
}

func (c *Conn) exchange(ctx context.Context, call *call, method string, params wire.Object) (wire.Object, error) {
	if call.modern {
		params = withClient(params, &Client{Capabilities: c.capabilities()})
	}
	if err := c.open(call, method, params); err != nil {
		return nil, err
	}
	return c.await(ctx, call)
}

// close ends the connection and its calls, and returns why it ended.
func (c *Conn) close(cause error) error {
	c.lose(cause)
	c.mu.Lock()
	if c.closed = true; c.alarm != nil {
		c.alarm.Stop()
	}
	c.mu.Unlock()
	cause = c.transport.close(context.Cause(c.ctx))
	c.mu.Lock()
	open := slices.Collect(maps.Values(c.calls))
	c.mu.Unlock()
	brief := withoutOutput(cause)
	for _, call := range open {
		if c.transport.unread(call) {
			c.finish(call, nil, notSent{brief})
		} else {
			c.finish(call, nil, brief)
		}
	}
	c.wg.Wait()
	return cause
}
