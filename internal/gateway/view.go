package gateway

import (
	"cmp"
	"iter"
	"slices"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
)

// A View is the catalog at one moment, as one caller may see it.
type View struct {
	gateway  *Gateway
	caller   *Caller
	cache    *epochCache
	roster   *fleet.Roster
	snapshot *catalog.Snapshot
}

// View returns what a caller sees now. It never waits for a server.
func (g *Gateway) View(caller *Caller) *View {
	cache := g.currentCache()
	return &View{gateway: g, caller: caller, cache: cache, roster: cache.epoch.Roster, snapshot: cache.snapshotFor(caller)}
}

// Check returns an error if the caller's route leads nowhere that they may go.
func (v *View) Check() error {
	if name := v.caller.Route.Server; name != "" {
		server := v.snapshot.Server(name)
		if server == nil {
			return cmp.Or(v.onlyForMembers(v.managed().Server(name)), v.unknownServer(name))
		}
		if err := v.checkOffered(server); err != nil {
			return err
		}
	}
	return access.Require(v.caller.Identity, access.Read, access.Endpoint{Policy: v.roster.Policy, Profile: v.caller.Route.Profile})
}

// inFleet returns the server that runs one of the view's upstream servers.
func (v *View) inFleet(listed *catalog.Server) *fleet.Server { return v.roster.Get(listed.Handle) }

// onRoute returns the servers that the caller's route covers. A merged route
// covers the source of the built-in tools too.
func (v *View) onRoute() []*catalog.Server {
	if v.caller.Route.isMerged() {
		return v.snapshot.Servers
	}
	if server := v.snapshot.Server(v.caller.Route.Server); server != nil {
		return []*catalog.Server{server}
	}
	return nil
}

// Servers returns the upstream servers, in order of name.
func (v *View) Servers() []*catalog.Server {
	return slices.DeleteFunc(slices.Clone(v.managed().Upstreams()), func(s *catalog.Server) bool { return !v.inProfile(s) })
}

// Server returns the upstream server that a name, or its slug, stands for.
func (v *View) Server(name string) (*catalog.Server, error) {
	slug, _ := config.Slug(name) // A name that has no slug is no server's.
	listed := v.managed().Server(slug)
	if server := v.roster.Get(slug); listed == nil && server != nil {
		listed = v.describeFromOutside(server)
	}
	if listed == nil {
		return nil, v.unknownServer(name)
	}
	if err := v.checkInProfile(listed); err != nil {
		return nil, err
	}
	return listed, nil
}

// describeFromOutside describes a project's server to a person outside its
// workspace, who may have to approve or connect it but cannot call it. It
// returns nil for any other server, and for a caller who may not see this one.
func (v *View) describeFromOutside(server *fleet.Server) *catalog.Server {
	var shown *fleet.Workspace
	for _, workspace := range server.RunningIn() {
		isVisible := access.Can(v.caller.Identity, access.Read, access.ProjectServer{WorkspaceOwner: workspace.Owner})
		// The caller's own workspace shows the state that their own keys give.
		isBetter := shown == nil || shown.Owner != v.caller.UserID && workspace.Owner == v.caller.UserID
		if isVisible && isBetter {
			shown = workspace
		}
	}
	if shown == nil {
		return nil
	}
	listed := server.Describe(shown.Scope())
	listed.Name = server.Name
	return listed
}

func (v *View) unknownServer(name string) error {
	var names []string
	for _, server := range v.Servers() {
		names = append(names, server.Name)
	}
	return fault.NotFound.Errorf("there is no server %q%s", name, spell.Hint(name, slices.Values(names)))
}

// Entries yields what the caller may use of one kind, in a stable order.
func (v *View) Entries(kind catalog.Kind) iter.Seq2[*catalog.Server, *catalog.Entry] {
	return func(yield func(*catalog.Server, *catalog.Entry) bool) {
		for _, server := range v.onRoute() {
			if kind != catalog.Tool && !v.mayUseResources(server) {
				continue
			}
			for _, entry := range server.Offer.All(kind) {
				isHidden := kind == catalog.Tool && !v.isListed(server, entry) ||
					kind == catalog.Prompt && (!v.mayUseEntry(kind, server, entry) || v.isReplaced(kind, server, entry))
				if !isHidden && !yield(server, entry) {
					return
				}
			}
		}
	}
}

// Tools returns the tools of one server that the caller may use. A person who
// is in no project, as on the dashboard, is shown those that they would have in
// the server's projects.
func (v *View) Tools(server *catalog.Server) []*catalog.Entry {
	if server.NeedsProject && !v.caller.Scope.Agent {
		inProject := *server
		inProject.NeedsProject = false
		server = &inProject
	}
	tools := slices.Clone(server.Offer.All(catalog.Tool))
	return slices.DeleteFunc(tools, func(tool *catalog.Entry) bool { return !v.isListed(server, tool) })
}

// Has reports whether the caller may use the tool that has an exposed name.
func (v *View) Has(name string) bool {
	server, tool := v.snapshot.Find(catalog.Tool, name)
	return tool != nil && v.mayUseTool(server, tool)
}

// Unmatched returns the patterns in the caller's token that match no tool.
func (v *View) Unmatched() (patterns []string) {
	tools := v.snapshot.Tools()
	for _, pattern := range slices.Concat(v.caller.Scope.Tools...) {
		if !slices.ContainsFunc(tools, func(tool catalog.Offered) bool { return tool.Matches(pattern) }) {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// Name returns what the caller calls an entry.
func (v *View) Name(kind catalog.Kind, server *catalog.Server, entry *catalog.Entry) string {
	switch {
	case !v.caller.Route.isMerged():
		return entry.Name
	case kind == catalog.Resource || kind == catalog.Template:
		return v.snapshot.ExposedURI(server, entry.Name)
	}
	return entry.Exposed
}
