package operation

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// ShellCommand is workspace.Command under a name with which it can be embedded.
// Under its own, it would hide its field Command.
type ShellCommand = workspace.Command

// Exec is a command to run.
type Exec struct {
	InWorkspace
	ShellCommand
}

// ReadOutput selects a page of a process's output.
type ReadOutput struct {
	InWorkspace
	workspace.OutputQuery
}

// A Signal is one to send to a process's group.
type Signal struct {
	InWorkspace
	ProcessID string `json:"process_id" jsonschema:"From workspace_exec."`

	Signal string `json:"signal,omitempty" jsonschema:"TERM, KILL, INT, HUP, QUIT, USR1, USR2, STOP or CONT. By default TERM and then KILL, waiting for the exit."` //nolint:lll // A tag cannot be folded.
}

// Attach is a program to run with its input and output connected to the caller.
type Attach struct {
	Workspace string
	// Script is for the shell, and Argv is run as it is. With neither, a shell is run.
	Script string
	Argv   []string
	// Term is the value of TERM. Size is nil if no terminal is wanted.
	Term string
	Size *agentv1.TerminalSize
	// Serve connects the process to the caller, and returns when it has ended.
	Serve func(*agent.Stream) error
}

// MarshalJSON gives the rules the arguments of the workspace_exec that runs the same.
func (a Attach) MarshalJSON() ([]byte, error) {
	command := cmp.Or(a.Script, strings.Join(a.Argv, " "), "sh")
	return Encode(Exec{InWorkspace: InWorkspace{Workspace: a.Workspace}, ShellCommand: ShellCommand{Command: command}}), nil
}

// ListProcesses selects a workspace's processes.
type ListProcesses struct {
	InWorkspace
	All bool `json:"all,omitempty" jsonschema:"Include the latest commands that have ended."`
}

// Forward is a connection to make to a port inside a workspace.
type Forward struct {
	Workspace string
	Port      int
	// Serve joins the connection to the caller, and returns when either has closed it.
	Serve func(net.Conn)
}

// MarshalJSON gives the rules the arguments of a workspace_exec that makes the same connection.
func (f Forward) MarshalJSON() ([]byte, error) {
	command := ShellCommand{Command: fmt.Sprint("nc localhost ", f.Port)}
	return Encode(Exec{InWorkspace: InWorkspace{Workspace: f.Workspace}, ShellCommand: command}), nil
}

// SSH is a connection to make to the SSH server inside a workspace.
type SSH struct {
	Workspace string
	// Serve joins the connection to the caller, and returns when either has closed it.
	Serve func(net.Conn)
}

// MarshalJSON gives the rules the arguments of a shell, which can do all that SSH can.
func (s SSH) MarshalJSON() ([]byte, error) { return Attach{Workspace: s.Workspace}.MarshalJSON() }

// Processes has the operations on what runs in a workspace.
type Processes struct {
	Exec    Op[Exec, workspace.Result]
	Output  Op[ReadOutput, workspace.Output]
	Signal  Op[Signal, workspace.Result]
	Attach  Op[Attach, None]
	List    Op[ListProcesses, workspace.ProcessList]
	Forward Op[Forward, None]
	Ports   Op[InWorkspace, workspace.PortList]
	SSH     Op[SSH, None]
}

func declareProcesses(s *Set) (ops Processes) {
	commands := s.services.Workspaces.Commands
	ops.Exec = declare(s, Spec{Name: "run a command", Right: access.Use, Tool: workspaceTool("workspace_exec")},
		func(ctx context.Context, c Caller, in Exec) (workspace.Result, error) {
			return commands.Exec(ctx, c.Identity, in.Workspace, in.ShellCommand, c.Progress)
		})
	ops.Output = declare(s, Spec{Name: "read a process's output", Right: access.Read, Tool: workspaceTool("workspace_process_output")},
		func(ctx context.Context, c Caller, in ReadOutput) (workspace.Output, error) {
			return commands.Output(ctx, c.Identity, in.Workspace, in.OutputQuery)
		})
	ops.Signal = declare(s, Spec{Name: "signal a process", Right: access.Use, Tool: workspaceTool("workspace_process_signal")},
		func(ctx context.Context, c Caller, in Signal) (workspace.Result, error) {
			return commands.Signal(ctx, c.Identity, in.Workspace, in.ProcessID, in.Signal)
		})
	ops.Attach = declareAction(s, Spec{Name: "attach to a command", Right: access.Use, Tool: workspaceTool("workspace_exec")},
		func(ctx context.Context, c Caller, in Attach) error {
			command := &agentv1.Command{Script: in.Script, Argv: in.Argv, Env: map[string]string{"TERM": in.Term}}
			process, err := commands.Attach(ctx, c.Identity, in.Workspace, command, in.Size)
			if err != nil {
				return err
			}
			return s.services.Workspaces.Agents.Error(in.Serve(process))
		})
	ops.List = declare(s, Spec{Name: "list processes", Right: access.Read, Tool: workspaceTool("workspace_processes")},
		func(ctx context.Context, c Caller, in ListProcesses) (workspace.ProcessList, error) {
			return commands.List(ctx, c.Identity, in.Workspace, in.All)
		})
	ops.Forward = declareAction(s, Spec{Name: "forward a port", Right: access.Use, Tool: workspaceTool("workspace_exec")},
		func(ctx context.Context, c Caller, in Forward) error {
			conn, err := commands.DialPort(ctx, c.Identity, in.Workspace, in.Port)
			if err != nil {
				return err
			}
			defer conn.Close()
			in.Serve(conn)
			return nil
		})
	ops.Ports = declare(s, Spec{Name: "list ports", Right: access.Read, Tool: workspaceTool("workspace_ports")},
		func(ctx context.Context, c Caller, in InWorkspace) (workspace.PortList, error) {
			return commands.Ports(ctx, c.Identity, in.Workspace)
		})
	ops.SSH = declareAction(s, Spec{Name: "connect over SSH", Right: access.Use, Tool: workspaceTool("workspace_exec")},
		func(ctx context.Context, c Caller, in SSH) error {
			conn, err := commands.DialSSH(ctx, c.Identity, in.Workspace)
			if err != nil {
				return err
			}
			defer conn.Close()
			in.Serve(conn)
			return nil
		})
	return ops
}
