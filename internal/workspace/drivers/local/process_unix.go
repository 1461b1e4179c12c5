//go:build unix

package local

import (
	"os"
	"syscall"

	"github.com/patchbay/patchbay/internal/sandbox"
)

// detached keeps the signals of the daemon's terminal from the agent.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// terminate asks the process group that p leads to stop.
func terminate(p *os.Process) error { return syscall.Kill(-p.Pid, syscall.SIGTERM) }

// kill ends p, everything beneath it and its process group, unless p has ended already.
func kill(p *os.Process) {
	if p.Signal(syscall.Signal(0)) == nil {
		sandbox.KillDescendants(p.Pid)
		_ = syscall.Kill(-p.Pid, syscall.SIGKILL) // They may have just ended.
	}
}
