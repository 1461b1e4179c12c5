package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/duplex"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/workspace"
)

func psCommand(a *app) *cobra.Command {
	var all bool
	cmd := a.command("ps WORKSPACE", "List the commands that run in a workspace for a model, or in the background", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			var list workspace.ProcessList
			if err := c.get(ctx, path("/workspaces/%s/processes", args[0])+fmt.Sprint("?all=", all), &list); err != nil {
				return err
			}
			return a.show(list, func() {
				var rows [][]any
				for _, p := range list.Processes {
					state := cell{text: "running", color: green}
					if p.ExitCode != nil {
						state = cell{text: fmt.Sprint("exited ", *p.ExitCode), color: dim}
					}
					rows = append(rows, []any{p.ProcessID, state, (time.Duration(p.DurationMS) * time.Millisecond).Round(time.Second), p.Command})
				}
				for _, p := range list.Detached {
					rows = append(rows, []any{fmt.Sprint("pid ", p.PID), cell{text: "detached", color: green}, "", p.Command})
				}
				a.table([]string{"ID", "STATE", "TIME", "COMMAND"}, rows)
			})
		})
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include the latest commands that have ended")
	return cmd
}

func portsCommand(a *app) *cobra.Command {
	return a.command("ports WORKSPACE", "List the ports on which a workspace's processes listen", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			var list workspace.PortList
			if err := c.get(ctx, path("/workspaces/%s/ports", args[0]), &list); err != nil {
				return err
			}
			return a.show(list, func() {
				var rows [][]any
				for _, p := range list.Ports {
					rows = append(rows, []any{p.Port, p.Address, p.PID, p.Command})
				}
				a.table([]string{"PORT", "ADDRESS", "PID", "COMMAND"}, rows)
			})
		})
}

func forwardCommand(a *app) *cobra.Command {
	cmd := a.command("forward WORKSPACE PORT[:LOCAL]", "Make a workspace's port reachable on this machine's loopback", cobra.ExactArgs(2),
		func(ctx context.Context, c *client, args []string) error {
			port, local, _ := strings.Cut(args[1], ":")
			remotePort, remoteErr := strconv.ParseUint(port, 10, 16)
			localPort, localErr := strconv.ParseUint(cmp.Or(local, port), 10, 16)
			if remoteErr != nil || localErr != nil || remotePort == 0 {
				return usagef("give the workspace's port, and after a colon any other port for this machine, as in 3000 or 3000:8080")
			}
			var w workspace.Workspace
			if err := c.get(ctx, path("/workspaces/%s", args[0]), &w); err != nil {
				return err
			}
			listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(localPort)})
			if err != nil && localPort == remotePort && w.Driver == "local" {
				return fmt.Errorf("%w; if %s runs on this machine without an egress list, that is its own server, which needs no forwarding; "+
					"otherwise give another port after a colon, or 0 for any that is free", err, w.Name)
			} else if err != nil {
				return fmt.Errorf("%w; give another port after a colon, or 0 for any that is free", err)
			}
			defer listener.Close()
			route := path("/workspaces/%s/forward", args[0]) + fmt.Sprint("?port=", remotePort)
			if localPort == remotePort && c.leadsBackTo(ctx, listener, route) {
				return fmt.Errorf("%s shares this machine's ports, so what it serves on %d needs no forwarding", w.Name, remotePort)
			}
			if a.json {
				a.printLine(struct {
					Address string `json:"address"`
				}{Address: listener.Addr().String()})
			} else {
				a.printf("Forwarding %s to port %d of %s. Ctrl-C ends it.\n", listener.Addr(), remotePort, w.Name)
			}
			return a.forwardAll(ctx, c, listener, route)
		})
	cmd.Example = "  patchbay workspaces forward fix 3000\n  patchbay workspaces forward fix 5432:15432"
	return cmd
}

// forwardAll gives each of a listener's connections a WebSocket to a route, until ctx ends.
func (a *app) forwardAll(ctx context.Context, c *client, listener net.Listener, route string) error {
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	var reporting sync.Mutex // It keeps the reports of several connections apart.
	for {
		conn, err := listener.Accept()
		if err != nil && ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		connections.Go(func() {
			defer conn.Close()
			if err := c.forward(ctx, conn, route); err != nil && ctx.Err() == nil {
				reporting.Lock()
				defer reporting.Unlock()
				a.notef("A connection was not forwarded: %v", err)
			}
		})
	}
}

// leadsBackTo reports whether a route's connections arrive at the listener itself,
// so that each would be forwarded again for ever. That is so for a local
// workspace whose sandbox has no network of its own.
func (c *client) leadsBackTo(ctx context.Context, listener *net.TCPListener, route string) bool {
	socket, err := c.dialSocket(ctx, route)
	if err != nil {
		return false
	}
	defer socket.CloseNow() //nolint:errcheck // Nothing was sent on it.
	// The workspace has connected by now, so there is no need to wait for long.
	_ = listener.SetDeadline(time.Now().Add(100 * time.Millisecond))
	conn, err := listener.Accept()
	_ = listener.SetDeadline(time.Time{})
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func (c *client) dialSocket(ctx context.Context, route string) (*websocket.Conn, error) {
	options := &websocket.DialOptions{HTTPClient: c.Client, HTTPHeader: http.Header{"Authorization": {"Bearer " + c.Token}}}
	socket, resp, err := websocket.Dial(ctx, c.URL+api.Prefix+route, options)
	if err != nil && resp != nil {
		return nil, c.errorFromResponse(resp)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach the daemon at %s: %w", c.URL, err)
	}
	return socket, nil
}

func (c *client) forward(ctx context.Context, conn net.Conn, route string) error {
	socket, err := c.dialSocket(ctx, route)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	duplex.Join(conn, websocket.NetConn(ctx, socket, websocket.MessageBinary))
	return nil
}
