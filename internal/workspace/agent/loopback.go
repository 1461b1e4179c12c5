package agent

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/sandbox"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// acceptedPrefix begins an address that makes Tunnel take a connection which ListenTCP has accepted.
const acceptedPrefix = "accepted/"

// A loopback has the ports on which the agent listens for its caller.
type loopback struct {
	// provided holds the idle ones of the sockets that the sandbox gave the agent, if
	// it did. It does so where its processes may not listen by themselves.
	provided      chan *os.File
	providedPorts []uint32

	mu       sync.Mutex
	next     int
	accepted map[string]net.Conn
}

func newLoopback() *loopback {
	l := &loopback{accepted: map[string]net.Conn{}}
	if files := sandbox.TakeListeners(); len(files) > 0 {
		l.provided = make(chan *os.File, len(files))
		for _, f := range files {
			if ln, err := net.FileListener(f); err == nil {
				l.providedPorts = append(l.providedPorts, uint32(ln.Addr().(*net.TCPAddr).Port))
				ln.Close()
			}
			l.provided <- f
		}
	}
	return l
}

// listen returns a listener on the loopback address, and what to call once that is closed.
func (l *loopback) listen() (_ net.Listener, release func(), err error) {
	if l.provided == nil {
		ln, err := net.Listen("tcp4", "127.0.0.1:0")
		return ln, func() {}, err
	}
	select {
	case f := <-l.provided:
		ln, err := net.FileListener(f)
		if err != nil {
			l.provided <- f
		}
		return ln, func() { l.provided <- f }, err
	default:
		return nil, nil, errorf(connect.CodeResourceExhausted, "all %d ports that this sandbox has for coding agents are in use", cap(l.provided))
	}
}

// hold keeps a connection for Tunnel, and returns its address there.
func (l *loopback) hold(conn net.Conn) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.next++
	address := acceptedPrefix + strconv.Itoa(l.next)
	l.accepted[address] = conn
	return address
}

// take returns a connection that is held, or nil.
func (l *loopback) take(address string) net.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	conn := l.accepted[address]
	delete(l.accepted, address)
	return conn
}

// dial connects to a TCP address, or returns a connection that is held.
func (l *loopback) dial(ctx context.Context, address string) (net.Conn, error) {
	if !strings.HasPrefix(address, acceptedPrefix) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	if conn := l.take(address); conn != nil {
		return conn, nil
	}
	return nil, errorf(connect.CodeNotFound, "no connection waits at %s", address)
}

// ListenTCP implements AgentService.
func (s *Server) ListenTCP(ctx context.Context, _ *agentv1.ListenTCPRequest, stream *connect.ServerStream[agentv1.ListenTCPResponse]) error {
	ln, release, err := s.loopback.listen()
	if err != nil {
		return err
	}
	defer release()
	defer ln.Close()
	defer context.AfterFunc(ctx, func() { ln.Close() })()
	var held []string
	defer func() {
		for _, address := range held {
			if conn := s.loopback.take(address); conn != nil {
				conn.Close()
			}
		}
	}()
	executable, _ := os.Executable() // Without it the caller relies on the PATH.
	for message := (&agentv1.ListenTCPResponse{Address: ln.Addr().String(), Executable: executable}); stream.Send(message) == nil; {
		conn, err := ln.Accept()
		if err != nil {
			return err
		}
		message = &agentv1.ListenTCPResponse{Address: s.loopback.hold(conn)}
		held = append(held, message.Address)
	}
	return nil
}

// Listen opens a port on the loopback address as the agent sees it, until ctx ends
// or the listener is closed. Programs beside the agent reach the caller through it.
func (c *Client) Listen(ctx context.Context) (*RemoteListener, error) {
	ctx, cancel := context.WithCancel(ctx)
	stream, err := c.ListenTCP(ctx, &agentv1.ListenTCPRequest{})
	if err == nil && !stream.Receive() {
		err = cmp.Or(stream.Err(), io.ErrUnexpectedEOF)
	}
	var address netip.AddrPort
	if err == nil {
		address, err = netip.ParseAddrPort(stream.Msg().GetAddress())
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return &RemoteListener{Executable: stream.Msg().GetExecutable(), client: c, ctx: ctx, cancel: cancel, stream: stream, address: address}, nil
}

// A RemoteListener is a port in the agent's network. One goroutine accepts on it.
type RemoteListener struct {
	// Executable is the path of the patchbay program as the programs beside the agent see it.
	Executable string

	client  *Client
	ctx     context.Context
	cancel  context.CancelFunc
	stream  *connect.ServerStreamForClient[agentv1.ListenTCPResponse]
	address netip.AddrPort
}

// Accept implements net.Listener.
func (l *RemoteListener) Accept() (net.Conn, error) {
	for l.stream.Receive() {
		if conn, err := l.client.DialTCP(l.ctx, l.stream.Msg().GetAddress()); err == nil {
			return conn, nil
		}
	}
	_ = l.stream.Close() // It has ended already.
	return nil, net.ErrClosed
}

// Addr implements net.Listener.
func (l *RemoteListener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }

// Close implements net.Listener.
func (l *RemoteListener) Close() error {
	l.cancel()
	return nil
}
