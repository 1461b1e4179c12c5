package agent

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gliderlabs/ssh"
	"github.com/pkg/sftp"
	gossh "golang.org/x/crypto/ssh"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// exitCannotRun is the status of a session whose command could not be started.
const exitCannotRun = 126

// An sshSession is one shell, command or SFTP session. It starts in the agent's directory.
type sshSession struct {
	gossh.NewChannel
	server *Server
	// env is what the daemon sets for this caller. The client cannot change it.
	env map[string]string
	// channel takes output as it is. The library's Session would turn each LF into
	// CRLF on a terminal, which garbles full-screen programs.
	channel gossh.Channel
}

// Accept keeps the channel that the library accepts.
func (ss *sshSession) Accept() (channel gossh.Channel, requests <-chan *gossh.Request, err error) {
	ss.channel, requests, err = ss.NewChannel.Accept()
	return ss.channel, requests, err
}

// serve handles the session's requests until the client closes it.
func (ss *sshSession) serve(ctx ssh.Context, conn *gossh.ServerConn) {
	// The library's context lasts as long as the connection, which editors use for many sessions.
	open, hangUp := context.WithCancel(ctx)
	defer hangUp()
	handlers := &ssh.Server{
		Handler: func(session ssh.Session) {
			_ = session.Exit(ss.run(open, session)) // The client has gone.
		},
		SubsystemHandlers: map[string]ssh.SubsystemHandler{"sftp": ss.serveSFTP},
	}
	ssh.DefaultSessionHandler(handlers, conn, ss, ctx)
}

// run runs the session's command, and returns its exit code. Like sshd, it leaves
// alone what the command put in the background: editors start their servers so.
func (ss *sshSession) run(open context.Context, session ssh.Session) int {
	command := &agentv1.Command{Script: session.RawCommand(), Env: map[string]string{"SHELL": shell("")[0]}}
	for _, entry := range session.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		command.Env[name] = value
	}
	terminal, resizes, hasTerminal := session.Pty()
	var size *agentv1.TerminalSize
	if hasTerminal {
		command.Env["TERM"], size = terminal.Term, terminalSize(terminal.Window)
	}
	maps.Copy(command.Env, ss.env)

	cmd, err := ss.server.command(command)
	var files stdio
	if err == nil {
		files, err = startAttached(cmd, size)
	}
	if err != nil {
		fmt.Fprintln(ss.channel.Stderr(), "patchbay:", Plain(err))
		return exitCannotRun
	}
	defer files.close()

	// These two goroutines end when the session is closed, which follows this function's return.
	go func() {
		_, _ = io.Copy(files.in, ss.channel) // Input that nobody reads is dropped.
		if !hasTerminal {
			files.in.Close()
		}
	}()
	if hasTerminal {
		go func() {
			for window := range resizes {
				resizeTerminal(files.in, terminalSize(window))
			}
		}()
	}

	exited := make(chan struct{})
	var output sync.WaitGroup
	pass := func(to io.Writer, from *os.File) {
		output.Go(func() {
			relay(from, exited, func(p []byte) { _, _ = to.Write(p) }) // A failure means that the session is closed.
		})
	}
	pass(ss.channel, files.out)
	if !hasTerminal {
		pass(ss.channel.Stderr(), files.err)
	}
	defer context.AfterFunc(open, func() {
		files.close()
		// Signalling fails only when the process is already gone.
		_ = cmd.Process.Signal(syscall.SIGHUP)
		await(exited, termGrace)
		_ = cmd.Process.Kill()
	})()
	_ = cmd.Wait() // The outcome is in ProcessState.
	close(exited)
	// Wake a relay that waits on a pipe held by a child in the background.
	_ = files.out.SetReadDeadline(time.Now())
	_ = files.err.SetReadDeadline(time.Now())
	output.Wait()
	return int(exitCode(cmd.ProcessState))
}

// terminalSize gives a usual size to the terminal of a client that has none itself.
func terminalSize(window ssh.Window) *agentv1.TerminalSize {
	return &agentv1.TerminalSize{Rows: uint32(cmp.Or(window.Height, 24)), Columns: uint32(cmp.Or(window.Width, 80))}
}

// keptOpen stops the SFTP server from closing a channel before its exit status is sent.
type keptOpen struct{ io.ReadWriter }

func (keptOpen) Close() error { return nil }

// serveSFTP reaches the files that a command of the session could: the sandbox is what confines it.
func (ss *sshSession) serveSFTP(session ssh.Session) {
	server, err := sftp.NewServer(keptOpen{ReadWriter: ss.channel}, sftp.WithServerWorkingDirectory(ss.server.dir))
	if err == nil {
		err = server.Serve()
	}
	if err != nil {
		fmt.Fprintln(ss.channel.Stderr(), "patchbay: sftp:", err)
		_ = session.Exit(1) // The client has gone.
	}
}
