package fleet

import (
	"cmp"
	"errors"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/upstream"
)

// defaultIdleTimeout is how long an instance that started on demand waits for a call.
const defaultIdleTimeout = 10 * time.Minute

// A slot holds the instance of a server for one scope.
type slot struct {
	// startedBy is the user whose call started the instance, if any did. server.mu guards it.
	startedBy string

	server *Server
	scope  Scope
	// launched is closed once instance or err is set. After that neither of them
	// changes, and they can be read without a lock.
	launched chan struct{}
	// offer is the latest of the instance's listings that has been checked
	// against the pins. offerChecked is broadcast when there is a new one.
	offer        atomic.Pointer[catalog.Offer]
	offerChecked wake.Signal
	// refused says that the server refused the credentials on the latest call.
	refused atomic.Bool

	// The fields below are guarded by server.mu.
	instance *upstream.Instance
	// err is why there is no instance.
	err error
	// version is that of the credentials with which the instance was launched.
	version credentials.Version
	leases  int
	// lastUsed is zero for an instance that was started only to be listed.
	lastUsed time.Time
	// idleTimer is nil for an instance that never idles out.
	idleTimer *time.Timer
}

// start fills a scope's slot, and launches its instance in the background.
// client is the one that a session's instance may reach outside any call. The
// caller holds s.mu, and invalidates.
func (s *Server) start(scope Scope, client *upstream.Client) *slot {
	sl := &slot{server: s, scope: scope, launched: make(chan struct{})}
	sl.offer.Store(cmp.Or(s.offers[s.listingOwner(scope)], catalog.Unknown))
	if timeout := s.idleTimeout(); timeout > 0 {
		sl.idleTimer = time.AfterFunc(timeout, sl.stopIfIdle)
	}
	s.slots[scope] = sl
	s.fleet.background.Go(func() { sl.launch(client) })
	return sl
}

// launch reads the credentials and starts the instance. The slot is already in
// place, so a change of credentials during the reading stops it.
func (sl *slot) launch(client *upstream.Client) {
	s := sl.server
	spec, version, err := s.specFor(s.fleet.closing, sl.scope)
	spec.Owner = client

	s.mu.Lock()
	sl.version = version
	switch {
	case s.slots[sl.scope] != sl:
		sl.err = upstream.ErrStopped
	case err != nil:
		sl.err = err
	default:
		var known *upstream.Listing
		if offer := sl.offer.Load(); offer != catalog.Unknown {
			known = offer.Listing
		}
		sl.instance = upstream.Start(spec, known, s.stopping[sl.scope], sl.onState)
	}
	s.mu.Unlock()

	// Whoever waited for the launch must find its outcome in the next view.
	s.fleet.invalidate()
	close(sl.launched)
}

// stop empties a slot. The caller holds s.mu, and invalidates.
func (s *Server) stop(sl *slot) {
	delete(s.slots, sl.scope)
	if sl.idleTimer != nil {
		sl.idleTimer.Stop()
	}
	if sl.instance == nil {
		return
	}
	gone := sl.instance.Stop()
	s.stopping[sl.scope] = gone
	s.fleet.background.Go(func() {
		<-gone
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.stopping[sl.scope] == gone {
			delete(s.stopping, sl.scope)
		}
	})
}

// describe fills in the state of the slot's instance. The caller holds server.mu.
func (sl *slot) describe(described *catalog.Server) {
	switch {
	case errors.As(sl.err, new(*credentials.MissingError)):
		described.State = catalog.NeedsAuth
		described.Err = sl.err
		described.Offer = catalog.Unknown
	case sl.err != nil:
		described.State = catalog.Failed
		described.Err = sl.err
	case sl.instance == nil:
		described.State = catalog.Connecting
	default:
		state := sl.instance.State()
		described.State = catalog.State(state.Phase)
		described.Err = state.Err
		described.Failures = state.Failures
		described.Offer = sl.offer.Load()
		if state.Phase == upstream.Ready && described.Offer.Listing != state.Listing && described.Offer == catalog.Unknown {
			described.State = catalog.Connecting // Its first listing is still being checked.
		}
	}
}

// onState runs on the instance's goroutine with each state that it reaches.
func (sl *slot) onState(state *upstream.State) {
	s := sl.server
	sl.noteConnection(state.Phase)
	if state.Phase != upstream.Ready {
		s.fleet.invalidate()
		return
	}
	isNews := sl.adoptListing(state.Listing)
	s.fleet.invalidate()
	sl.offerChecked.Broadcast()
	if isNews && s.startsOnDemand() {
		s.storeListing(s.listingOwner(sl.scope), state.Listing)
	}
}

// adoptListing checks a listing against the pins, and makes the result the
// slot's offer. It reports whether that also became its owner's latest offer.
func (sl *slot) adoptListing(listing *upstream.Listing) (isNews bool) {
	s := sl.server
	owner := s.listingOwner(sl.scope)
	offer := sl.offer.Load()
	if offer.Listing != listing {
		s.pinsMu.Lock()
		defer s.pinsMu.Unlock()
		offer = s.checkPins(owner, listing)
		sl.offer.Store(offer)
		if len(offer.Held) > 0 && owner != review.Everyone {
			defer s.recheckPinsSoon() // Other users may already have what is now held.
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[sl.scope] != sl {
		return false
	}
	offer = sl.offer.Load()
	// What one project, session or workspace adds to the list is not shown to others.
	speaksForOwner := sl.scope == Scope{User: owner} || s.offers[owner] == nil || s.Share == config.ShareUser
	isNews = speaksForOwner && !s.InProject() && s.offers[owner] != offer
	if isNews {
		s.offers[owner] = offer
	}
	if s.startsOnDemand() && sl.lastUsed.IsZero() {
		s.stop(sl)
	}
	// A server may run only in a real project. Then the attempt to list it without one can end.
	lister := s.slots[Scope{}]
	if isNews && s.startsOnDemand() && lister != nil && lister.lastUsed.IsZero() {
		s.stop(lister)
	}
	return isNews
}

// idleTimeout returns how long an instance may go unused, or 0 for ever.
func (s *Server) idleTimeout() time.Duration {
	switch {
	case s.Entry.IdleTimeout > 0 || !s.startsOnDemand():
		return time.Duration(s.Entry.IdleTimeout)
	case s.Share == config.ShareSession:
		return time.Duration(s.fleet.Roster().Config.Limits.SessionTimeout)
	}
	return defaultIdleTimeout
}

// stopIfIdle stops an instance that nobody has used for the idle timeout. One
// that is still trying for the server's first listing goes on trying.
func (sl *slot) stopIfIdle() {
	s := sl.server
	s.mu.Lock()
	defer s.mu.Unlock()
	timeout := s.idleTimeout()
	remaining := timeout - time.Since(sl.lastUsed)
	awaitsFirstListing := sl.scope == Scope{} && s.offers[vault.Everyone] == nil
	switch {
	case s.slots[sl.scope] != sl:
	case sl.leases > 0 || awaitsFirstListing:
		sl.idleTimer.Reset(timeout)
	case remaining > 0:
		sl.idleTimer.Reset(remaining)
	default:
		s.stop(sl)
		s.fleet.invalidate()
	}
}
