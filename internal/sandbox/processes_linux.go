package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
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
	entries, _ := os.ReadDir("/proc") // Whatever could be listed is all that can be found.
	children := map[int][]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if parent, _, err := parentAndGroup(pid); err == nil {
			children[parent] = append(children[parent], pid)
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
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, 0, err
	}
	// The fields follow the program's name, which is in parentheses and may hold any character.
	var state string
	_, err = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &group)
	return parent, group, err
}
