package gateway

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

const (
	// maxSnapshots bounds the cache between two changes.
	maxSnapshots = 1024
	// discoveryWait is how long a list waits for a caller's own servers.
	discoveryWait = 5 * time.Second
)

// snapshots caches the catalog for each scope. A change replaces the whole
// cache, so a snapshot that was built from older states lands in the old one.
type snapshots struct {
	roster  *roster
	lists   memo[wire.Raw]
	digests memo[uint64]

	mu      sync.RWMutex
	byScope map[scope]*catalog.Snapshot
}

// invalidate must follow every change to what describe reads.
func (g *Gateway) invalidate() {
	for {
		r := g.roster.Load()
		if g.snapshots.Store(&snapshots{roster: r}); g.roster.Load() == r {
			break
		}
	}
	g.changed.Broadcast()
}

func (c *snapshots) of(sc scope) *catalog.Snapshot {
	if !c.roster.scoped.user {
		sc.user = ""
	}
	if !c.roster.scoped.project {
		sc.project = ""
	}
	if !c.roster.scoped.session {
		sc.session = ""
	}
	if !c.roster.scoped.workspace {
		sc.workspace = ""
	}
	c.mu.RLock()
	snapshot := c.byScope[sc]
	c.mu.RUnlock()
	if snapshot != nil {
		return snapshot
	}
	servers := make([]*catalog.Server, 0, len(c.roster.servers))
	for _, s := range c.roster.servers {
		if !s.inProject() {
			servers = append(servers, s.describe(sc))
		}
	}
	if sc.workspace != "" {
		servers = c.roster.withProjects(servers, sc)
	}
	snapshot = catalog.New(c.roster.builtin.offer, servers)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byScope == nil || len(c.byScope) >= maxSnapshots {
		c.byScope = map[scope]*catalog.Snapshot{}
	}
	c.byScope[sc] = snapshot
	return snapshot
}

// A View is the catalog at one moment, as one caller may see it.
type View struct {
	caller   *Caller
	cache    *snapshots
	roster   *roster
	snapshot *catalog.Snapshot
}

// View returns what a caller sees now.
func (g *Gateway) View(c *Caller) *View {
	cache := g.snapshots.Load()
	return &View{c, cache, cache.roster, cache.of(c.scope())}
}

// Discover returns what a caller sees, after a short wait for the servers that
// have to run with their credentials before they can be listed. On the route of
// a single server it waits for that one, since there is nobody to hold up.
func (g *Gateway) Discover(ctx context.Context, c *Caller) *View {
	v := g.View(c)
	deadline := time.Now().Add(discoveryWait)
	if c.Route.Server != "" {
		deadline = time.Now().Add(time.Duration(v.roster.config.Limits.ConnectTimeout))
	}
	var wg sync.WaitGroup
	for _, listed := range v.onRoute() {
		s := v.running(listed)
		pending := listed.Offer == catalog.Unknown && (listed.State == catalog.Idle || listed.State == catalog.Connecting)
		if pending && (s.personal || c.Route.Server != "") && c.Can(auth.Use) && v.sees(listed) {
			wg.Go(func() {
				ctx, cancel := context.WithDeadline(ctx, deadline)
				defer cancel()
				if sl, err := s.lease(ctx, s.scopeOf(c.scope()), c.owner()); err == nil {
					defer sl.release()
					_, _ = sl.instance.Await(ctx) // The view shows how it went.
					g.invalidate()                // The instance may be a step ahead of the cache.
				}
			})
		}
	}
	wg.Wait()
	return g.View(c)
}

// Settled reports whether every server that starts with the daemon has either
// connected or failed.
func (g *Gateway) Settled() bool {
	return !slices.ContainsFunc(g.snapshots.Load().of(scope{}).Servers, func(s *catalog.Server) bool { return s.State == catalog.Connecting })
}

// running returns the server behind one that is listed, or nil.
func (v *View) running(listed *catalog.Server) *server {
	if listed == nil {
		return nil
	}
	return v.roster.servers[listed.Handle]
}

