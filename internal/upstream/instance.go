package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// A Phase is where an instance is in its life.
type Phase string

// The phases. An instance that has Failed has never connected; like one that
// is Reconnecting, it keeps trying.
const (
	Connecting   Phase = "connecting"
	Ready        Phase = "ready"
	Reconnecting Phase = "reconnecting"
	Failed       Phase = "failed"
	NeedsAuth    Phase = "needs_auth"
	Stopped      Phase = "stopped"
)

// A State is an instance at one moment. It never changes.
type State struct {
	Phase Phase
	// Generation counts the connections made so far.
	Generation int
	// Listing is the latest, and outlasts the connection that gave it.
	Listing *Listing
	// Conn is set while the phase is Ready, and is where Listing came from.
	Conn *Conn
	// Err is why the last connection or attempt ended, and Failures how many
	// attempts in a row have failed.
	Err      error
	Failures int
}

const (
	// stableAfter is how long a connection must last to reset the backoff.
	stableAfter = 10 * time.Second
	// reconnectWait is how long a call waits for a server that is down.
	reconnectWait = 5 * time.Second
	// retryGap is the least pause between attempts that callers can ask for.
	retryGap = 200 * time.Millisecond
	// relistGap merges a storm of list changes.
	relistGap = 100 * time.Millisecond
)

// backoff returns the pause before a retry: none at first, then from 100 ms to
// 30 s, with jitter.
func backoff(retries int) time.Duration {
	if retries == 0 {
		return 0
	}
	d := min(100*time.Millisecond<<min(retries-1, 10), 30*time.Second)
	return d/2 + rand.N(d/2)
}

// An Instance keeps one process or session of a server connected. Only its own
// goroutine connects, lists and publishes, so a late answer on an old
// connection has nowhere to land.
type Instance struct {
	spec          Spec
	onPublish     func(*State)
	state         atomic.Pointer[State]
	changed       wake.Signal
	callerWaiting wake.Flag
	stop          context.CancelCauseFunc
	done          chan struct{}
	// relistAt is when the listing expires. Only the instance's goroutine uses it.
	relistAt time.Time
}

// Start begins to supervise a server, as soon as after is closed. known is
// what it last listed, or nil. published is called with each later state.
func Start(spec Spec, known *Listing, after <-chan struct{}, published func(*State)) *Instance {
	ctx, stop := context.WithCancelCause(context.Background())
	in := &Instance{spec: spec, onPublish: published, callerWaiting: wake.NewFlag(), stop: stop, done: make(chan struct{})}
	in.state.Store(&State{Phase: Connecting, Listing: known})
	go func() {
		defer close(in.done)
		if after != nil {
			<-after
		}
		in.run(ctx)
		in.publish(State{Phase: Stopped, Listing: in.State().Listing, Err: ErrStopped})
	}()
	return in
}

// Stop ends the instance. The channel is closed once its process has gone.
func (in *Instance) Stop() <-chan struct{} {
	in.stop(ErrStopped)
	return in.done
}

// State returns the latest state.
func (in *Instance) State() *State { return in.state.Load() }

func (in *Instance) publish(s State) {
	in.state.Store(&s)
	in.onPublish(&s)
	in.changed.Broadcast()
}

