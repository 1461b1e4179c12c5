package workspace

import (
	"context"
	"net"
	"strconv"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/textfile"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// These keep a list of processes short enough for a model.
const (
	maxListedCommand  = 200
	maxListedDetached = 100
)

// A Process is a command that Exec started. ExitCode is nil while it is running.
type Process struct {
	ProcessID  string `json:"process_id"`
	Command    string `json:"command" jsonschema:"The start of the command."`
	Running    bool   `json:"running"`
	ExitCode   *int   `json:"exit_code,omitempty"`
	DurationMS int64  `json:"duration_ms"`
}

// A ProcessList has a workspace's processes, oldest first.
type ProcessList struct {
	Processes []Process         `json:"processes"`
	Detached  []DetachedProcess `json:"detached,omitempty" jsonschema:"What ended commands have left running. End one with kill and its pid."`
}

// A DetachedProcess has outlived the command that started it, as after "npm start &".
type DetachedProcess struct {
	PID     int    `json:"pid"`
	Command string `json:"command"`
}

// List returns the commands of Exec that are running and, with all, the latest ones that have ended.
// It also returns the processes that any command has left behind.
func (cs *Commands) List(ctx context.Context, c *auth.Identity, name string, all bool) (ProcessList, error) {
	list := ProcessList{Processes: []Process{}}
	client, err := cs.agents.Client(ctx, c, name)
	if err != nil {
		return list, err
	}
	resp, err := client.ListProcesses(ctx, &agentv1.ListProcessesRequest{})
	for _, p := range resp.GetProcesses() {
		if !p.Running && !all {
			continue
		}
		list.Processes = append(list.Processes, Process{
			ProcessID:  p.Id,
			Command:    textfile.Clip(p.Command, maxListedCommand),
			Running:    p.Running,
			ExitCode:   resultOf(p).ExitCode,
			DurationMS: p.DurationMs,
		})
	}
	detached := resp.GetDetached()
	for _, p := range detached[:min(len(detached), maxListedDetached)] {
		list.Detached = append(list.Detached, DetachedProcess{PID: int(p.Pid), Command: textfile.Clip(p.Command, maxListedCommand)})
	}
	return list, cs.agents.Error(err)
}

// DialPort connects to a port of localhost, as a program inside the workspace
// would. ctx bounds only the connecting.
func (cs *Commands) DialPort(ctx context.Context, c *auth.Identity, name string, port int) (net.Conn, error) {
	if port < 1 || port > 65535 {
		return nil, fault.Invalid.Errorf("a port is a number from 1 to 65535")
	}
	client, err := cs.agents.Client(ctx, c, name)
	if err != nil {
		return nil, err
	}
	// A development server may listen on only one of the two loopback addresses, and an image may lack a name for them.
	conn, err := client.DialTCPAwake(ctx, net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err == nil {
		return conn, nil
	}
	if conn, err := client.DialTCPAwake(ctx, net.JoinHostPort("::1", strconv.Itoa(port))); err == nil {
		return conn, nil
	}
	return nil, cs.agents.Error(err)
}

// DialSSH connects to the SSH server inside a workspace. ctx bounds only the connecting.
func (cs *Commands) DialSSH(ctx context.Context, c *auth.Identity, name string) (net.Conn, error) {
	w, err := cs.records.findRunning(ctx, c, name)
	if err != nil {
		return nil, err
	}
	conn, err := cs.agents.of(w).DialSSH(ctx, envFor(c, w))
	return conn, cs.agents.Error(err)
}

// A Port is a TCP port on which a process of a workspace listens.
type Port struct {
	Port    int    `json:"port"`
	Address string `json:"address"`
	PID     int    `json:"pid"`
	Command string `json:"command" jsonschema:"The start of the process's command."`
}

// A PortList has a workspace's ports, lowest first.
type PortList struct {
	Ports []Port `json:"ports"`
}

// Ports lists the ports on which a workspace's processes listen.
func (cs *Commands) Ports(ctx context.Context, c *auth.Identity, name string) (PortList, error) {
	list := PortList{Ports: []Port{}}
	client, err := cs.agents.Client(ctx, c, name)
	if err != nil {
		return list, err
	}
	resp, err := client.ListPorts(ctx, &agentv1.ListPortsRequest{})
	for _, p := range resp.GetPorts() {
		list.Ports = append(list.Ports, Port{Port: int(p.Port), Address: p.Address, PID: int(p.Pid), Command: textfile.Clip(p.Command, maxListedCommand)})
	}
	return list, cs.agents.Error(err)
}
