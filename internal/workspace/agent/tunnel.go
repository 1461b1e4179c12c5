package agent

import (
	"context"
	"errors"
	"io"
	"net"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/base/panics"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

type (
	tunnelStream       = connect.BidiStream[agentv1.TunnelRequest, agentv1.TunnelResponse]
	tunnelClientStream = connect.BidiStreamForClientSimple[agentv1.TunnelRequest, agentv1.TunnelResponse]
)

// Tunnel implements AgentService.
func (s *Server) Tunnel(ctx context.Context, stream *tunnelStream) error {
	first, err := stream.Receive()
	if err != nil {
		return err
	}
	conn, err := s.loopback.dial(ctx, first.Address)
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return errorf(connect.CodeFailedPrecondition, "%s, from inside the workspace: %w", first.Address, e.Err)
	} else if err != nil {
		return err
	}
	if first.KeepAwake {
		s.markUsed(1)
		defer s.markUsed(-1)
	}
	return s.carry(ctx, stream, conn)
}

// carry tells the caller that conn is open, joins the two until either ends, and closes conn.
func (s *Server) carry(ctx context.Context, stream *tunnelStream, conn net.Conn) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := stream.Send(&agentv1.TunnelResponse{}); err != nil {
		return err
	}
	// The request stream ends at the latest when this returns.
	s.work.Go(func() {
		defer conn.Close()
		receiveInto(conn, stream.Receive)
	})
	sendFrom(conn, func(p []byte) error { return stream.Send(&agentv1.TunnelResponse{Data: p}) })
	return nil
}

// DialTCP connects to an address as the agent sees it. ctx bounds only that.
func (c *Client) DialTCP(ctx context.Context, address string) (net.Conn, error) {
	return openTunnel(ctx, c.Tunnel, &agentv1.TunnelRequest{Address: address})
}

// DialTCPAwake is DialTCP for a connection that keeps the workspace from being idle.
func (c *Client) DialTCPAwake(ctx context.Context, address string) (net.Conn, error) {
	return openTunnel(ctx, c.Tunnel, &agentv1.TunnelRequest{Address: address, KeepAwake: true})
}

// DialSSH connects to the agent's SSH server, whose commands get env. ctx bounds only the connecting.
func (c *Client) DialSSH(ctx context.Context, env map[string]string) (net.Conn, error) {
	return openTunnel(ctx, c.ServeSSH, &agentv1.TunnelRequest{Env: env})
}

// openTunnel starts a call, sends its first message, and gives the rest of it as a connection.
func openTunnel(ctx context.Context, call func(context.Context) (*tunnelClientStream, error), first *agentv1.TunnelRequest) (net.Conn, error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, end)()
	rpc, err := call(life)
	if err == nil {
		// The transport ignores its context while it waits for more of the request.
		context.AfterFunc(life, func() { _ = rpc.CloseResponse() })
		_ = rpc.Send(first) // Receive gives the cause.
		_, err = rpc.Receive()
	}
	if err != nil {
		end()
		return nil, err
	}
	// Closing either end of the connection ends both goroutines.
	near, far := net.Pipe()
	go panics.Log("a tunnel into a workspace", func() {
		sendFrom(far, func(p []byte) error { return rpc.Send(&agentv1.TunnelRequest{Data: p}) })
		_, _ = io.Copy(io.Discard, far) // A server that stopped reading may still have answered.
		// Cancelling the stream at once could drop what was sent last.
		_ = rpc.CloseRequest()
	})
	go panics.Log("a tunnel into a workspace", func() {
		defer end()
		defer far.Close()
		receiveInto(far, rpc.Receive)
	})
	return near, nil
}

// sendFrom passes what it reads to send, until either fails.
func sendFrom(r io.Reader, send func([]byte) error) {
	for buf := make([]byte, 32<<10); ; {
		if n, err := r.Read(buf); n > 0 && send(buf[:n]) != nil || err != nil {
			return
		}
	}
}

// receiveInto writes the data of each message to w, until either fails.
func receiveInto[M interface{ GetData() []byte }](w io.Writer, receive func() (M, error)) {
	for {
		msg, err := receive()
		if err == nil {
			_, err = w.Write(msg.GetData())
		}
		if err != nil {
			return
		}
	}
}
