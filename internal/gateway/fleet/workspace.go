package fleet

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"slices"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A Workspace is a running workspace whose repository declares servers. It is
// their launcher, and they are offered only to the callers that are bound to it.
type Workspace struct {
	// ID and Owner are the ids of the workspace and of its user.
	ID, Owner string
	Directory string
	// Spawn starts the named server's entry, unexpanded, in the workspace.
	Spawn func(ctx context.Context, name string, entry config.Server, stderr io.Writer) (upstream.Process, error)
	// Transport carries requests to an entry's URL from inside the workspace.
	Transport http.RoundTripper
}

// Scope returns the scope of the workspace's instances.
func (w *Workspace) Scope() Scope { return Scope{User: w.Owner, Workspace: w.ID} }

// prepare leaves a command's entry for the workspace's agent to expand, so
// that the command sees that workspace's variables and not the daemon's.
func (w *Workspace) prepare(spec *upstream.Spec, request launchRequest) {
	spec.Root = w.Directory
	spec.Transport = w.Transport
	if request.unfilled.Command == "" {
		return
	}
	spec.Entry = request.unfilled
	spec.Spawn = func(ctx context.Context, entry config.Server, stderr io.Writer) (upstream.Process, error) {
		return w.Spawn(ctx, request.server.Alias, entry, stderr)
	}
}

// RunningIn returns the workspaces that run a project's server now, in order of id.
func (s *Server) RunningIn() []*Workspace {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.workspaces), func(a, b *Workspace) int { return cmp.Compare(a.ID, b.ID) })
}

// workspaceOf returns a caller's own workspace if it runs the server, or nil.
func (s *Server) workspaceOf(caller Scope) *Workspace {
	s.mu.Lock()
	defer s.mu.Unlock()
	workspace := s.workspaces[caller.Workspace]
	if workspace == nil || workspace.Owner != caller.User {
		return nil
	}
	return workspace
}

// setWorkspaces makes these the workspaces that run the server. The caller invalidates.
func (s *Server) setWorkspaces(workspaces map[string]*Workspace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.workspaces = workspaces
	for scope, slot := range s.slots {
		if workspaces[scope.Workspace] == nil {
			s.stop(slot)
		}
	}
	s.startInWorkspaces()
}

// startInWorkspaces gives each workspace its instance. The caller holds s.mu.
func (s *Server) startInWorkspaces() {
	if s.retired || !s.MayRun() {
		return
	}
	for _, workspace := range s.workspaces {
		if s.slots[workspace.Scope()] == nil {
			s.start(workspace.Scope(), nil)
		}
	}
}
