package workspace

import (
	"context"
	"errors"
	"net"
	"sync"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace/agent"
)

// Agents keeps one client for the agent of each running workspace.
type Agents struct {
	records *Records
	drivers *Drivers
	// lostContact is raised when a call finds an agent unreachable, so that the
	// supervisor checks the workspaces at once.
	lostContact wake.Flag
	// clients maps a workspace's id to its *agent.Client.
	clients sync.Map
}

// Client returns the client for the agent of one of the caller's running
// workspaces. The caller must not close it, and passes its errors through [Agents.Error].
func (a *Agents) Client(ctx context.Context, c *auth.Identity, name string) (*agent.Client, error) {
	w, err := a.records.findRunning(ctx, c, name)
	if err != nil {
		return nil, err
	}
	return a.of(w), nil
}

func (a *Agents) of(w store.Workspace) *agent.Client {
	client, ok := a.clients.Load(w.ID)
	if !ok {
		spec := specOf(w)
		dial := func(ctx context.Context) (net.Conn, error) { return a.dial(ctx, spec) }
		client, _ = a.clients.LoadOrStore(w.ID, agent.NewClient(dial, w.Plan.Secret))
	}
	return client.(*agent.Client)
}

// dial catches a driver's panic, because the HTTP transport dials on a goroutine of its own.
func (a *Agents) dial(ctx context.Context, spec Spec) (conn net.Conn, err error) {
	driver, err := a.drivers.of(spec)
	if err != nil {
		return nil, err
	}
	err = panics.Catch("the workspace "+spec.ID, func() (err error) {
		conn, err = driver.Dial(ctx, spec)
		return err
	})
	return conn, err
}

func (a *Agents) disconnect(id string) {
	if client, ok := a.clients.LoadAndDelete(id); ok {
		client.(*agent.Client).Close()
	}
}

// disconnectUnless closes the client of each workspace whose id keep rejects.
func (a *Agents) disconnectUnless(keep func(id string) bool) {
	a.clients.Range(func(key, _ any) bool {
		if id := key.(string); !keep(id) {
			a.disconnect(id)
		}
		return true
	})
}

// Error turns the error of a call to an agent into one for the caller.
func (a *Agents) Error(err error) error {
	e, ok := errors.AsType[*connect.Error](err)
	if !ok || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return agent.Plain(err)
	}
	// An agent that lacks a procedure answers with a plain 404, which is no error of Connect's own.
	if e.Code() == connect.CodeUnimplemented {
		return fault.Conflict.Errorf("the workspace's agent is of an older version of Patchbay: stop the workspace and start it again")
	}
	if !connect.IsWireError(err) || e.Code() == connect.CodeUnavailable {
		a.lostContact.Raise()
		return fault.Unavailable.Errorf("the workspace stopped answering, so what was asked may or may not have been done; "+
			"check its state: %w", agent.Plain(err))
	}
	kind := fault.Conflict
	switch e.Code() {
	case connect.CodeInvalidArgument:
		kind = fault.Invalid
	case connect.CodeNotFound:
		kind = fault.NotFound
	case connect.CodePermissionDenied:
		kind = fault.Forbidden
	case connect.CodeResourceExhausted:
		kind = fault.Exhausted
	}
	return kind.Errorf("%w", agent.Plain(err))
}
