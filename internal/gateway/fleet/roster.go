package fleet

import (
	"iter"
	"maps"
	"slices"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// A Scope says where a caller is: who they are, and in which project, session
// and workspace. With only the parts that a server depends on, it is also the
// set of callers that share one instance of that server.
type Scope struct{ User, Project, Session, Workspace string }

// A Roster is a configuration and the servers that follow from it. It never
// changes, so a call that reads one sees the whole of a reload or none of it.
type Roster struct {
	Config *config.Config
	Policy *access.Policy

	servers map[string]*Server // by name
	// dependsOn marks the parts of a scope that matter to any of the servers.
	dependsOn     struct{ user, project, session, workspace bool }
	hasRestricted bool
}

func (r *Roster) add(s *Server) {
	r.servers[s.Name] = s
	r.hasRestricted = r.hasRestricted || s.Entry.Organizations != nil || s.Entry.LinkedBy != ""
	r.dependsOn.user = r.dependsOn.user || s.runsPerUser() || s.Entry.LinkedBy != "" || s.InProject()
	r.dependsOn.project = r.dependsOn.project || s.Entry.FollowsProject() || s.Entry.LimitsProjects()
	r.dependsOn.session = r.dependsOn.session || s.Share == config.ShareSession
	r.dependsOn.workspace = r.dependsOn.workspace || s.InProject() || s.Entry.FollowsProject()
}

// All yields every server, in order of name.
func (r *Roster) All() iter.Seq[*Server] {
	return func(yield func(*Server) bool) {
		for _, name := range slices.Sorted(maps.Keys(r.servers)) {
			if !yield(r.servers[name]) {
				return
			}
		}
	}
}

// Get returns the server that has exactly this name, or nil.
func (r *Roster) Get(name string) *Server { return r.servers[name] }

// Find returns the server that a name, or its slug, stands for.
func (r *Roster) Find(name string) (*Server, error) {
	slug, _ := config.Slug(name) // A name that has no slug is no server's.
	if server := r.servers[slug]; server != nil {
		return server, nil
	}
	return nil, fault.NotFound.Errorf("there is no server %q%s", name, spell.Hint(name, maps.Keys(r.servers)))
}

// Relevant returns the parts of a caller's scope that matter to any server.
// Callers for whom those are equal see the same servers in the same states.
func (r *Roster) Relevant(caller Scope) Scope {
	var relevant Scope
	if r.dependsOn.user {
		relevant.User = caller.User
	}
	if r.dependsOn.project {
		relevant.Project = caller.Project
	}
	if r.dependsOn.session {
		relevant.Session = caller.Session
	}
	if r.dependsOn.workspace {
		relevant.Workspace = caller.Workspace
	}
	return relevant
}

// Describe returns the servers that a caller has, as they are for that caller.
// Once approved, a server of the caller's workspace takes the place of a
// configured server of the same name. A caller with no project is told of the
// servers that need one, since that is where people manage them from.
func (r *Roster) Describe(caller Scope) []*catalog.Server {
	byAlias := make(map[string]*catalog.Server, len(r.servers))
	for _, server := range r.servers {
		isOffThere := caller.Project != "" && !server.projects.Admits(caller.Project)
		if !server.InProject() && !isOffThere {
			byAlias[server.Alias] = server.Describe(caller)
		}
	}
	for alias, server := range r.InWorkspace(caller) {
		if byAlias[alias] == nil || server.MayRun() {
			byAlias[alias] = server.Describe(caller)
		}
	}
	return slices.Collect(maps.Values(byAlias))
}

// InWorkspace returns the servers that a caller's workspace declares, by the
// names that it gives them.
func (r *Roster) InWorkspace(caller Scope) map[string]*Server {
	declared := map[string]*Server{}
	for _, server := range r.servers {
		if server.InProject() && server.workspaceOf(caller) != nil {
			declared[server.Alias] = server
		}
	}
	return declared
}
