package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"

	"connectrpc.com/connect"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// Client calls an agent over one HTTP/2 connection, which it opens on demand.
type Client struct {
	agentv1.AgentServiceClient
	transport *http.Transport
}

// NewClient returns a client for the agent that dial reaches. The secret is
// empty for a standalone agent.
func NewClient(dial func(context.Context) (net.Conn, error), secret string) *Client {
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		Protocols:   new(http.Protocols),
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return &Client{
		AgentServiceClient: agentv1.NewAgentServiceClient(bearer{transport: transport, secret: secret}, "http://agent",
			connect.WithReadMaxBytes(maxMessage)),
		transport: transport,
	}
}

// Close closes the connection, unless a call is using it.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

type bearer struct {
	transport http.RoundTripper
	secret    string
}

func (b bearer) Do(r *http.Request) (*http.Response, error) {
	r.Header.Set("Authorization", "Bearer "+b.secret)
	return b.transport.RoundTrip(r)
}

// Stream is a process of RunProcess. Writing to it feeds its standard input.
type Stream struct {
	cancel context.CancelFunc

	sending sync.Mutex
	rpc     *connect.BidiStreamForClientSimple[agentv1.RunProcessRequest, agentv1.RunProcessResponse]
}

// Run starts a command, on a terminal if one is given. The caller must call
// Wait. The process group ends with ctx, or with Kill.
func (c *Client) Run(ctx context.Context, cmd *agentv1.Command, terminal *agentv1.TerminalSize) (*Stream, error) {
	ctx, cancel := context.WithCancel(ctx)
	rpc, err := c.RunProcess(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	// The transport ignores ctx while it waits for more of the request.
	context.AfterFunc(ctx, func() { _ = rpc.CloseResponse() })
	_ = rpc.Send(&agentv1.RunProcessRequest{Command: cmd, Terminal: terminal}) // Receive gives the cause
	if _, err := rpc.Receive(); err != nil {
		cancel()
		return nil, err
	}
	return &Stream{rpc: rpc, cancel: cancel}, nil
}

// Write sends p to the process's standard input.
func (s *Stream) Write(p []byte) (int, error) {
	if err := s.send(&agentv1.RunProcessRequest{Stdin: p}); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Resize changes the size of the process's terminal.
func (s *Stream) Resize(size *agentv1.TerminalSize) error {
	return s.send(&agentv1.RunProcessRequest{Terminal: size})
}

func (s *Stream) send(req *agentv1.RunProcessRequest) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.rpc.Send(req)
}

// Close closes the process's standard input.
func (s *Stream) Close() error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.rpc.CloseRequest()
}

// Kill ends the process group, and makes Wait return.
func (s *Stream) Kill() { s.cancel() }

// Wait copies the process's output until it exits, and returns its exit code.
// A terminal's output all goes to stdout.
func (s *Stream) Wait(stdout, stderr io.Writer) (int, error) {
	defer s.cancel()
	for {
		msg, err := s.rpc.Receive()
		if errors.Is(err, io.EOF) {
			return 0, io.ErrUnexpectedEOF
		}
		switch event := msg.GetEvent().(type) {
		case *agentv1.RunProcessResponse_Stdout:
			_, err = stdout.Write(event.Stdout)
		case *agentv1.RunProcessResponse_Stderr:
			_, err = stderr.Write(event.Stderr)
		case *agentv1.RunProcessResponse_ExitCode:
			return int(event.ExitCode), nil
		}
		if err != nil {
			return 0, err
		}
	}
}

// Plain takes the code off the front of a Connect error.
func Plain(err error) error {
	if e, ok := errors.AsType[*connect.Error](err); ok && e.Unwrap() != nil {
		return e.Unwrap()
	}
	return err
}
