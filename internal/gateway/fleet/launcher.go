package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A launcher says where an instance runs, and how it is started or reached.
// [Server.launcherFor] chooses one.
type launcher interface {
	// prepare completes a spec whose Entry has been filled in.
	prepare(spec *upstream.Spec, request launchRequest)
}

// A launchRequest is what a launcher knows of the instance to start.
type launchRequest struct {
	server *Definition
	// project is the directory that the instance is for, if it is for one.
	project string
	// dir is where its relative paths start. It is the project, if there is one.
	dir string
	// unfilled is the entry for a launcher that expands the variables elsewhere.
	unfilled config.Server
	// envFile, if it is set, takes the place of the entry's.
	envFile string
}

var errWorkspaceStopped = errors.New("its workspace has stopped")

// launcherFor returns the launcher of a scope's instance.
func (s *Server) launcherFor(scope Scope) (launcher, error) {
	if s.Entry.Sandbox.IsOn() || s.runsForWorkspace(scope) {
		return sandboxLauncher{fleet: s.fleet, user: scope.User, workspace: scope.Workspace}, nil
	}
	if !s.InProject() {
		return &s.fleet.host, nil
	}
	if workspace := s.workspaceOf(scope); workspace != nil {
		return workspace, nil
	}
	return nil, errWorkspaceStopped
}

// specFor returns how to start a scope's instance, and the version of the
// credentials that it would get. The version is valid even with an error.
func (s *Server) specFor(ctx context.Context, scope Scope) (upstream.Spec, credentials.Version, error) {
	server, owner := s.ForCredentials(), s.listingOwner(scope)
	request, dirErr := s.requestFor(ctx, scope)
	entry, loaded, err := s.fleet.credentials.Fill(ctx, server, owner, request.dir)
	err = cmp.Or(dirErr, err)
	if err != nil {
		return upstream.Spec{}, loaded.Version(), err
	}
	launcher, err := s.launcherFor(scope)
	if err != nil {
		return upstream.Spec{}, loaded.Version(), err
	}
	spec := upstream.Spec{Entry: entry, Limits: s.Limits, Log: s.Log, Keys: redact.Of(entry.Keys(loaded.Fields())...)}
	spec.Sender = s.asSender(scope)
	spec.Entry.EnvFile = cmp.Or(request.envFile, entry.EnvFile)
	launcher.prepare(&spec, request)
	s.readEnvFileAtStart(&spec)
	spec.Transport = s.fleet.credentials.Transport(spec.Transport, server, &entry, owner, loaded)
	return spec, loaded.Version(), nil
}

// Inspect runs the server just long enough to list it, for its review. It gets
// no credentials and nothing of the daemon's environment, and a command runs in a sandbox.
func (s *Server) Inspect(ctx context.Context) error {
	dir, err := s.directoryFor(Scope{})
	if err != nil {
		return err
	}
	entry, err := s.ForCredentials().FillPlaceholders(dir)
	if err != nil {
		return err
	}
	entry.EnvFile, entry.HeadersCommand = "", "" // They exist to fetch credentials.
	var scope Scope
	if workspaces := s.RunningIn(); len(workspaces) > 0 {
		scope = workspaces[0].Scope()
	}
	launcher, err := s.launcherFor(scope)
	if err != nil {
		return err
	}
	if !s.InProject() {
		launcher = sandboxLauncher{fleet: s.fleet, inspecting: true}
	}
	request := launchRequest{server: &s.Definition, dir: dir, unfilled: entry}
	request.unfilled.Cwd = s.Entry.Cwd
	spec := upstream.Spec{Entry: entry, Limits: s.Limits, Log: s.Log}
	launcher.prepare(&spec, request)

	instance := upstream.Start(spec, nil, nil, func(*upstream.State) {})
	defer func() { <-instance.Stop() }()
	state, err := instance.Await(ctx)
	if errors.Is(err, upstream.ErrUnauthorized) {
		return fmt.Errorf("%w, and gets none until it is approved", err)
	}
	if err != nil {
		return err
	}
	s.latestListing.Store(state.Listing)
	s.fleet.invalidate()
	return nil
}

// LoginConnection says how a user's sign-in reaches the server: through their
// workspace if that runs it, and otherwise from this machine.
func (s *Server) LoginConnection(user string) upstream.Spec {
	spec := upstream.Spec{Limits: s.Limits, Log: s.Log, Transport: s.fleet.host.transport}
	spec.Limits.ConnectTimeout = cmp.Or(s.Entry.ConnectTimeout, s.Limits.ConnectTimeout)
	for _, workspace := range s.RunningIn() {
		if workspace.Owner == user {
			spec.Transport = workspace.Transport
			break
		}
	}
	return spec
}
