package gateway

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream"
)

// defaultIdle is how long an instance that started on demand waits for a call.
const defaultIdle = 10 * time.Minute

// A slot holds the instance of a server for one scope.
type slot struct {
	server   *server
	scope    scope
	instance *upstream.Instance
	err      error // why there is no instance
	offer    atomic.Pointer[catalog.Offer]
	version  version     // of the credentials that it was started with
	refused  atomic.Bool // the server refused them on the latest call

	// Guarded by server.mu.
	leases   int
	lastUsed time.Time // zero if it was only started to be listed
	timer    *time.Timer
}

// start fills a scope's slot. The caller holds s.mu, and invalidates.
func (s *server) start(ctx context.Context, sc scope, owner *upstream.Client) *slot {
	sl := &slot{server: s, scope: sc}
	s.slots[sc] = sl
	known := cmp.Or(s.known[s.lister(sc)], catalog.Unknown)
	sl.offer.Store(known)
	spec, err := sl.spec(ctx, owner)
	if sl.err = err; err == nil {
		var listing *upstream.Listing
		if known != catalog.Unknown {
			listing = known.Listing
		}
		sl.instance = upstream.Start(spec, listing, s.stopping[sc], sl.published)
	}
	if idle := s.idleTimeout(); idle > 0 {
		sl.timer = time.AfterFunc(idle, sl.expire)
	}
	return sl
}

// stop empties a slot. The caller holds s.mu, and invalidates.
func (s *server) stop(sl *slot) {
	delete(s.slots, sl.scope)
	if sl.timer != nil {
		sl.timer.Stop()
	}
	if sl.instance == nil {
		return
	}
	gone := sl.instance.Stop()
	s.stopping[sl.scope] = gone
	s.gateway.wg.Go(func() {
		<-gone
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.stopping[sl.scope] == gone {
			delete(s.stopping, sl.scope)
		}
	})
}

func (s *server) idleTimeout() time.Duration {
	switch {
	case s.entry.IdleTimeout > 0 || !s.onDemand():
		return time.Duration(s.entry.IdleTimeout)
	case s.share == config.ShareSession:
		return time.Duration(s.gateway.Config().Limits.SessionTimeout)
	}
	return defaultIdle
}

// offerOf indexes one of the instance's listings, once.
func (sl *slot) offerOf(listing *upstream.Listing) *catalog.Offer {
	if offer := sl.offer.Load(); offer.Listing == listing {
		return offer
	} else if listing == nil {
		return catalog.Unknown
	}
	s := sl.server
	s.judging.Lock()
	defer s.judging.Unlock()
	offer := sl.offer.Load()
	if offer.Listing != listing {
		offer = s.index(s.lister(sl.scope), listing)
		sl.offer.Store(offer)
	}
	return offer
}

// published runs on the instance's goroutine with each state that it reaches.
func (sl *slot) published(state *upstream.State) {
	s := sl.server
	defer s.gateway.invalidate()
	if sl.judge(state); state.Phase != upstream.Ready {
		return
	}
	sl.offerOf(state.Listing) // The slow part needs no lock.
	s.mu.Lock()
	offer, lister := sl.offerOf(state.Listing), s.lister(sl.scope)
	// What one project, session or workspace adds to the list is its own affair.
	speaksForAll := sl.scope == scope{user: lister} || s.known[lister] == nil || s.share == config.ShareUser
	news := s.slots[sl.scope] == sl && speaksForAll && !s.inProject() && s.known[lister] != offer
	if news {
		s.known[lister] = offer
	}
	if s.slots[sl.scope] == sl && s.onDemand() && sl.lastUsed.IsZero() {
		s.stop(sl)
	}
	s.mu.Unlock()
	if news && s.onDemand() {
		s.remember(lister, state.Listing)
	}
}

// expire stops an instance that nobody has used for the idle timeout. One that
// is still trying for its first listing goes on trying.
func (sl *slot) expire() {
	s := sl.server
	s.mu.Lock()
	defer s.mu.Unlock()
	idle := s.idleTimeout()
	switch rest := idle - time.Since(sl.lastUsed); {
	case s.slots[sl.scope] != sl:
	case sl.leases > 0 || sl.scope == scope{} && s.known[""] == nil:
		sl.timer.Reset(idle)
	case rest > 0:
		sl.timer.Reset(rest)
	default:
		s.stop(sl)
		s.gateway.invalidate()
	}
}

// lease returns the slot of a scope, started if need be, and keeps it from
// idling out until release. owner is the client that a session's scope is for.
func (s *server) lease(ctx context.Context, sc scope, owner *upstream.Client) (*slot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retired {
		return nil, upstream.ErrStopped
	}
	sl := s.slots[sc]
	if sl != nil && sl.err != nil && errors.Is(sl.err, errVault) {
		s.stop(sl)
		sl = nil
	}
	if sl == nil {
		if err := s.makeRoom(); err != nil {
			return nil, err
		}
		if sc.session == "" {
			owner = nil
		}
		sl = s.start(ctx, sc, owner)
		s.gateway.invalidate()
	}
	if sl.err != nil {
		return nil, sl.err
	}
	if sl.leases++; sl.timer != nil {
		sl.lastUsed = time.Now()
	}
	return sl, nil
}

func (sl *slot) release() {
	sl.server.mu.Lock()
	defer sl.server.mu.Unlock()
	if sl.leases--; sl.timer != nil {
		sl.lastUsed = time.Now()
	}
}

// makeRoom stops the longest idle instance if the server has all that it may.
// A session's is never taken, since its client relies on the state in it.
func (s *server) makeRoom() error {
	limit, running := s.gateway.Config().Limits.InstancesPerServer, 0
	var oldest *slot
	for _, sl := range s.slots {
		if sl.instance == nil {
			continue
		}
		if running++; sl.leases == 0 && sl.scope.session == "" && (oldest == nil || sl.lastUsed.Before(oldest.lastUsed)) {
			oldest = sl
		}
	}
	switch {
	case running < limit:
	case oldest != nil:
		s.stop(oldest)
	default:
		return fault.Exhausted.Errorf("it already runs %d instances (limits.instancesPerServer)", limit)
	}
	return nil
}

// each calls f, under the lock, with every slot whose scope is selected.
func (s *server) each(selected func(scope) bool, f func(*slot)) (found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sc, sl := range s.slots {
		if selected(sc) {
			f(sl)
			found = true
		}
	}
	return found
}
