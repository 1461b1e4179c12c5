package agent

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

var signals = []string{"TERM", "KILL"}

// shell needs the sh that comes with Git for Windows.
func shell(script string) []string {
	if script == "" {
		return []string{"sh"}
	}
	return []string{"sh", "-c", script}
}

func newGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP, HideWindow: true}
}

// signalGroup ends the process tree: Windows has no gentler signal for it.
func signalGroup(p *os.Process, _ string) error {
	return exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(p.Pid)).Run()
}

func exitCode(state *os.ProcessState) int32 { return int32(state.ExitCode()) }

func startTerminal(*exec.Cmd, *agentv1.TerminalSize) (*os.File, error) {
	return nil, errors.New("terminals are not available on Windows: run the command without one")
}

func resizeTerminal(*os.File, *agentv1.TerminalSize) {}
