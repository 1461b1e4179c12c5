package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/prometheus/procfs"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// tcpListen is the state TCP_LISTEN, as /proc/net/tcp gives it.
const tcpListen = 10

func (s *Server) listeningPorts(context.Context) ([]*agentv1.ListeningPort, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	sockets, err := proc.NetTCP() //nolint:staticcheck // The successor needs a netlink socket, which a sandbox may refuse.
	if err != nil {
		return nil, err
	}
	// A kernel may lack IPv6.
	overIPv6, _ := proc.NetTCP6() //nolint:staticcheck // As above.
	sockets = append(sockets, overIPv6...)
	attached, detached, err := s.ownProcesses()
	if err != nil {
		return nil, err
	}

	holders := map[string]procfs.Proc{}
	// In a container, even root may not see the descriptors of a server that
	// runs as another user. Such a process is matched by its user instead.
	byUser := map[uint64]procfs.Proc{}
	for _, p := range slices.Backward(slices.Concat(attached, detached)) {
		targets, err := p.FileDescriptorTargets()
		for _, target := range targets {
			holders[target] = p
		}
		if errors.Is(err, fs.ErrPermission) || len(targets) > 0 && targets[0] == "" {
			if status, err := p.NewStatus(); err == nil && status.UIDs[1] != uint64(os.Geteuid()) {
				byUser[status.UIDs[1]] = p
			}
		}
	}
	var ports []*agentv1.ListeningPort
	for _, socket := range sockets {
		if socket.St != tcpListen || slices.Contains(s.loopback.providedPorts, uint32(socket.LocalPort)) {
			continue
		}
		p, found := holders[fmt.Sprintf("socket:[%d]", socket.Inode)]
		if !found {
			p, found = byUser[socket.UID]
		}
		if found {
			ports = append(ports, &agentv1.ListeningPort{
				Port:    uint32(socket.LocalPort),
				Address: socket.LocalAddr.String(),
				Pid:     int32(p.PID),
				Command: commandLine(p),
			})
		}
	}
	return ports, nil
}
