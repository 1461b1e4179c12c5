//go:build linux || darwin

package sandbox

import (
	"os"
	"os/signal"
	"syscall"
)

const hasHelper = true

// outlastSignals keeps the helper alive through the signals that ask its process
// group to stop. The command gets them too, and the helper ends when it does.
// They are caught rather than ignored, because a child inherits what is ignored.
func outlastSignals() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
}

// exitCodeOf follows the shell's rule for a process that a signal ended.
func exitCodeOf(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// releaseStdio closes the helper's copies of the command's stdin and stdout, so
// that whoever is at their other ends notices when the command closes them.
func releaseStdio() {
	os.Stdin.Close()
	os.Stdout.Close()
}
