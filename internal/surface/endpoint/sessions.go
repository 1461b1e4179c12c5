package endpoint

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/gateway"
)

// evictableAfter is how long a session must have been unused for a new one to
// take its place when there is no room. Its client can always start again.
const evictableAfter = time.Minute

var errNoSession = fault.NotFound.Errorf("the session has ended; send initialize to start a new one")

// sessions are the open sessions.
type sessions struct {
	mu     sync.RWMutex
	byID   map[string]*session
	byUser share.Tally
	closed bool
}

// find returns a session to the token, and on the route, that opened it.
func (t *sessions) find(id string, caller gateway.Caller) (*session, error) {
	t.mu.RLock()
	s := t.byID[id]
	t.mu.RUnlock()
	if s == nil || s.caller.TokenID != caller.TokenID || s.caller.UserID != caller.UserID || !s.caller.Route.HasPathOf(caller.Route) {
		return nil, errNoSession
	}
	return s, nil
}

// add registers a session. If there are as many as the limit allows, it first
// ends the one that has been idle for longest.
func (t *sessions) add(s *session, limit int) error {
	if oldest := t.longestIdle(s.caller.UserID, limit); oldest != nil {
		oldest.end(errNoSession)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.closed:
		return fault.Unavailable.Errorf("%w", errShuttingDown)
	case !t.byUser.Admits(s.caller.UserID, limit):
		return fault.Exhausted.Errorf("there already are %d sessions, and you have your share of them (limits.sessions)", limit)
	case t.byID == nil:
		t.byID = map[string]*session{}
	}
	t.byID[s.ID] = s
	t.byUser.Add(s.caller.UserID, 1)
	return nil
}

// longestIdle returns the session to end so that a new one fits. It returns nil
// if there is room, or none has been idle for evictableAfter. It spares the
// sessions of other users who have less than their share.
func (t *sessions) longestIdle(user string, limit int) (longestIdle *session) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if len(t.byID) < limit {
		return nil
	}
	longest := evictableAfter
	for _, s := range t.byID {
		isSpared := s.caller.UserID != user && t.byUser.Admits(s.caller.UserID, limit)
		if idle := s.idle(); idle > longest && !isSpared {
			longestIdle, longest = s, idle
		}
	}
	return longestIdle
}

func (t *sessions) remove(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[s.ID] != nil {
		delete(t.byID, s.ID)
		t.byUser.Add(s.caller.UserID, -1)
	}
}

func (t *sessions) close() {
	t.mu.Lock()
	t.closed = true
	open := slices.Collect(maps.Values(t.byID))
	t.mu.Unlock()
	for _, s := range open {
		s.end(errShuttingDown)
	}
}

// Sessions counts the open sessions.
func (e *Endpoint) Sessions() int {
	e.sessions.mu.RLock()
	defer e.sessions.mu.RUnlock()
	return len(e.sessions.byID)
}

// openSession starts a session that lasts until it is ended or abandoned, or
// its token is revoked.
func (e *Endpoint) openSession(caller gateway.Caller, setUp ...func(*session)) (*session, error) {
	s := &session{endpoint: e, caller: caller, outbox: newOutbox(), lastUsed: time.Now()}
	s.ID = e.ReplicaHandle(rand.Text())
	s.caller.Client.ID, s.caller.Client.Link, s.caller.Session = s.ID, s, &gateway.Session{ID: s.ID}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	for _, f := range setUp {
		f(s)
	}
	limits := e.Gateway.Config().Limits
	if err := e.sessions.add(s, limits.Sessions); err != nil {
		s.cancel(err)
		return nil, err
	}
	e.wg.Go(func() {
		defer caller.OnRevoke(func() { s.end(auth.ErrRevoked) })()
		timeout := time.Duration(limits.SessionTimeout)
		for rest := timeout; rest > 0 && wake.Sleep(s.ctx, rest); {
			rest = timeout - s.idle()
		}
		s.end(errNoSession)
	})
	return s, nil
}

// oneRequestSession holds the state of a request that belongs to no session.
func (e *Endpoint) oneRequestSession(ctx context.Context, caller gateway.Caller) *session {
	return &session{endpoint: e, caller: caller, ctx: ctx}
}
