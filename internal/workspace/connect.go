package workspace

import (
	"context"
	"errors"
	"net"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace/agent"
)

// Agent returns the client for the agent of one of the caller's running
// workspaces. The Service owns it. Pass its errors through AgentError.
func (s *Service) Agent(ctx context.Context, c *auth.Identity, name string) (*agent.Client, error) {
	w, err := s.running(ctx, c, name)
	if err != nil {
		return nil, err
	}
	return s.client(w), nil
}

func (s *Service) running(ctx context.Context, c *auth.Identity, name string) (store.Workspace, error) {
	w, err := s.find(ctx, c, name)
	if err == nil && w.State != Running {
		err = notRunning(w)
	}
	return w, err
}

func (s *Service) client(w store.Workspace) *agent.Client {
	client, ok := s.clients.Load(w.ID)
	if !ok {
		spec := specOf(w)
		dial := func(ctx context.Context) (net.Conn, error) { return s.dial(ctx, spec) }
		client, _ = s.clients.LoadOrStore(w.ID, agent.NewClient(dial, w.Plan.Secret))
	}
	return client.(*agent.Client)
}

func (s *Service) dial(ctx context.Context, spec Spec) (net.Conn, error) {
	d, err := s.driverOf(spec)
	if err != nil {
		return nil, err
	}
	return d.Dial(ctx, spec)
}

func (s *Service) disconnect(id string) {
	if client, ok := s.clients.LoadAndDelete(id); ok {
		client.(*agent.Client).Close()
	}
}

// AgentError turns the error of a call to an agent into one for the caller.
func (s *Service) AgentError(err error) error {
	e, ok := errors.AsType[*connect.Error](err)
	if !ok || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return agent.Plain(err)
	}
	if !connect.IsWireError(err) || e.Code() == connect.CodeUnavailable {
		s.check.Raise()
		return fault.Unavailable.Errorf("the workspace stopped answering, so what was asked may or may not have been done; check its state: %w", agent.Plain(err))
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
