package fleet

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/upstream"
)

// vaultSettleTime merges a burst of changes to the vault into one look at it.
const vaultSettleTime = 500 * time.Millisecond

// A verdict says whether a server accepted one version of a user's credentials.
type verdict struct {
	version  credentials.Version
	accepted bool
}

// Accepted reports whether the server accepted a user's current credentials.
// It returns nil if they have not been tried.
func (s *Server) Accepted(user string, loaded credentials.UserCredentials) *bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	latest := s.verdicts[s.verdictOwner(Scope{User: user}, loaded.Version())]
	if !loaded.Exist() || latest.version != loaded.Version() {
		return nil
	}
	return &latest.accepted
}

// verdictOwner returns whose credentials a scope's instance has tried.
func (s *Server) verdictOwner(scope Scope, version credentials.Version) string {
	if version.IsShared {
		return vault.Everyone
	}
	return s.listingOwner(scope)
}

// noteConnection records what an attempt to connect showed of the credentials.
func (sl *slot) noteConnection(phase upstream.Phase) {
	switch phase {
	case upstream.Failed, upstream.NeedsAuth:
		sl.setVerdict(false)
	case upstream.Ready:
		// A server may greet anyone, and check the key only when it is called.
		if !sl.refused.Load() {
			sl.setVerdict(true)
		}
	}
}

func (sl *slot) setVerdict(accepted bool) {
	s := sl.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[sl.scope] == sl {
		s.verdicts[s.verdictOwner(sl.scope, sl.version)] = verdict{version: sl.version, accepted: accepted}
	}
}

// NoteCall records what the outcome of a call showed of the credentials, and
// reports whether the server refused them.
func (l Lease) NoteCall(err error) (refused bool) {
	sl := l.slot
	refused = err != nil && errors.Is(err, upstream.ErrUnauthorized)
	isConclusive := refused || err == nil
	if isConclusive && refused != sl.refused.Load() {
		sl.refused.Store(refused)
		sl.setVerdict(!refused)
		sl.server.fleet.invalidate()
	}
	return refused
}

// DescribeRefusal returns the server as it is after refusing the credentials
// on a call, with advice on what to do about them.
func (l Lease) DescribeRefusal(cause error) *catalog.Server {
	s := l.slot.server
	described := s.Describe(l.slot.scope)
	described.State = catalog.NeedsAuth
	described.Err = cause
	described.CredentialsAdvice = s.fleet.credentials.Advice(s.ForCredentials(), s.listingOwner(l.slot.scope), cause)
	return described
}

// CredentialsChanged stops the instances, and drops the listings, that came
// from credentials which have just changed: one user's, or the shared ones.
func (s *Server) CredentialsChanged(ctx context.Context, user string) {
	if !s.ForCredentials().TakesCredentials() {
		return
	}
	if user != vault.Everyone {
		s.ForgetUser(ctx, user)
		return
	}
	owners := map[string]bool{}
	s.mu.Lock()
	for owner := range s.offers {
		owners[owner] = true
	}
	for scope := range s.slots {
		owners[s.listingOwner(scope)] = true
	}
	s.mu.Unlock()
	for owner := range owners {
		loaded, err := s.fleet.credentials.Load(ctx, s.ForCredentials(), owner)
		if err != nil || !loaded.AllOwnedBy(owner) {
			s.ForgetUser(ctx, owner)
		}
	}
	s.fleet.invalidate()
}

// ForgetUser stops a user's instances and drops their listing. Instances that
// do not wait for a call are started again.
func (s *Server) ForgetUser(ctx context.Context, user string) {
	defer s.fleet.invalidate()
	s.mu.Lock()
	for scope, slot := range s.slots {
		if scope.User == user {
			s.stop(slot)
		}
	}
	delete(s.offers, user)
	s.mu.Unlock()
	if err := s.fleet.db.DeleteListing(ctx, s.ID, user); err != nil {
		slog.Warn("cannot forget a server's tools", "server", s.Name, "error", err)
	}
	if user == vault.Everyone || s.InProject() {
		s.startEagerly()
	}
}

// FollowVault stops the instances whose credentials were changed from outside
// this daemon, as by another replica, until ctx ends.
func (f *Fleet) FollowVault(ctx context.Context) {
	for range f.credentials.Changed().Changes(ctx, vaultSettleTime) {
		for server := range f.Roster().All() {
			if server.ForCredentials().TakesCredentials() {
				server.stopOutdated(ctx)
			}
		}
	}
}

// stopOutdated stops the instances that run with credentials that are no
// longer those in the vault.
func (s *Server) stopOutdated(ctx context.Context) {
	for owner, running := range s.runningVersions() {
		loaded, err := s.fleet.credentials.Load(ctx, s.ForCredentials(), owner)
		if err != nil || loaded.Version() == running {
			continue
		}
		// The instance may have been replaced while the vault was read.
		if still, ok := s.runningVersions()[owner]; ok && still == running {
			s.ForgetUser(ctx, owner)
		}
	}
}

// runningVersions returns the credentials that instances were launched with, by listing owner.
func (s *Server) runningVersions() map[string]credentials.Version {
	s.mu.Lock()
	defer s.mu.Unlock()
	versions := map[string]credentials.Version{}
	for scope, slot := range s.slots {
		if slot.instance != nil || slot.err != nil {
			versions[s.listingOwner(scope)] = slot.version
		}
	}
	return versions
}
