//go:build unix

package upstream

import (
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// reaperScript reads lists of process groups, and kills the last list when its
// input ends. That happens however the daemon dies, and reaches grandchildren,
// which a parent-death signal does not.
const reaperScript = `trap '' HUP INT TERM
while read -r line; do groups=$line; done
for g in $groups; do kill -s KILL -- "-$g"; done`

// A reaper makes sure that no server outlives the daemon. It keeps a shell that
// runs reaperScript told of the process groups that are alive.
type reaper struct {
	mu     sync.Mutex
	groups []int
	shell  *exec.Cmd
	input  io.WriteCloser
}

type processGroup struct {
	id     int
	reaper *reaper
}

func (w *reaper) start(cmd *exec.Cmd) (processGroup, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
	if err := cmd.Start(); err != nil {
		return processGroup{}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.groups = append(w.groups, cmd.Process.Pid)
	reportErr := w.report()
	if reportErr != nil {
		if err := w.restart(); err != nil {
			slog.Warn("servers may outlive a killed daemon, because /bin/sh did not start", "error", err)
		}
	}
	return processGroup{id: cmd.Process.Pid, reaper: w}, nil
}

func (w *reaper) report() error {
	if w.shell == nil {
		return io.ErrClosedPipe
	}
	_, err := fmt.Fprintln(w.input, strings.Trim(fmt.Sprint(w.groups), "[]"))
	return err
}

func (w *reaper) restart() (err error) {
	w.stopShell()
	shell := exec.Command("/bin/sh", "-c", reaperScript, "patchbay-reaper")
	shell.Dir, shell.Env, shell.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Setpgid: true}
	w.input, err = shell.StdinPipe()
	if err != nil {
		return err
	}
	if err := shell.Start(); err != nil {
		return err
	}
	w.shell = shell
	return w.report()
}

func (w *reaper) stopShell() {
	if w.shell != nil {
		w.input.Close()
		_ = w.shell.Wait() // It fails if a group had gone already.
		w.shell = nil
	}
}

func (w *reaper) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopShell()
}

// Signalling a group fails only if it is empty, which is the aim.
func (g processGroup) terminate() { _ = syscall.Kill(-g.id, syscall.SIGTERM) }

func (g processGroup) kill() {
	_ = syscall.Kill(-g.id, syscall.SIGKILL)
	w := g.reaper
	w.mu.Lock()
	defer w.mu.Unlock()
	w.groups = slices.DeleteFunc(w.groups, func(id int) bool { return id == g.id })
	_ = w.report() // The next start replaces a shell that died.
}

// tryWrite writes as much of p as a pipe takes without waiting.
func tryWrite(pipe syscall.RawConn, p []byte) (n int, err error) {
	closed := pipe.Write(func(fd uintptr) bool {
		n, err = syscall.Write(int(fd), p)
		return true
	})
	if closed != nil {
		return 0, closed
	}
	if err == syscall.EAGAIN || err == syscall.EINTR {
		return 0, nil
	}
	return max(n, 0), err
}

// unreadBytes counts the bytes left in a pipe that has no reader any more. It
// gives 0 if there is a reader, or the system cannot tell.
func unreadBytes(pipe syscall.RawConn) (n int) {
	_ = pipe.Control(func(fd uintptr) {
		// A killed process closes its files one by one, so allow it a moment.
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, 20); ready > 0 {
			n, _ = unix.IoctlGetInt(int(fd), bytesInPipe)
		}
	})
	return n
}
