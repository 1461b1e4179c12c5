// Package local owns the driver that runs workspaces as processes of the
// daemon's own machine and user, each in a sandbox.
package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	"github.com/patchbay/patchbay/internal/workspace/drivers/hostdir"
)

// stopGrace is how long an agent has to end its processes and exit.
const stopGrace = 10 * time.Second

// Driver implements workspace.Driver. Its paths are absolute.
type Driver struct {
	// Root holds a directory for each workspace.
	Root string
	// Executable is the patchbay program.
	Executable string
	// Gateway is the Unix socket on which workspaces reach the daemon.
	Gateway string
	// Private lists what stays unreadable even if it lies in a system directory.
	Private []string
}

func (d *Driver) dir(spec workspace.Spec) hostdir.Dir {
	return hostdir.Dir(filepath.Join(d.Root, spec.ID))
}

// WorkingDirectory implements workspace.LocalKeeper.
func (d *Driver) WorkingDirectory(spec workspace.Spec) string { return d.dir(spec).Work() }

// Start implements workspace.Driver. The process whose id it keeps in agent.pid
// is the sandbox's helper, which leads the process group that the agent is in.
func (d *Driver) Start(ctx context.Context, spec workspace.Spec) error {
	dir := d.dir(spec)
	if err := errors.Join(dir.Create(), hostdir.CreateCaches(d.Root, spec.CacheID)); err != nil {
		return err
	}
	log, err := os.Create(dir.Join("agent.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(d.Executable, spec.AgentArgs(dir.Work(), dir.Socket())...)
	box := d.sandboxSpec(spec)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir.Work(), d.environment(spec, box), detached()
	cmd.Stdout, cmd.Stderr = log, log
	if err := sandbox.Detect().Confine(cmd, box); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the agent: %w", err)
	}

	// This goroutine lasts as long as the agent, to reap it.
	ctx, exited := context.WithCancelCause(ctx)
	defer exited(nil)
	go func() {
		_ = cmd.Wait() // The outcome is in ProcessState.
		output, _ := os.ReadFile(dir.Join("agent.log"))
		exited(fmt.Errorf("the agent ended (%s): %.2000s", cmd.ProcessState, strings.TrimSpace(string(output))))
	}()
	err = os.WriteFile(dir.Join("agent.pid"), []byte(strconv.Itoa(cmd.Process.Pid)), 0o600)
	if err == nil {
		err = dir.AwaitAgent(ctx)
	}
	if err != nil {
		kill(cmd.Process)
	}
	return err
}

// Stop implements workspace.Driver.
func (d *Driver) Stop(ctx context.Context, spec workspace.Spec) error {
	dir := d.dir(spec)
	text, _ := os.ReadFile(dir.Join("agent.pid"))
	// Without a live socket, the id may since have gone to another process.
	if pid, err := strconv.Atoi(string(text)); err == nil && agent.Listening(dir.Socket()) {
		stopAgent(ctx, pid, dir.Socket())
	}
	if err := killStrays(ctx, workspace.IDVariable+"="+spec.ID); err != nil {
		return err
	}
	if err := os.Remove(dir.Join("agent.pid")); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// stopAgent asks an agent to end its processes, and then ends whatever is left in its sandbox.
func stopAgent(ctx context.Context, pid int, socket string) {
	p, err := os.FindProcess(pid)
	if err != nil {
		return
	}
	defer p.Release() //nolint:errcheck // Nothing is left to do with it.
	ctx, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	if terminate(p) != nil {
		return
	}
	for wake.Sleep(ctx, 2*time.Millisecond) {
		if agent.Listening(socket) {
			continue
		}
		if killed := sandbox.KillDescendants(pid); killed == 0 {
			return
		}
	}
	kill(p)
}

// Delete implements workspace.Driver.
func (d *Driver) Delete(_ context.Context, spec workspace.Spec) error {
	return d.dir(spec).Remove()
}

// Dial implements workspace.Driver.
func (d *Driver) Dial(ctx context.Context, spec workspace.Spec) (net.Conn, error) {
	return agent.Dial(ctx, d.dir(spec).Socket())
}