// Await returns a Ready state. It waits out an attempt that is under way, and
// gives a server that is down a moment to come back.
func (in *Instance) Await(ctx context.Context) (*State, error) {
	first := in.State()
	if first.usable() {
		return first, nil
	}
	began := time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, in.spec.connectTimeout()+time.Second, errors.New("it is still starting"))
	defer cancel()
	for {
		changed := in.changed.Wait()
		s := in.State()
		var giveUp <-chan time.Time
		switch {
		case s.usable():
			return s, nil
		case s.Phase == Stopped, s != first && s.Failures > 0 && (s.Phase == Failed || s.Phase == NeedsAuth):
			return nil, s.Err
		case s.Failures > 0:
			giveUp = time.After(reconnectWait - time.Since(began))
		}
		in.callerWaiting.Raise()
		select {
		case <-changed:
		case <-giveUp:
			return nil, s.Err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (s *State) usable() bool { return s.Phase == Ready && s.Conn.ctx.Err() == nil }

// run connects, serves the connection until it is lost, and connects again,
// until ctx ends. It is the instance's own goroutine.
func (in *Instance) run(ctx context.Context) {
	s, kind := *in.State(), detectHandshake
	retries := 0
	for in.waitBeforeRetry(ctx, backoff(retries)) {
		var conn *Conn
		var listing *Listing
		conn, listing, kind, s.Err = in.open(ctx, kind, s.Listing)
		if s.Err == nil {
			s = State{Phase: Ready, Generation: s.Generation + 1, Listing: listing, Conn: conn}
			began := time.Now()
			in.publish(s)
			in.serve(ctx, &s)
			s.Err, s.Conn = withoutOutput(conn.close(ErrStopped)), nil
			retries++
			if s.Generation == 1 || time.Since(began) > stableAfter {
				retries = 0
			}
		} else {
			retries++
			s.Failures++
		}
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(s.Err, ErrUnauthorized):
			s.Phase = NeedsAuth
		case s.Generation == 0:
			s.Phase = Failed
		default:
			s.Phase = Reconnecting
		}
		in.spec.Log.Printf("%v", withoutOutput(s.Err))
		in.publish(s)
	}
}

// waitBeforeRetry waits for d, or for less if a caller wants the server.
func (in *Instance) waitBeforeRetry(ctx context.Context, d time.Duration) bool {
	if !wake.Sleep(ctx, min(d, retryGap)) {
		return false
	}
	select {
	case <-time.After(d - retryGap):
	case <-in.callerWaiting:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (in *Instance) withConnectTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := in.spec.connectTimeout()
	setting := "limits.connectTimeout"
	if in.spec.Entry.ConnectTimeout > 0 {
		setting = "its entry's connectTimeout"
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %s (%s)", timeout, setting))
}

// open connects and lists. known is the last listing, or nil.
func (in *Instance) open(ctx context.Context, kind handshakeKind, known *Listing) (*Conn, *Listing, handshakeKind, error) {
	ctx, cancel := in.withConnectTimeout(ctx)
	defer cancel()
	conn, kind, err := connect(ctx, &in.spec, kind)
	if err != nil {
		return nil, nil, detectHandshake, err
	}
	listing, err := in.list(ctx, conn, known)
	if err != nil {
		return nil, nil, detectHandshake, conn.close(err)
	}
	return conn, listing, kind, nil
}

// list lists the server again. It returns known itself if nothing changed, so
// that readers can tell by comparing pointers.
func (in *Instance) list(ctx context.Context, conn *Conn, known *Listing) (*Listing, error) {
	listing, relistAfter, err := conn.list(ctx, known)
	// After a failure the caller tries again with a backoff, so no expiry is due.
	in.relistAt = time.Now().Add(cmp.Or(relistAfter, never))
	if err != nil || listing.equal(known) {
		return known, err
	}
	for _, warning := range listing.Warnings {
		in.spec.Log.Printf("%s", warning)
	}
	return listing, nil
}

// serve keeps s up to date until its connection is lost or ctx ends.
func (in *Instance) serve(ctx context.Context, s *State) {
	conn := s.Conn
	ctx, cancel := conn.whileOpen(ctx)
	defer cancel()
	check := time.NewTicker(in.spec.connectTimeout())
	defer check.Stop()
	expiry := time.NewTimer(time.Until(in.relistAt))
	defer expiry.Stop()
	var heard int64 // the count of messages at the last check
	failures := 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-check.C:
			if conn.received.Load() == heard {
				in.checkAlive(ctx, conn)
			}
			heard = conn.received.Load()
		case <-expiry.C:
			conn.listChanged.Raise()
		case <-conn.listChanged:
			listCtx, cancel := in.withConnectTimeout(ctx)
			listing, err := in.list(listCtx, conn, s.Listing)
			cancel()
			expiry.Reset(time.Until(in.relistAt))
			failures++
			if err == nil {
				failures = 0
			} else if ctx.Err() == nil {
				in.spec.Log.Printf("%v", err)
				conn.listChanged.Raise()
			}
			if listing != s.Listing {
				s.Listing = listing
				in.publish(*s)
			}
			wake.Sleep(ctx, max(relistGap, backoff(failures)))
		}
	}
}

// checkAlive drops a silent connection whose server has frozen. A server with
// calls in flight may only be busy, so it is left alone until one of them has
// timed out.
func (in *Instance) checkAlive(ctx context.Context, conn *Conn) {
	busy := func() bool {
		conn.mu.Lock()
		defer conn.mu.Unlock()
		return conn.inFlight.Total() > 0 && !conn.timedOut.Load()
	}
	heard, methods := conn.received.Load(), []string{wire.Ping, wire.ListTools}
	if conn.modern() {
		methods = []string{wire.Discover}
	}
	for _, method := range methods { // Not every server answers ping.
		if busy() {
			return
		}
		ctx, cancel := in.withConnectTimeout(ctx)
		_, err := conn.request(ctx, method, nil)
		cancel()
		// Any other refusal by HTTP status may be that of a successor, which
		// speaks another revision or wants a session.
		refusal, refused := errors.AsType[*wire.Error](err)
		if conn.received.Load() != heard || refused && refusal.Code == wire.CodeMethodNotFound && !conn.modern() {
			return
		}
	}
	if ctx.Err() == nil && !busy() {
		conn.disconnect(errors.New("the server stopped answering"))
	}
}
