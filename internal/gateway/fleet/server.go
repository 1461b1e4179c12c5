package fleet

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A Server is one version of an entry, with the instances that run it. Its
// exported fields never change.
type Server struct {
	Definition
	// Share says which callers share an instance.
	Share config.Share
	// Personal says that each instance runs with its own user's credentials.
	Personal bool
	Log      *upstream.Log

	fleet *Fleet
	// projects says which callers have the server, by the project that they are in.
	projects config.ProjectFilter
	// replaced is closed once the server has retired and the roster has moved on.
	replaced chan struct{}
	// latestListing is the last one that any instance gave.
	latestListing atomic.Pointer[upstream.Listing]

	// pinsMu is held from checking a listing against its pins until its offer is
	// kept, so that an approval in between is not missed. It is taken before mu,
	// and never by a call.
	pinsMu        sync.Mutex
	recheckQueued atomic.Bool

	// mu guards the fields below, and those of each slot. No I/O runs under it.
	mu      sync.Mutex
	retired bool
	// workspaces are those that run a project's server now, by id.
	workspaces map[string]*Workspace
	slots      map[Scope]*slot
	// stopping has a channel for each scope whose last process is still going
	// away. The scope's next instance waits until it is closed.
	stopping map[Scope]<-chan struct{}
	// offers and verdicts are the latest ones, by listing owner.
	offers   map[string]*catalog.Offer
	verdicts map[string]verdict
}

func (f *Fleet) newServer(ctx context.Context, definition Definition) (*Server, error) {
	s := &Server{
		Definition: definition,
		Share:      definition.Entry.Sharing(definition.Alias),
		Log:        &upstream.Log{Secrets: f.secrets},
		fleet:      f,
		projects:   definition.Entry.ProjectFilter(),
		replaced:   make(chan struct{}),
		slots:      map[Scope]*slot{},
		stopping:   map[Scope]<-chan struct{}{},
		offers:     map[string]*catalog.Offer{},
		verdicts:   map[string]verdict{},
	}
	if s.SignsIn {
		s.Share = cmp.Or(s.Entry.Share, config.ShareUser)
	}
	s.Personal = s.Share != config.ShareGlobal && s.ForCredentials().TakesCredentials()
	if s.MayRun() && s.startsOnDemand() {
		return s, s.loadListings(ctx)
	}
	return s, nil
}

// startsOnDemand reports whether instances start with a call, not with the daemon.
func (s *Server) startsOnDemand() bool {
	return !s.InProject() && (bool(s.Entry.Lazy) || s.Share != config.ShareGlobal)
}

// instanceScope returns the scope of the instance that serves a caller.
func (s *Server) instanceScope(caller Scope) Scope {
	if s.InProject() {
		return Scope{User: caller.User, Workspace: caller.Workspace}
	}
	var scope Scope
	if s.runsPerUser() {
		scope.User = caller.User
	}
	if s.Entry.FollowsProject() {
		scope.Project, scope.Workspace = caller.Project, caller.Workspace
	}
	if s.Share == config.ShareSession {
		scope.Session = caller.Session
	}
	return scope
}

// listingOwner returns the user whose credentials, and so whose listing, a
// scope has. Unless the server is personal, one listing serves everyone.
func (s *Server) listingOwner(scope Scope) string {
	if s.Personal {
		return scope.User
	}
	return vault.Everyone
}

// takeOverFrom makes a new server wait for the processes of the retired one of
// its name. If both are versions of one entry, the log goes on too.
func (s *Server) takeOverFrom(retired *Server) {
	retired.mu.Lock()
	defer retired.mu.Unlock()
	s.stopping = maps.Clone(retired.stopping)
	if s.ID == retired.ID {
		s.Log = retired.Log
	}
}

// startEagerly starts the instances that do not wait for a call: those in
// workspaces, that of a shared server, and one to list a server that has never
// been listed. The caller invalidates.
func (s *Server) startEagerly() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.InProject():
		s.startInWorkspaces()
	case s.retired || !s.MayRun() || s.Personal || s.slots[Scope{}] != nil:
	case !s.startsOnDemand() || s.offers[vault.Everyone] == nil:
		s.start(Scope{}, nil)
	}
}

// retire stops every instance, and lets no more start.
func (s *Server) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
	for _, slot := range s.slots {
		s.stop(slot)
	}
}

// Restart replaces the server's instances. Their tools stay listed meanwhile.
func (s *Server) Restart() {
	defer s.fleet.invalidate()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slot := range s.slots {
		s.stop(slot)
	}
	switch {
	case s.InProject():
		s.startInWorkspaces()
	case s.Personal:
		clear(s.offers)
	case !s.retired:
		s.start(Scope{}, nil)
	}
}

// stopWhere stops the instances whose scopes are selected, and reports whether
// there were any. The caller invalidates.
func (s *Server) stopWhere(selected func(Scope) bool) (stopped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for scope, slot := range s.slots {
		if selected(scope) {
			s.stop(slot)
			stopped = true
		}
	}
	return stopped
}

// Notify sends a notification to a caller's instance, if that is connected.
func (s *Server) Notify(caller Scope, method string, params wire.Object) {
	own := s.instanceScope(caller)
	s.notifyWhere(func(scope Scope) bool { return scope == own }, method, params)
}

func (s *Server) notifyWhere(selected func(Scope) bool, method string, params wire.Object) {
	var instances []*upstream.Instance
	s.mu.Lock()
	for scope, slot := range s.slots {
		if selected(scope) && slot.instance != nil {
			instances = append(instances, slot.instance)
		}
	}
	s.mu.Unlock()
	for _, instance := range instances {
		if conn := instance.State().Conn; conn != nil {
			conn.Notify(method, params)
		}
	}
}

// Describe returns the server as it is for a caller. It never waits.
func (s *Server) Describe(caller Scope) *catalog.Server {
	described := &catalog.Server{ID: s.ID, Name: s.Alias, Handle: s.Name, Entry: &s.Entry, File: s.File, Offer: catalog.Unknown}
	described.NeedsProject = !s.projects.Admits(caller.Project)
	switch {
	case s.Quarantined:
		described.State = catalog.Quarantined
		return described
	case s.Disabled:
		described.State = catalog.Disabled
		return described
	}

	scope := s.instanceScope(caller)
	owner := s.listingOwner(scope)
	s.mu.Lock()
	slot := s.slots[scope]
	if slot == nil && !s.Personal {
		slot = s.slots[Scope{}] // An instance that runs only to be listed speaks for every scope.
	}
	described.State = catalog.Idle
	described.Offer = cmp.Or(s.offers[owner], catalog.Unknown)
	if slot != nil {
		slot.describe(described)
	}
	s.mu.Unlock()

	described.Err = s.fleet.secrets.Error(described.Err)
	if described.State == catalog.NeedsAuth {
		described.CredentialsAdvice = s.fleet.credentials.Advice(s.ForCredentials(), owner, described.Err)
	}
	return described
}
