package gateway

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A Project is a running workspace whose repository declares servers. Each runs
// inside it, and is offered only to the callers that are bound to it.
type Project struct {
	Workspace, Owner string // ids
	// Repository is what approvals, pins and credentials are remembered by.
	Repository string
	Directory  string
	// Servers are keyed by slug.
	Servers map[string]config.Server
	// Spawn starts the named server's entry, unexpanded, in the workspace.
	Spawn func(ctx context.Context, name string, entry config.Server, stderr io.Writer) (upstream.Process, error)
	// Transport carries requests to an entry's URL from inside the workspace.
	Transport http.RoundTripper
}

const (
	// projectFile, and a repository, is what its approvals are stored under.
	projectFile = ".mcp.json of "
	// projectRow joins a server's name and its repository. No slug has a space,
	// so such a row is never a configured server's.
	projectRow = " of "
)

// exposure is what an owner is told before connecting a project's server.
const exposure = "This server runs inside a workspace, where any code can read its key. The key is kept for this repository alone: give it one with as few rights as will do."

// SetProject puts a workspace's servers in force, or with none removes them.
func (g *Gateway) SetProject(ctx context.Context, p Project) error {
	g.reconciling.Lock()
	defer g.reconciling.Unlock()
	if _, known := g.projects[p.Workspace]; !known && len(p.Servers) == 0 {
		return nil
	}
	if g.projects[p.Workspace] = &p; len(p.Servers) == 0 {
		delete(g.projects, p.Workspace)
	}
	return g.reconcile(ctx, g.Config())
}

// projectDefinitions returns one definition for each different entry that the
// projects declare. Its name is the declared one unless that is taken.
func (g *Gateway) projectDefinitions(ctx context.Context, others []definition, limits config.Limits) ([]definition, error) {
	if len(g.projects) == 0 {
		return nil, nil
	}
	taken := map[string]bool{config.Self: true}
	for _, d := range others {
		taken[d.name] = true
	}
	byLaunch := map[string]*definition{}
	var definitions []*definition
	for _, id := range slices.Sorted(maps.Keys(g.projects)) {
		p := g.projects[id]
		file := projectFile + p.Repository
		approved, err := g.db.ApprovedLaunches(ctx, file)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(p.Servers)) {
			e := p.Servers[name]
			if g.isSelf(e) {
				continue
			}
			row, err := g.db.EnsureServer(ctx, name+projectRow+p.Repository)
			if err != nil {
				return nil, err
			}
			// A repository says what runs, but not how far it is trusted or shared.
			d := define(row, config.Server{Type: e.Type, Command: e.Command, Args: e.Args, Env: e.Env, Cwd: e.Cwd,
				URL: e.URL, Headers: e.Headers, Timeout: min(e.Timeout, limits.CallTimeout), Protocol: e.Protocol, Disabled: e.Disabled}, file, limits)
			d.name, d.alias, d.hosts = "", name, map[string]*Project{}
			d.quarantined = d.quarantined || !slices.Contains(approved, d.launch())
			key := d.id + d.entryHash
			if byLaunch[key] == nil {
				byLaunch[key], definitions = &d, append(definitions, &d)
			}
			byLaunch[key].hosts[id] = p
		}
	}
	for _, s := range g.roster.Load().servers { // One that is running keeps its name.
		if d := byLaunch[s.id+s.entryHash]; d != nil && !taken[s.name] {
			d.name, taken[s.name] = s.name, true
		}
	}
	named := make([]definition, len(definitions))
	for i, d := range definitions {
		if d.name == "" {
			d.name = d.freeName(taken)
		}
		taken[d.name], named[i] = true, *d
	}
	return named, nil
}

// freeName returns the declared name, or else that with a hash. Another
// repository may have declared even that.
func (d *definition) freeName(taken map[string]bool) string {
	name := d.alias
	for taken[name] {
		name = fmt.Sprintf("%s-%.4x", strings.TrimRight(textfile.Clip(d.alias, 54), "-"), sha256.Sum256([]byte(d.id+d.entryHash+name)))
	}
	return name
}

// inProject reports whether a repository declares the server.
func (d *definition) inProject() bool { return d.hosts != nil }

// host makes these the workspaces that run the server. The caller invalidates.
func (s *server) host(ctx context.Context, hosts map[string]*Project) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hosted = hosts
	for sc, sl := range s.slots {
		if hosts[sc.workspace] == nil {
			s.stop(sl)
		}
	}
	s.startHosted(ctx)
}

