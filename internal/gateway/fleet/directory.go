package fleet

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// requestFor says where a scope's instance runs. For a caller who is bound to a
// workspace, the project is that workspace and never the checkout that it came from.
func (s *Server) requestFor(ctx context.Context, scope Scope) (request launchRequest, err error) {
	request = launchRequest{server: &s.Definition, project: s.projectOf(scope), unfilled: s.Entry}
	request.dir, err = s.directoryFor(scope)
	if err != nil || !s.runsForWorkspace(scope) {
		return request, err
	}
	// The daemon reads an envFile with its own rights, so a workspace must have no say in which file that is.
	request.envFile = envFileOf(request)
	request.project, err = s.fleet.workspaceDirectory(ctx, scope.Workspace)
	if err != nil {
		return request, fmt.Errorf("it runs in its caller's project, which is a workspace, and %w", err)
	}
	request.dir = request.project
	return request, nil
}

// runsForWorkspace reports whether a scope's instance is a configured server's whose project is a workspace.
func (s *Server) runsForWorkspace(scope Scope) bool { return !s.InProject() && scope.Workspace != "" }

// projectOf returns the project that a scope's instance runs for, or "" if the
// server does not follow its callers' projects or they have none.
func (s *Server) projectOf(scope Scope) string {
	if s.InProject() || !s.Entry.FollowsProject() {
		return ""
	}
	return s.projects.Directory(scope.Project)
}

// directoryFor returns what ${workspaceFolder} stands for in a scope's instance,
// which is also where its relative paths start. A server that follows projects
// takes that directory for one, so it never gets the home directory in its place.
func (s *Server) directoryFor(scope Scope) (string, error) {
	project := s.projectOf(scope)
	switch {
	case project != "":
		return project, nil
	case s.InProject() || !s.Entry.FollowsProject() || s.projects.Directory(s.Dir) != "":
		return s.Dir, nil
	}
	dir, err := s.fleet.standIns.directory(s.ID + "-" + scope.User)
	if err != nil {
		return "", fmt.Errorf("its caller has no project, and no empty directory can be made to stand in for one: %w", err)
	}
	return dir, nil
}

// standInProjects are empty directories for the instances whose callers have no
// project. They last until the fleet closes. The zero value is ready to use.
type standInProjects struct {
	once sync.Once
	root string
	err  error
}

func (p *standInProjects) directory(name string) (string, error) {
	p.once.Do(func() { p.root, p.err = os.MkdirTemp("", "patchbay-no-project-") })
	if p.err != nil {
		return "", p.err
	}
	dir := filepath.Join(p.root, name)
	return dir, os.MkdirAll(dir, 0o700)
}

// remove is called once no instance runs or starts any more.
func (p *standInProjects) remove() {
	_ = os.RemoveAll(p.root) // What is left is in the system's folder for temporary files.
}