func (v *View) noServer(name string) error {
	var names []string
	for _, s := range v.Servers() {
		names = append(names, s.Name)
	}
	return fault.NotFound.Errorf("there is no server %q%s", name, spell.Hint(name, slices.Values(names)))
}

// onRoute returns the sources that the caller's route covers.
func (v *View) onRoute() []*catalog.Server {
	if v.caller.Route.Server == "" {
		return v.snapshot.Servers
	}
	if s := v.snapshot.Server(v.caller.Route.Server); s != nil {
		return []*catalog.Server{s}
	}
	return nil
}

// Servers returns the upstream servers, in order of name.
func (v *View) Servers() []*catalog.Server {
	return slices.DeleteFunc(slices.Clone(v.snapshot.Upstreams()), func(s *catalog.Server) bool { return !v.sees(s) })
}

// Server returns the upstream server that a name, or its slug, stands for.
func (v *View) Server(name string) (*catalog.Server, error) {
	slug, _ := config.Slug(name)
	listed := v.snapshot.Server(slug)
	if s := v.roster.servers[slug]; listed == nil && s != nil {
		listed = v.overseen(s)
	}
	if listed == nil {
		return nil, v.noServer(name)
	}
	if !v.sees(listed) {
		return nil, outsideProfile(listed)
	}
	return listed, nil
}

// Entries yields what the caller may use of one kind, in a stable order.
func (v *View) Entries(kind catalog.Kind) iter.Seq2[*catalog.Server, *catalog.Entry] {
	return func(yield func(*catalog.Server, *catalog.Entry) bool) {
		for _, s := range v.onRoute() {
			if kind != catalog.Tool && !v.reaches(s) {
				continue
			}
			for _, e := range s.Offer.All(kind) {
				shown := kind > catalog.Prompt || kind == catalog.Tool && v.shows(s, e) || kind == catalog.Prompt && v.allows(kind, s, e)
				if shown && !yield(s, e) {
					return
				}
			}
		}
	}
}

// Tools returns the tools of one server that the caller may use.
func (v *View) Tools(s *catalog.Server) []*catalog.Entry {
	return slices.DeleteFunc(slices.Clone(s.Offer.All(catalog.Tool)), func(e *catalog.Entry) bool { return !v.shows(s, e) })
}

// allows reports whether the caller may use a tool or a prompt.
func (v *View) allows(kind catalog.Kind, s *catalog.Server, e *catalog.Entry) bool {
	switch {
	case kind == catalog.Tool && isFinder(s, e):
		return v.roster.builtin.offersFinders || v.mode() == ModeSearch
	case kind == catalog.Tool:
		return v.permits(s, e)
	case s.IsBuiltin():
		return !slices.ContainsFunc(v.roster.builtin.prompts[e.Name].Needs, func(tool string) bool { return !v.Has(tool) })
	}
	return v.reaches(s)
}

// Has reports whether the caller may use the tool that has an exposed name.
func (v *View) Has(tool string) bool {
	s, e := v.snapshot.Find(catalog.Tool, tool)
	return e != nil && v.permits(s, e)
}

// Unmatched returns the caller's tool patterns that match no tool.
func (v *View) Unmatched() (patterns []string) {
	for _, pattern := range slices.Concat(v.caller.Scope.Tools...) {
		if !slices.ContainsFunc(v.snapshot.Servers, func(s *catalog.Server) bool {
			return slices.ContainsFunc(s.Offer.All(catalog.Tool), func(e *catalog.Entry) bool { return e.Matches(pattern) })
		}) {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// Name returns what the caller calls an entry.
func (v *View) Name(kind catalog.Kind, s *catalog.Server, e *catalog.Entry) string {
	switch {
	case v.caller.Route.Server != "":
		return e.Name
	case kind > catalog.Prompt:
		return v.snapshot.ExposedURI(s, e.Name)
	}
	return e.Exposed
}

// Check returns an error if the caller's route leads nowhere.
func (v *View) Check() error {
	if name := v.caller.Route.Server; name != "" && v.snapshot.Server(name) == nil {
		return v.noServer(name)
	} else if s := v.snapshot.Server(name); s != nil && !v.sees(s) {
		return outsideProfile(s)
	}
	return v.checkProfiles()
}