// startHosted gives each workspace its instance. The caller holds s.mu.
func (s *server) startHosted(ctx context.Context) {
	for _, p := range s.hosted {
		if sc := s.scopeOf(p.scope()); s.slots[sc] == nil && !s.retired && !s.disabled && !s.quarantined {
			s.start(ctx, sc, nil)
		}
	}
}

func (p *Project) scope() scope { return scope{user: p.Owner, workspace: p.Workspace} }

// hostWhere returns the first workspace of the server that passes a test, or nil.
func (s *server) hostWhere(passes func(*Project) bool) *Project {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.hosted)) {
		if passes(s.hosted[id]) {
			return s.hosted[id]
		}
	}
	return nil
}

func (s *server) hostOf(sc scope) *Project {
	return s.hostWhere(func(p *Project) bool { return p.scope() == scope{user: sc.user, workspace: sc.workspace} })
}

// concerns reports whether a user may connect credentials to the server.
func (s *server) concerns(by *auth.Identity) bool {
	return !s.inProject() || s.hostWhere(func(p *Project) bool { return p.Owner == by.UserID }) != nil
}

// inWorkspace makes a spec run in a workspace. The agent there expands the
// entry, so that a command sees that workspace's variables and not the daemon's.
func (s *server) inWorkspace(spec *upstream.Spec, p *Project, entry config.Server) error {
	if p == nil {
		return errors.New("its workspace has stopped")
	}
	if spec.Root, spec.Transport = p.Directory, p.Transport; entry.Command != "" {
		spec.Entry = entry
		spec.Spawn = func(ctx context.Context, entry config.Server, stderr io.Writer) (upstream.Process, error) {
			return p.Spawn(ctx, s.alias, entry, stderr)
		}
	}
	return nil
}

// environment returns where the server's variables come from. A project's never
// come from the daemon; a command's are left for its workspace to fill in.
func (s *server) environment() func(string) (string, bool) {
	if !s.inProject() {
		return config.LookupEnv
	}
	return func(string) (string, bool) { return "", s.entry.Command != "" }
}

// withProjects adds the servers of a caller's workspace. Once approved, one
// takes the place of a configured server of its name.
func (r *roster) withProjects(servers []*catalog.Server, sc scope) []*catalog.Server {
	for _, s := range r.servers {
		if !s.inProject() || s.hostOf(sc) == nil {
			continue
		}
		if i := slices.IndexFunc(servers, func(other *catalog.Server) bool { return other.Name == s.alias }); i < 0 {
			servers = append(servers, s.describe(sc))
		} else if !s.quarantined && !s.disabled {
			servers[i] = s.describe(sc)
		}
	}
	return servers
}

// overseen describes a project's server to a person outside the workspace, who
// has to approve it or connect it, and cannot call it. For others it gives nil.
func (v *View) overseen(s *server) *catalog.Server {
	if !s.inProject() || v.caller.Scope.Agent {
		return nil
	}
	p := s.hostWhere(func(p *Project) bool { return p.Owner == v.caller.UserID })
	if p == nil && v.caller.Can(auth.Audit) {
		p = s.hostWhere(func(*Project) bool { return true })
	}
	if p == nil {
		return nil
	}
	listed := s.describe(p.scope())
	listed.Name = s.name
	return listed
}

// ProjectServers describes the servers that a workspace declares, by the names
// that it gives them.
func (g *Gateway) ProjectServers(owner, workspace string) map[string]*catalog.Server {
	sc, servers := scope{user: owner, workspace: workspace}, map[string]*catalog.Server{}
	for _, s := range g.roster.Load().servers {
		if s.inProject() && s.hostOf(sc) != nil {
			servers[s.alias] = s.describe(sc)
		}
	}
	return servers
}

// ProjectCredentials returns the owner's fields for one of a workspace's
// approved servers. Only that workspace's agent may be given them.
func (g *Gateway) ProjectCredentials(ctx context.Context, owner, workspace, name string) (map[string]string, error) {
	listed := g.ProjectServers(owner, workspace)[name]
	if listed == nil {
		return nil, fault.NotFound.Errorf("the workspace declares no server %q", name)
	}
	s, err := g.roster.Load().find(listed.Handle)
	if err != nil || s.id != listed.ID || s.quarantined || s.disabled {
		return nil, fault.Forbidden.Errorf("the entry of %q is not approved, or is disabled", name)
	}
	held, err := s.held(ctx, owner)
	if err != nil || held.fields.Audience != s.audience() {
		return map[string]string{}, err
	}
	return held.fields.Fields, nil
}
