package workspace

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"path/filepath"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace/agent"
)

// Hosts gives the daemon's own services every user's workspaces, so that they
// can run a project's servers there. It checks no caller's rights.
type Hosts struct {
	db     *store.DB
	agents *Agents
}

// A Host is a running workspace, as the daemon's own services use it.
type Host struct {
	ID, OwnerID string
	// Repository is where it was cloned from, or else names the workspace.
	Repository string
	Directory  string
}

// List returns every user's running workspaces.
func (hs *Hosts) List(ctx context.Context) ([]Host, error) {
	records, err := hs.db.Workspaces(ctx, "")
	var hosts []Host
	for _, w := range records {
		if w.State == Running {
			hosts = append(hosts, Host{ID: w.ID, OwnerID: w.OwnerID, Repository: repositoryOf(w), Directory: w.Status.Directory})
		}
	}
	return hosts, err
}

// ownRepository starts the Repository of a workspace that was not cloned.
const ownRepository = "workspace "

func repositoryOf(w store.Workspace) string { return cmp.Or(w.Plan.Repo, ownRepository+w.ID) }

// IsCloned reports whether a Repository is one that later workspaces can have too.
func IsCloned(repository string) bool { return !strings.HasPrefix(repository, ownRepository) }

// Repositories returns the Repository of every workspace, running or not.
func (hs *Hosts) Repositories(ctx context.Context) (map[string]bool, error) {
	records, err := hs.db.Workspaces(ctx, "")
	repositories := map[string]bool{}
	for _, w := range records {
		repositories[repositoryOf(w)] = true
	}
	return repositories, err
}

// Agent returns the client for a host's agent, which the Service owns.
func (hs *Hosts) Agent(ctx context.Context, h Host) (*agent.Client, error) {
	w, err := hs.db.WorkspaceOf(ctx, h.OwnerID, h.ID)
	if err != nil {
		return nil, err
	} else if w.State != Running {
		return nil, notRunning(w)
	}
	return hs.agents.of(w), nil
}

// LocalDirectory returns where a workspace's working directory is on this machine.
func (hs *Hosts) LocalDirectory(ctx context.Context, id string) (string, error) {
	w, err := hs.db.Workspace(ctx, id)
	if err != nil {
		return "", err
	}
	spec := specOf(w)
	driver, err := hs.agents.drivers.of(spec)
	if err != nil {
		return "", err
	}
	keeper, ok := driver.(LocalKeeper)
	if !ok {
		return "", fault.Unavailable.Errorf("the files of the workspace %q are on another machine. "+
			"To run a server beside them, declare it in the repository's .mcp.json", w.Name)
	}
	return filepath.EvalSymlinks(keeper.WorkingDirectory(spec))
}

// AuthenticateAgent returns a workspace's owner to whoever has the secret that
// only the daemon and that workspace's agent know.
func (hs *Hosts) AuthenticateAgent(ctx context.Context, id, secret string) (ownerID string, err error) {
	w, err := hs.db.Workspace(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && subtle.ConstantTimeCompare([]byte(secret), []byte(w.Plan.Secret)) != 1 {
		return "", fault.Forbidden.Errorf("only the workspace's own agent is given this")
	}
	return w.OwnerID, err
}
