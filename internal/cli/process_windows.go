package cli

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
}

// shellCommand returns the command that runs a shell's line with one more
// argument. cmd.exe has its own rules for quotes, so the line is passed as it is.
func shellCommand(line, argument string) *exec.Cmd {
	cmd := exec.Command("cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /s /c "` + line + ` "` + argument + `""`}
	return cmd
}
