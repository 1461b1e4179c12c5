//go:build !linux

package agent

import (
	"context"
	"errors"
	"net"
	"os/exec"
	"strconv"
	"strings"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// listeningPorts asks lsof, which macOS has. It sees the processes that the sandbox lets it inspect.
func (s *Server) listeningPorts(ctx context.Context) ([]*agentv1.ListeningPort, error) {
	// Each line starts with a letter: p for a process's id, c for its command, n for an address.
	out, err := exec.CommandContext(ctx, "lsof", "-nP", "-iTCP", "-sTCP:LISTEN", "-Fpcn").Output()
	if err != nil && !errors.As(err, new(*exec.ExitError)) { // It exits with 1 if nothing listens.
		return nil, err
	}
	var ports []*agentv1.ListeningPort
	var pid int
	var command string
	for line := range strings.Lines(string(out)) {
		switch value := strings.TrimSpace(line[1:]); line[0] {
		case 'p':
			pid, _ = strconv.Atoi(value)
		case 'c':
			command = value
		case 'n':
			host, port, _ := net.SplitHostPort(strings.Replace(value, "*", "0.0.0.0", 1))
			if number, err := strconv.Atoi(port); err == nil {
				ports = append(ports, &agentv1.ListeningPort{Port: uint32(number), Address: host, Pid: int32(pid), Command: command})
			}
		}
	}
	return ports, nil
}
