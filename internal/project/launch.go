package project

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/upstream"
	"github.com/patchbay/patchbay/internal/workspace"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// transport connects through a workspace's agent, so that a repository's URL
// means what it does there, and reaches nothing that the workspace cannot.
func (s *Service) transport(h workspace.Host) *http.Transport {
	t := upstream.NewTransport()
	t.DialContext = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		client, err := s.Workspaces.Hosts.Agent(ctx, h)
		if err == nil {
			conn, err = client.DialTCP(ctx, address)
		}
		if err != nil { // This type tells upstream that nothing was sent.
			return nil, &net.OpError{Op: "dial", Net: network, Err: s.Workspaces.Agents.Error(err)}
		}
		return conn, nil
	}
	return t
}

// spawner starts servers through a workspace's agent.
func (s *Service) spawner(h workspace.Host) func(context.Context, string, config.Server, io.Writer) (upstream.Process, error) {
	return func(ctx context.Context, name string, entry config.Server, stderr io.Writer) (upstream.Process, error) {
		client, err := s.Workspaces.Hosts.Agent(ctx, h)
		if err != nil {
			return upstream.Process{}, err
		}
		// ctx bounds the start, and not the life of the process.
		life, kill := context.WithCancel(context.WithoutCancel(ctx))
		defer context.AfterFunc(ctx, kill)()
		stream, err := client.Run(life, &agentv1.Command{Server: &agentv1.DeclaredServer{Name: name, Entry: string(wire.Marshal(entry)),
			CredentialsPath: "/api/v1/workspaces/" + h.ID + "/credentials/mcp/" + name}}, nil)
		if err != nil {
			kill()
			return upstream.Process{}, s.Workspaces.Agents.Error(err)
		}
		stdout, output := io.Pipe()
		ended := make(chan string, 1)
		go func() {
			defer output.Close()
			if code, err := stream.Wait(output, stderr); err != nil {
				ended <- "its workspace stopped answering"
			} else {
				ended <- fmt.Sprint("exit status ", code)
			}
		}()
		return upstream.Process{Stdin: killOnClose{Writer: stream, kill: kill}, Stdout: stdout, Stop: func() string {
			stdout.Close()
			return <-ended
		}}, nil
	}
}

// A killOnClose is the stdin of a process that ends when it is closed. The agent
// gives it the usual moment between TERM and KILL.
type killOnClose struct {
	io.Writer
	kill func()
}

func (k killOnClose) Close() error {
	k.kill()
	return nil
}
