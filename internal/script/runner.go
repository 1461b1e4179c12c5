package script

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/sandbox"
)

// spareLifetime is how long a child waits for the next script before it is ended.
const spareLifetime = 5 * time.Minute

// A Runner runs scripts. Building a sandbox takes longer than most scripts do, so
// after each it keeps one fresh child waiting for the next. It must be closed.
type Runner struct {
	// Hidden lists what stays unreadable even if it lies in a system directory.
	Hidden []string

	detect sync.Once
	system *sandbox.System
	// preparing counts the goroutines that start a spare.
	preparing sync.WaitGroup

	// mu guards the fields below.
	mu     sync.Mutex
	closed bool
	spare  *process
	expiry *time.Timer
}

// Run runs a script to its end. What goes wrong with the script is in the Outcome,
// and an error means that it could not be started.
func (r *Runner) Run(ctx context.Context, script string, limits Limits, host Host) (Outcome, error) {
	child := r.takeSpare()
	if child == nil {
		var err error
		child, err = r.start()
		if err != nil {
			return Outcome{}, err
		}
	}
	defer r.prepareSpare()
	defer child.end()
	return supervise(ctx, child, script, limits, host), nil
}

// Close ends the spare child.
func (r *Runner) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.preparing.Wait()
	r.endSpare()
}

func (r *Runner) takeSpare() *process {
	r.mu.Lock()
	defer r.mu.Unlock()
	spare := r.spare
	if spare == nil {
		return nil
	}
	r.spare = nil
	r.expiry.Stop()
	select {
	case <-spare.exited:
		spare.end()
		return nil
	default:
		return spare
	}
}

func (r *Runner) endSpare() {
	if spare := r.takeSpare(); spare != nil {
		spare.end()
	}
}

func (r *Runner) prepareSpare() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.spare != nil {
		return
	}
	r.preparing.Go(func() {
		child, err := r.start()
		if err != nil {
			return // The next script meets the same error, and reports it.
		}
		r.mu.Lock()
		isNeeded := r.spare == nil
		if isNeeded {
			r.spare, r.expiry = child, time.AfterFunc(spareLifetime, r.endSpare)
		}
		r.mu.Unlock()
		if !isNeeded {
			child.end()
		}
	})
}

// A process is a child that has been started. It exits by itself when its input
// is closed, so it does not outlive the daemon.
type process struct {
	cmd     *exec.Cmd
	orders  io.WriteCloser
	reports *os.File
	// complaint is the start of its standard error, to be read once exited is closed.
	complaint head
	exited    chan struct{}
}

func (r *Runner) start() (*process, error) {
	r.detect.Do(func() { r.system = sandbox.Detect() })
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &process{cmd: &exec.Cmd{Path: self, Args: []string{childName}, Dir: "/", Env: []string{"TZ=UTC"}}, exited: make(chan struct{})}
	box := sandbox.Spec{Hidden: r.Hidden}
	if r.system.CanLimitEgress() {
		box.Egress = &sandbox.Egress{Setting: "a script's sandbox"}
	}
	if err := r.system.Confine(p.cmd, box); err != nil {
		return nil, err
	}
	// With a pipe of our own, the last reports can still be read after the child has exited.
	reports, childsEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childsEnd.Close()
	p.reports, p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = reports, childsEnd, &p.complaint, time.Second
	if p.orders, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		reports.Close()
		return nil, fmt.Errorf("start a script's process: %w", err)
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // The outcome is in ProcessState.
	}()
	return p, nil
}

// end makes the child exit, and waits for that.
func (p *process) end() {
	p.orders.Close()
	p.reports.Close()
	select {
	case <-p.exited:
	case <-time.After(stopGrace):
		sandbox.KillDescendants(p.cmd.Process.Pid)
		_ = p.cmd.Process.Kill() // It may have just exited.
		<-p.exited
	}
}

// A head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const size = 500
	*h = append(*h, p[:min(len(p), size-len(*h))]...)
	return len(p), nil
}
