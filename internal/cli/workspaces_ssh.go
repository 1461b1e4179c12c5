package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"

	"github.com/coder/websocket"
	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/workspace"
)

// sshSuffix ends the host name under which SSH knows a workspace.
const sshSuffix = ".patchbay"

func sshCommand(a *app) *cobra.Command {
	var stdio bool
	cmd := a.command("ssh WORKSPACE [-- SSH-ARGUMENT...]", "Connect to a workspace with ssh", cobra.MinimumNArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			name := strings.TrimSuffix(args[0], sshSuffix)
			if !stdio {
				return a.runSSH(ctx, c, name, args[1:])
			}
			if len(args) > 1 {
				return usagef("--stdio takes only the workspace")
			}
			conn, err := c.dialSSH(ctx, name)
			if err != nil {
				return err
			}
			defer conn.Close()
			go func() { // A read of standard input cannot be cancelled, so this ends with the process.
				defer conn.Close()
				_, _ = io.Copy(conn, a.stdin)
			}()
			_, _ = io.Copy(a.stdout, conn) // The SSH client is the one to say whether the connection ended too soon.
			return nil
		})
	cmd.Example = "  patchbay workspaces ssh fix\n  patchbay workspaces ssh fix -- -L 8080:localhost:3000 npm start"
	cmd.Flags().BoolVar(&stdio, "stdio", false, "carry an SSH connection on standard input and output, as a ProxyCommand")
	return cmd
}

// dialSSH connects to the SSH server inside a workspace, until ctx ends.
func (c *client) dialSSH(ctx context.Context, name string) (net.Conn, error) {
	socket, err := c.dialSocket(ctx, path("/workspaces/%s/ssh", name))
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(ctx, socket, websocket.MessageBinary), nil
}

// runSSH runs OpenSSH's client with the settings that config-ssh would write.
func (a *app) runSSH(ctx context.Context, c *client, name string, arguments []string) error {
	// The daemon's own name for the workspace is safe to put on a command line.
	var w workspace.Workspace
	if err := c.get(ctx, path("/workspaces/%s", name), &w); err != nil {
		return err
	}
	var options []string
	for _, setting := range sshSettings() {
		options = append(options, "-o", setting)
	}
	ssh := exec.CommandContext(ctx, "ssh", append(append(options, w.Name+sshSuffix), arguments...)...)
	ssh.Stdin, ssh.Stdout, ssh.Stderr = a.stdin, a.stdout, a.stderr
	err := ssh.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exitStatus(exit.ExitCode())
	}
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf(`this needs OpenSSH's client, ssh: install it, or use "patchbay workspaces shell %s"`, w.Name)
	}
	return err
}
