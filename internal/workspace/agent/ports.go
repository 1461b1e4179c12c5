package agent

import (
	"cmp"
	"context"
	"slices"

	"connectrpc.com/connect"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// ListPorts implements AgentService. A local workspace has the host's network, so
// a port counts only if one of the workspace's own processes holds it.
func (s *Server) ListPorts(ctx context.Context, _ *agentv1.ListPortsRequest) (*agentv1.ListPortsResponse, error) {
	ports, err := s.listeningPorts(ctx)
	if err != nil {
		return nil, errorf(connect.CodeFailedPrecondition, "list the ports: %w", err)
	}
	slices.SortFunc(ports, func(a, b *agentv1.ListeningPort) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.Address, b.Address), cmp.Compare(a.Pid, b.Pid))
	})
	// A server's workers all hold its socket.
	ports = slices.CompactFunc(ports, func(a, b *agentv1.ListeningPort) bool { return a.Port == b.Port && a.Address == b.Address })
	return &agentv1.ListPortsResponse{Ports: ports}, nil
}
