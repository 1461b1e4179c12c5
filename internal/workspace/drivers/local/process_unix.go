//go:build unix

package local

import (
	"os"
	"syscall"
)

// detached keeps the signals of the daemon's terminal from the agent.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func terminate(p *os.Process) error { return p.Signal(syscall.SIGTERM) }
