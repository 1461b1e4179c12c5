//go:build unix

package agent

import (
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

var signals = []string{"TERM", "KILL", "INT", "HUP", "QUIT", "USR1", "USR2", "STOP", "CONT"}

// shell returns the command that runs a script, or an interactive shell if that
// is empty. It is bash where there is one, since that is what models write for.
func shell(script string) []string {
	program, err := exec.LookPath("bash")
	if err != nil {
		program = "/bin/sh"
	}
	if script == "" {
		return []string{program}
	}
	return []string{program, "-c", script}
}

// newGroup uses a session, which also keeps the process off the agent's terminal.
func newGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func signalGroup(p *os.Process, name string) error {
	return syscall.Kill(-p.Pid, unix.SignalNum("SIG"+name))
}

func exitCode(state *os.ProcessState) int32 {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int32(status.Signal())
	}
	return int32(state.ExitCode())
}

// startTerminal starts cmd on a new terminal, and returns the controlling side.
func startTerminal(cmd *exec.Cmd, size *agentv1.TerminalSize) (*os.File, error) {
	blocking, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: uint16(size.Rows), Cols: uint16(size.Columns)})
	if err != nil {
		return nil, err
	}
	// Close and deadlines interrupt a read only on a non-blocking file.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return blocking, nil
	}
	defer blocking.Close()
	_ = unix.SetNonblock(fd, true) // A blocking terminal still works.
	return os.NewFile(uintptr(fd), blocking.Name()), nil
}

func resizeTerminal(f *os.File, size *agentv1.TerminalSize) {
	// A terminal that has closed needs no size.
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.Rows), Col: uint16(size.Columns)})
		})
	}
}
