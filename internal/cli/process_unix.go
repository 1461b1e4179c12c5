//go:build unix

package cli

import (
	"os/exec"
	"syscall"
)

func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// shellCommand returns the command that runs a shell's line with one more argument.
func shellCommand(line, argument string) *exec.Cmd {
	return exec.Command("/bin/sh", "-c", line+` "$1"`, "sh", argument)
}
