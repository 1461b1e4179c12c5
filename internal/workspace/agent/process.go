package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

const (
	// keptProcesses is how many processes are remembered before the oldest
	// finished ones are forgotten.
	keptProcesses = 100
	defaultPage   = 32 << 10
	maxPage       = 1 << 20
)

// process is a command of StartProcess.
type process struct {
	id, command string
	cmd         *exec.Cmd
	started     time.Time
	pipe        *os.File
	log         outputLog

	// exited is closed when the leader has exited.
	exited chan struct{}
	// drained is closed when nobody holds the pipe any more.
	drained chan struct{}
	// done is closed when the fields below are set.
	done chan struct{}

	duration time.Duration
	timedOut bool
}

// StartProcess implements AgentService.
func (s *Server) StartProcess(_ context.Context, req *agentv1.StartProcessRequest) (*agentv1.StartProcessResponse, error) {
	text := cmp.Or(req.Command.GetScript(), strings.Join(req.Command.GetArgv(), " "))
	if strings.TrimSpace(text) == "" {
		return nil, errorf(connect.CodeInvalidArgument, "the command is empty")
	}
	cmd, err := s.command(req.Command)
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	cmd.Stdout, cmd.Stderr = w, w
	p := &process{
		id: strings.ToLower(rand.Text()[:10]), command: text, cmd: cmd, pipe: r, started: time.Now(),
		exited: make(chan struct{}), drained: make(chan struct{}), done: make(chan struct{}),
	}
	if err := s.start(p); err != nil {
		r.Close()
		return nil, err
	}
	s.work.Go(func() {
		defer close(p.drained)
		defer r.Close()
		_, _ = io.Copy(&p.log, r) // It ends when either side of the pipe is closed.
	})
	s.work.Go(func() {
		defer s.markUsed(-1)
		p.wait(time.Duration(req.TimeoutMs) * time.Millisecond)
	})
	return &agentv1.StartProcessResponse{Process: p.status()}, nil
}

// start starts and remembers p in one step, so that endProcesses misses none.
func (s *Server) start(p *process) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return stopping()
	}
	if err := p.cmd.Start(); err != nil {
		return startError(err)
	}
	s.busy++
	if len(s.processes) >= keptProcesses {
		if i := slices.IndexFunc(s.processes, (*process).gone); i >= 0 {
			s.processes[i].log.close()
			s.processes = slices.Delete(s.processes, i, i+1)
		}
	}
	s.processes = append(s.processes, p)
	return nil
}

func (p *process) wait(timeout time.Duration) {
	defer close(p.done)
	var timer *time.Timer
	ended := make(chan struct{})
	if timeout > 0 {
		timer = time.AfterFunc(timeout, func() {
			defer close(ended)
			endGroup(p.cmd.Process, p.exited)
		})
	}
	_ = p.cmd.Wait() // The outcome is in ProcessState.
	p.duration = time.Since(p.started)
	p.timedOut = timer != nil && !timer.Stop()
	close(p.exited)
	if p.timedOut {
		<-ended
	}
	await(p.drained, drainGrace)
}

// gone reports that the group shows no sign of life. Its id may then belong to
// another group, and must not be signalled.
func (p *process) gone() bool { return isClosed(p.exited) && isClosed(p.drained) }

func (p *process) end() {
	if !p.gone() {
		endGroup(p.cmd.Process, p.exited)
	}
	<-p.done
}

func (p *process) status() *agentv1.Process {
	status := &agentv1.Process{Id: p.id, Command: p.command, Running: !isClosed(p.done)}
	status.OutputBytes, _ = p.log.watch()
	if status.Running {
		status.DurationMs = time.Since(p.started).Milliseconds()
	} else {
		status.DurationMs, status.ExitCode, status.TimedOut = p.duration.Milliseconds(), exitCode(p.cmd.ProcessState), p.timedOut
	}
	return status
}

// endProcesses refuses new calls, and ends the processes that there are.
func (s *Server) endProcesses() {
	s.mu.Lock()
	s.closed = true
	processes := slices.Clone(s.processes)
	s.mu.Unlock()
	var wg sync.WaitGroup
	for _, p := range processes {
		wg.Go(func() {
			p.end()
			p.pipe.Close()
			<-p.drained
			p.log.close()
		})
	}
	wg.Wait()
}

func (s *Server) process(id string) (*process, error) {
	s.markUsed(0)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.processes {
		if p.id == id {
			return p, nil
		}
	}
	return nil, errorf(connect.CodeNotFound, "no process %q: only the last %d since the workspace started are remembered", id, keptProcesses)
}

// ListProcesses implements AgentService.
func (s *Server) ListProcesses(context.Context, *agentv1.ListProcessesRequest) (*agentv1.ListProcessesResponse, error) {
	resp := agentv1.ListProcessesResponse{Detached: s.detachedProcesses()}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.processes {
		resp.Processes = append(resp.Processes, p.status())
	}
	return &resp, nil
}

// ReadProcessOutput implements AgentService.
func (s *Server) ReadProcessOutput(ctx context.Context, req *agentv1.ReadProcessOutputRequest) (*agentv1.ReadProcessOutputResponse, error) {
	p, err := s.process(req.Id)
	if err != nil {
		return nil, err
	}
	select {
	case <-p.done:
	case <-time.After(time.Duration(req.WaitMs) * time.Millisecond):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// The status comes first: one that says "exited" then promises all the output.
	resp := &agentv1.ReadProcessOutputResponse{Process: p.status()}
	resp.Output, resp.Offset, err = p.log.read(req.Offset, int64(min(cmp.Or(max(req.Limit, 0), defaultPage), maxPage)))
	return resp, err
}

// FollowProcess implements AgentService.
func (s *Server) FollowProcess(
	ctx context.Context, req *agentv1.FollowProcessRequest, stream *connect.ServerStream[agentv1.FollowProcessResponse],
) error {
	p, err := s.process(req.Id)
	if err != nil {
		return err
	}
	for next := req.Offset; ; {
		status := p.status()
		size, grown := p.log.watch()
		for next < size {
			output, offset, err := p.log.read(next, defaultPage)
			if err != nil {
				return err
			}
			if err := stream.Send(&agentv1.FollowProcessResponse{Output: output, Offset: offset}); err != nil {
				return err
			}
			next = offset + int64(len(output))
		}
		if !status.Running {
			status.OutputBytes = next
			return stream.Send(&agentv1.FollowProcessResponse{Offset: next, Exited: status})
		}
		select {
		case <-grown:
		case <-p.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// SignalProcess implements AgentService.
func (s *Server) SignalProcess(_ context.Context, req *agentv1.SignalProcessRequest) (*agentv1.SignalProcessResponse, error) {
	p, err := s.process(req.Id)
	if err != nil {
		return nil, err
	}
	switch name := strings.TrimPrefix(strings.ToUpper(req.Signal), "SIG"); {
	case req.Signal == "":
		p.end()
	case !slices.Contains(signals, name):
		return nil, errorf(connect.CodeInvalidArgument, "unknown signal %q: use one of %s", req.Signal, strings.Join(signals, ", "))
	case !p.gone():
		if err := signalGroup(p.cmd.Process, name); err != nil && !isClosed(p.exited) {
			return nil, err
		}
	}
	return &agentv1.SignalProcessResponse{Process: p.status()}, nil
}
