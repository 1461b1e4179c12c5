package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"connectrpc.com/connect"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

type runStream = connect.BidiStream[agentv1.RunProcessRequest, agentv1.RunProcessResponse]

// stdio is the agent's side of a process's standard files. For a terminal, in
// and out are one file and err is nil.
type stdio struct{ in, out, err *os.File }

func (f stdio) terminal() bool { return f.err == nil }

func (f stdio) close() {
	f.in.Close()
	f.out.Close()
	f.err.Close()
}

func startAttached(cmd *exec.Cmd, size *agentv1.TerminalSize) (stdio, error) {
	if size != nil {
		f, err := startTerminal(cmd, size)
		return stdio{in: f, out: f}, err
	}
	var ours, theirs stdio
	var errs [3]error
	theirs.in, ours.in, errs[0] = os.Pipe()
	ours.out, theirs.out, errs[1] = os.Pipe()
	ours.err, theirs.err, errs[2] = os.Pipe()
	defer theirs.close()
	err := errors.Join(errs[:]...)
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs.in, theirs.out, theirs.err
		err = cmd.Start()
	}
	if err != nil {
		ours.close()
	}
	return ours, err
}

// RunProcess implements AgentService.
func (s *Server) RunProcess(ctx context.Context, stream *runStream) error {
	first, err := stream.Receive()
	if err != nil {
		return err
	}
	if server := first.Command.GetServer(); server != nil {
		first.Command, err = s.serverCommand(ctx, server, stream.RequestHeader().Get("Authorization"))
		if err != nil {
			return err
		}
	}
	cmd, err := s.command(first.Command)
	if err != nil {
		return err
	}
	files, err := startAttached(cmd, first.Terminal)
	if err != nil {
		return startError(err)
	}
	defer files.close()
	if first.Command.GetKeepAwake() {
		s.markUsed(1)
		defer s.markUsed(-1)
	}

	// A failed send means that the caller has gone, which also ends ctx.
	var sending sync.Mutex
	send := func(msg *agentv1.RunProcessResponse) {
		sending.Lock()
		defer sending.Unlock()
		_ = stream.Send(msg)
	}
	send(&agentv1.RunProcessResponse{})

	exited := make(chan struct{})
	s.work.Go(func() {
		defer close(exited)
		_ = cmd.Wait() // The outcome is in ProcessState.
	})
	s.work.Go(func() { feedInput(stream, first.Stdin, files) })
	var output sync.WaitGroup
	output.Go(func() {
		relay(files.out, exited, func(p []byte) {
			send(&agentv1.RunProcessResponse{Event: &agentv1.RunProcessResponse_Stdout{Stdout: p}})
		})
	})
	if !files.terminal() {
		output.Go(func() {
			relay(files.err, exited, func(p []byte) {
				send(&agentv1.RunProcessResponse{Event: &agentv1.RunProcessResponse_Stderr{Stderr: p}})
			})
		})
	}

	select {
	case <-exited:
	case <-ctx.Done():
		files.close() // A shell on a terminal ignores TERM, but not a hang-up.
	}
	endGroup(cmd.Process, exited)
	<-exited
	// Wake a relay that waits on a pipe held by a child that left the group.
	_ = files.out.SetReadDeadline(time.Now())
	_ = files.err.SetReadDeadline(time.Now())
	output.Wait()
	send(&agentv1.RunProcessResponse{Event: &agentv1.RunProcessResponse_ExitCode{ExitCode: exitCode(cmd.ProcessState)}})
	return nil
}

// feedInput passes input to the process until the request stream ends, which it does
// at the latest when RunProcess returns. Input that nobody reads is dropped.
func feedInput(stream *runStream, input []byte, files stdio) {
	for {
		_, _ = files.in.Write(input)
		msg, err := stream.Receive()
		if err != nil {
			if !files.terminal() {
				files.in.Close()
			} else if errors.Is(err, io.EOF) {
				_, _ = files.in.WriteString("\x04")
			}
			return
		}
		if msg.Terminal != nil && files.terminal() {
			resizeTerminal(files.in, msg.Terminal)
		}
		input = msg.Stdin
	}
}

// relay sends what it reads from f, until its end or until f stays silent after
// the process has exited.
func relay(f *os.File, exited <-chan struct{}, send func([]byte)) {
	buf := make([]byte, 32<<10)
	for {
		var deadline time.Time
		if isClosed(exited) {
			deadline = time.Now().Add(drainGrace)
			_ = f.SetReadDeadline(deadline)
		}
		n, err := f.Read(buf)
		if n > 0 {
			send(buf[:n])
		}
		woken := errors.Is(err, os.ErrDeadlineExceeded) && (deadline.IsZero() || time.Now().Before(deadline))
		if err != nil && !woken {
			return
		}
	}
}
