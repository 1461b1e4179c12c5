package agent

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"io"
	"net"
	"strconv"
	"sync"

	"github.com/gliderlabs/ssh"
	gossh "golang.org/x/crypto/ssh"
)

// ServeSSH implements AgentService. The SSH server asks for no key, because the
// call that carries the connection has already been authenticated.
func (s *Server) ServeSSH(ctx context.Context, stream *tunnelStream) error {
	first, err := stream.Receive()
	if err != nil {
		return err
	}
	// An editor may remember the host key, so it stays the same for one workspace. It guards nothing.
	seed := sha256.Sum256([]byte("host key " + s.secretHash + s.dir))
	hostKey, err := gossh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed[:]))
	if err != nil {
		return err
	}
	reverse := new(ssh.ForwardedTCPHandler)
	server := &ssh.Server{
		HostSigners: []ssh.Signer{hostKey},
		ChannelHandlers: map[string]ssh.ChannelHandler{
			"session": func(_ *ssh.Server, conn *gossh.ServerConn, request gossh.NewChannel, ctx ssh.Context) {
				session := &sshSession{NewChannel: request, server: s, env: first.Env}
				session.serve(ctx, conn)
			},
			"direct-tcpip":                   forwardToPort,
			"direct-streamlocal@openssh.com": forwardToSocket,
		},
		RequestHandlers: map[string]ssh.RequestHandler{
			"tcpip-forward":        reverse.HandleSSHRequest,
			"cancel-tcpip-forward": reverse.HandleSSHRequest,
		},
		// A local workspace has the host's network, on which it must not offer the caller's ports.
		ReversePortForwardingCallback: func(_ ssh.Context, host string, _ uint32) bool {
			return host == "localhost" || net.ParseIP(host).IsLoopback()
		},
	}
	s.markUsed(1)
	defer s.markUsed(-1)
	ours, theirs := net.Pipe()
	s.work.Go(func() { server.HandleConn(theirs) })
	return s.carry(ctx, stream, ours)
}

// forwardToPort serves `ssh -L` and `ssh -D`, as in RFC 4254, section 7.2. The
// library's own handler would drop the answer to a client that has stopped sending.
func forwardToPort(_ *ssh.Server, _ *gossh.ServerConn, request gossh.NewChannel, ctx ssh.Context) {
	var target struct {
		Host   string
		Port   uint32
		Origin []byte `ssh:"rest"`
	}
	_ = gossh.Unmarshal(request.ExtraData(), &target) // Then there is nothing to connect to.
	forward(ctx, request, "tcp", net.JoinHostPort(target.Host, strconv.Itoa(int(target.Port))))
}

// forwardToSocket serves `ssh -L` to a Unix socket, as in section 2.4 of OpenSSH's PROTOCOL.
func forwardToSocket(_ *ssh.Server, _ *gossh.ServerConn, request gossh.NewChannel, ctx ssh.Context) {
	var target struct {
		Path     string
		Reserved []byte `ssh:"rest"`
	}
	_ = gossh.Unmarshal(request.ExtraData(), &target) // Then there is nothing to connect to.
	forward(ctx, request, "unix", target.Path)
}

// A halfCloser can say that it has no more to send, and go on reading.
type halfCloser interface {
	io.ReadWriter
	CloseWrite() error
}

// forward joins a channel to a new connection, until both directions have ended or the client closes the channel.
func forward(ctx context.Context, request gossh.NewChannel, network, address string) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		_ = request.Reject(gossh.ConnectionFailed, err.Error()) // The client has gone.
		return
	}
	defer conn.Close()
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	pass := func(to, from halfCloser) {
		_, _ = io.Copy(to, from) // A failure ends this direction just as its end does.
		_ = to.CloseWrite()
	}
	var receiving, all sync.WaitGroup
	defer all.Wait()
	defer channel.Close()
	receiving.Go(func() { pass(conn.(halfCloser), channel) })
	all.Go(func() {
		gossh.DiscardRequests(requests) // It returns when the channel is closed.
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		receiving.Wait()
		conn.Close()
	})
	pass(channel, conn.(halfCloser))
	receiving.Wait()
}
