package workspace

import (
	"context"
	"errors"
	"net"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// A Driver gives a workspace somewhere to run. All else goes through the agent
// that it starts there. A driver keeps no state in memory, because the daemon
// that stops a workspace is often not the one that started it.
type Driver interface {
	// Start runs `patchbay agent` for a workspace that is new or stopped, and
	// returns once it can be dialled. The agent outlives the daemon, and has
	// PATCHBAY_URL set to where it can reach the gateway.
	Start(ctx context.Context, spec Spec) error
	// Stop ends every process of the workspace, if it has any, and keeps its files.
	Stop(ctx context.Context, spec Spec) error
	// Delete removes whatever is left of a stopped workspace.
	Delete(ctx context.Context, spec Spec) error
	// Dial connects to the workspace's agent.
	Dial(ctx context.Context, spec Spec) (net.Conn, error)
	// Unconfined says why workspaces are not kept from the rest of the machine,
	// and is empty if they are.
	Unconfined() string
}

// A Sandboxer is a Driver that confines workspaces itself, rather than leaving it to an engine.
type Sandboxer interface {
	// Sandbox describes the sandbox that a workspace of this template gets.
	Sandbox(template config.Template) store.Sandbox
	// TakeRefusals returns a line for each connection that a workspace was refused since the last call.
	TakeRefusals(spec Spec) string
}

// A LocalKeeper is a Driver that keeps workspaces' files on the daemon's own machine.
type LocalKeeper interface {
	// WorkingDirectory returns where a workspace's working directory is on this machine.
	WorkingDirectory(spec Spec) string
}

// ErrOutOfReach marks an error of Dial that says nothing about the agent, which
// may well be running: the way to it is down.
var ErrOutOfReach = errors.New("the workspace cannot be reached at present")

// A Spec is what a driver knows of a workspace. It never changes.
type Spec struct {
	ID string
	// SecretHash is the agent's --secret-hash.
	SecretHash string
	Template   config.Template
	// Home is the id of the home that has its files, if any does.
	Home string
	// CacheID, if set, names a directory that outlives the workspace, and that all
	// workspaces with this CacheID share. The driver gives its path in [agent.CachesVariable].
	CacheID string
}

// IDVariable is the environment variable that holds the workspace's id in each
// of its processes. The driver sets it.
const IDVariable = "PATCHBAY_WORKSPACE"

// AgentArgs returns the arguments that make patchbay serve the workspace.
func (s Spec) AgentArgs(dir, socket string) []string {
	return []string{"agent", "--dir", dir, "--socket", socket, "--secret-hash", s.SecretHash}
}
