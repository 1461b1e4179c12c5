package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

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
	sockets, err := proc.NetTCP()
	if err != nil {
		return nil, err
	}
	overIPv6, _ := proc.NetTCP6() // A kernel may lack IPv6.
	sockets = append(sockets, overIPv6...)
	processes, err := s.ownProcesses(proc)
	if err != nil {
		return nil, err
	}

	holders := map[string]procfs.Proc{}
	// In a container, even root may not see the descriptors of a server that
	// runs as another user. Such a process is matched by its user instead.
	byUser := map[uint64]procfs.Proc{}
	for _, p := range slices.Backward(processes) {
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
			argv, _ := p.CmdLine() // It may have just exited.
			ports = append(ports, &agentv1.ListeningPort{
				Port:    uint32(socket.LocalPort),
				Address: socket.LocalAddr.String(),
				Pid:     int32(p.PID),
				Command: strings.ToValidUTF8(strings.Join(argv, " "), "\ufffd"),
			})
		}
	}
	return ports, nil
}

// ownProcesses lists the agent and what it has started, parents first. In a
// workspace, orphans go to the agent's parent: the sandbox's helper, or process 1.
func (s *Server) ownProcesses(proc procfs.FS) (own []procfs.Proc, err error) {
	all, err := proc.AllProcs()
	children := map[int][]procfs.Proc{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && (s.secretHash != "" || stat.PPID != os.Getppid() || p.PID == os.Getpid()) {
			children[stat.PPID] = append(children[stat.PPID], p)
		}
	}
	own = children[os.Getppid()]
	for i := 0; i < len(own); i++ {
		own = append(own, children[own[i].PID]...)
	}
	return own, err
}
