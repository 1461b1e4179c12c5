package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A scope is the set of callers that share one instance of a server.
type scope struct{ user, project, session, workspace string }

// A server is one version of an entry, and the instances that run it.
type server struct {
	definition
	gateway  *Gateway
	share    config.Share
	personal bool // its instances run with their user's credentials
	log      *upstream.Log

	latest  atomic.Pointer[upstream.Listing] // the last that anyone was shown
	judging sync.Mutex                       // held from judging a listing to keeping its offer; after mu

	mu       sync.Mutex
	retired  bool
	hosted   map[string]*Project // the workspaces that run it now
	slots    map[scope]*slot
	stopping map[scope]<-chan struct{} // closed when a scope's last process has gone
	known    map[string]*catalog.Offer // the last offer, by lister
	verdicts map[string]verdict        // by lister
}

func (g *Gateway) newServer(ctx context.Context, d definition) (*server, error) {
	s := &server{definition: d, gateway: g, share: d.entry.Sharing(d.alias), log: &upstream.Log{Secrets: g.secrets}, verdicts: map[string]verdict{},
		slots: map[scope]*slot{}, stopping: map[scope]<-chan struct{}{}, known: map[string]*catalog.Offer{}}
	if d.signsIn {
		s.share = cmp.Or(d.entry.Share, config.ShareUser)
	}
	s.personal = s.share != config.ShareGlobal && s.takesCredentials()
	if s.disabled || s.quarantined || !s.onDemand() {
		return s, nil
	}
	stored, err := g.db.Listings(ctx, s.id, s.entryHash)
	for _, row := range stored {
		// One that cannot be read is simply listed again.
		if listing, err := upstream.DecodeListing(row.Data); err == nil {
			s.known[row.UserID] = s.index(row.UserID, listing)
		}
	}
	return s, err
}

// onDemand reports whether instances start with a call, not with the daemon.
func (s *server) onDemand() bool {
	return !s.inProject() && (bool(s.entry.Lazy) || s.share != config.ShareGlobal)
}

// succeed takes over from an earlier version of the entry.
func (s *server) succeed(before *server, gone map[scope]<-chan struct{}) {
	if s.stopping = gone; s.id == before.id {
		s.log = before.log
	}
}

// begin starts an eager server, and any other that has never been listed.
func (s *server) begin(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startHosted(ctx)
	vacant := !s.retired && !s.inProject() && s.slots[scope{}] == nil
	if vacant && !s.disabled && !s.quarantined && !s.personal && (!s.onDemand() || s.known[""] == nil) {
		s.start(ctx, scope{}, nil)
	}
}

// retire stops every instance for good, and says when each has gone.
func (s *server) retire() map[scope]<-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
	for _, sl := range s.slots {
		s.stop(sl)
	}
	return maps.Clone(s.stopping)
}

// restart replaces the instances. Their tools stay listed meanwhile.
func (s *server) restart(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sl := range s.slots {
		s.stop(sl)
	}
	switch {
	case s.inProject():
		s.startHosted(ctx)
	case s.personal:
		clear(s.known)
	case !s.retired:
		s.start(ctx, scope{}, nil)
	}
}

// scopeOf returns the scope of the instance that serves a caller.
func (s *server) scopeOf(caller scope) scope {
	var sc scope
	if s.personal || s.share == config.ShareUser {
		sc.user = caller.user
	}
	if s.inProject() {
		return scope{user: caller.user, workspace: caller.workspace}
	}
	switch s.share {
	case config.ShareProject:
		sc.project = caller.project
	case config.ShareSession:
		sc.session = caller.session
	}
	return sc
}

// lister returns whose listing a scope sees: a list can differ by credentials,
// but otherwise one serves for all.
func (s *server) lister(sc scope) string {
	if s.personal {
		return sc.user
	}
	return ""
}

// spec expands the entry for a slot's scope.
func (sl *slot) spec(ctx context.Context, owner *upstream.Client) (upstream.Spec, error) {
	s, sc := sl.server, sl.scope
	dir := s.dir()
	entry, held, err := s.expand(ctx, s.lister(sc), cmp.Or(sc.project, dir))
	sl.version = held.version()
	switch {
	case sc.project != "":
		entry.Cwd = sc.project
	case entry.Cwd == "" && !isDir(dir): // A service account may have no home.
	case !filepath.IsAbs(entry.Cwd):
		entry.Cwd = filepath.Join(dir, entry.Cwd)
	}
	spec := upstream.Spec{Entry: entry, Limits: s.limits, Spawn: s.gateway.host.Spawn, Transport: s.gateway.transport,
		Log: s.log, Keys: redact.Of(entry.Keys(held.fields.Fields)...), Root: sc.project, Owner: owner}
	if err == nil && s.inProject() {
		err = s.inWorkspace(&spec, s.hosted[sc.workspace], s.entry)
	}
	spec.Transport = s.transport(spec.Transport, &entry, s.lister(sc), held.grant)
	return spec, err
}

// dir is where relative paths start: at the file that has them, but never in
// the daemon's home, which holds its keys.
func (s *server) dir() string {
	dir := textfile.ExpandHome("~")
	if s.gateway.OutsideHome(s.file) {
		if dir = filepath.Dir(s.file); filepath.Base(dir) == ".vscode" || filepath.Base(dir) == ".cursor" {
			dir = filepath.Dir(dir)
		}
	}
	return dir
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// remember stores a new listing, so that the server need not run to be listed.
func (s *server) remember(lister string, listing *upstream.Listing) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := s.gateway.db.PutListing(ctx, store.Listing{ServerID: s.id, UserID: lister, EntryHash: s.entryHash, Data: listing.Encode()}); err != nil {
		slog.Warn("cannot store a server's tools", "server", s.name, "error", err)
	}
}

// describe returns the server as a caller sees it.
func (s *server) describe(caller scope) *catalog.Server {
	d := &catalog.Server{ID: s.id, Name: s.alias, Handle: s.name, Entry: &s.entry, File: s.file, State: catalog.Disabled, Offer: catalog.Unknown}
	if s.quarantined {
		d.State = catalog.Quarantined
	}
	if s.disabled || s.quarantined {
		return d
	}
	sc := s.scopeOf(caller)
	s.mu.Lock()
	defer s.mu.Unlock()
	d.State, d.Offer = catalog.Idle, cmp.Or(s.known[s.lister(sc)], catalog.Unknown)
	sl := s.slots[sc]
	if sl == nil && !s.personal {
		sl = s.slots[scope{}]
	}
	switch {
	case sl == nil:
	case errors.As(sl.err, new(*needsAuth)):
		d.State, d.Err, d.Offer = catalog.NeedsAuth, sl.err, catalog.Unknown
	case sl.err != nil:
		d.State, d.Err = catalog.Failed, sl.err
	default:
		state := sl.instance.State()
		d.State, d.Err, d.Failures, d.Offer = catalog.State(state.Phase), state.Err, state.Failures, sl.offerOf(state.Listing)
	}
	if d.Err = s.gateway.secrets.Error(d.Err); d.State == catalog.NeedsAuth {
		d.Cure = s.authCure(sc, d.Err)
	}
	return d
}
