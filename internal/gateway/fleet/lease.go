package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A Lease is a caller's use of one instance. The instance does not idle out,
// and is not stopped to make room, until the lease is released.
type Lease struct{ slot *slot }

// Lease returns a lease on the instance that serves a caller, and starts that
// instance if need be. client, if not nil, is how an instance that belongs to
// the caller's session reaches it outside any call.
//
// The error upstream.ErrStopped means that the server or the instance has been
// replaced, and that the caller should look the server up again.
func (s *Server) Lease(ctx context.Context, caller Scope, client *upstream.Client) (Lease, error) {
	sl, isLaunched, err := s.acquire(s.instanceScope(caller), caller.User, client)
	if errors.Is(err, upstream.ErrStopped) {
		<-s.replaced
	}
	if err != nil {
		return Lease{}, err
	}
	lease := Lease{slot: sl}
	if isLaunched {
		return lease, nil
	}
	select {
	case <-sl.launched:
		err = sl.err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		lease.Release()
		return Lease{}, err
	}
	return lease, nil
}

// acquire counts one more lease on a scope's slot, which it starts if need be.
func (s *Server) acquire(scope Scope, user string, client *upstream.Client) (sl *slot, isLaunched bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retired {
		return nil, false, upstream.ErrStopped
	}
	sl = s.slots[scope]
	if sl != nil && sl.err != nil {
		if !errors.Is(sl.err, credentials.ErrUnreadable) {
			return nil, false, sl.err
		}
		s.stop(sl) // The vault may answer this time.
		sl = nil
	}
	if sl == nil {
		if err := s.makeRoom(user); err != nil {
			return nil, false, err
		}
		if scope.Session == "" {
			client = nil
		}
		sl = s.start(scope, client)
		sl.startedBy = user
		s.fleet.invalidate()
	}
	sl.leases++
	sl.markUsed()
	return sl, sl.instance != nil, nil
}

// markUsed restarts the idle timeout. The caller holds server.mu.
func (sl *slot) markUsed() {
	if sl.idleTimer != nil {
		sl.lastUsed = time.Now()
	}
}

// makeRoom stops the longest idle instance if the server has as many as it may.
// A session's instance is never taken, since its client relies on the state in
// it, but a user who has less than their share gets one all the same. The caller holds s.mu.
func (s *Server) makeRoom(user string) error {
	var byUser share.Tally
	running := 0
	var longestIdle *slot
	for _, sl := range s.slots {
		if sl.err != nil {
			continue
		}
		running++
		byUser.Add(sl.startedBy, 1)
		canBeTaken := sl.leases == 0 && sl.scope.Session == ""
		if canBeTaken && (longestIdle == nil || sl.lastUsed.Before(longestIdle.lastUsed)) {
			longestIdle = sl
		}
	}
	limit := s.fleet.Roster().Config.Limits.InstancesPerServer
	switch {
	case running < limit, longestIdle == nil && byUser.AdmitsCostly(user, limit):
		return nil
	case longestIdle == nil:
		return fault.Exhausted.Errorf("it already runs %d instances (limits.instancesPerServer)", limit)
	}
	s.stop(longestIdle)
	return nil
}

// Release ends the lease.
func (l Lease) Release() {
	s := l.slot.server
	s.mu.Lock()
	defer s.mu.Unlock()
	l.slot.leases--
	l.slot.markUsed()
}

// Await waits until the instance is connected, and returns the connection with
// what it offers. The offer has been checked against the pins.
func (l Lease) Await(ctx context.Context) (*upstream.Conn, *catalog.Offer, error) {
	sl := l.slot
	for {
		state, err := sl.instance.Await(ctx)
		if err != nil {
			sl.server.fleet.invalidate() // The failure may be newer than the epoch.
			return nil, nil, err
		}
		if offer := sl.offer.Load(); offer.Listing == state.Listing {
			return state.Conn, offer, nil
		}
		// The instance's goroutine is checking a new listing.
		checked := sl.offerChecked.Wait()
		if sl.offer.Load().Listing == sl.instance.State().Listing {
			continue
		}
		select {
		case <-checked:
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		}
	}
}

// Connect starts a caller's instance if need be, and waits until it has either
// connected or failed. How it went shows in the next [Server.Describe].
func (s *Server) Connect(ctx context.Context, caller Scope, client *upstream.Client) {
	lease, err := s.Lease(ctx, caller, client)
	if err != nil {
		return
	}
	defer lease.Release()
	if _, _, err := lease.Await(ctx); err == nil {
		s.fleet.invalidate() // The connection may be newer than the epoch.
	}
}
