package sandbox

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// reapUntil collects the helper's children as they exit, until pid does.
func reapUntil(pid int) (exitCode int, err error) {
	for {
		var status syscall.WaitStatus
		exited, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, fmt.Errorf("wait for the command: %w", err)
		}
		if exited == pid {
			return exitCodeOf(status), nil
		}
	}
}

// endDescendants kills everything beneath the helper, and returns once it has no children left.
func endDescendants() {
	for {
		exited, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if exited <= 0 {
			KillDescendants(os.Getpid())
			time.Sleep(time.Millisecond)
		}
	}
}

// KillDescendants sends SIGKILL to every process beneath one, and returns how many
// there were. Given a helper, it ends a sandbox whose command does not stop when
// asked, and the helper then exits.
func KillDescendants(ancestor int) int {
	found := descendants(ancestor)
	for _, pid := range found {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It may have just exited.
	}
	return len(found)
}

func descendants(ancestor int) []int {
	all, _ := procfs.AllProcs() // Whatever could be listed is all that can be found.
	children := map[int][]int{}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], process.PID)
		}
	}
	found := children[ancestor]
	delete(children, ancestor)
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
	return found
}

// parentAndGroup returns the ids of the parent and the process group of a process or thread.
func parentAndGroup(pid int) (parent, group int, err error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, 0, err
	}
	stat, err := process.Stat()
	return stat.PPID, stat.PGRP, err
}
