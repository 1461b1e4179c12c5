package agent

import (
	"os"
	"strings"

	"github.com/prometheus/procfs"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// ownProcesses lists the workspace's processes, parents first. Those that are attached
// are the agent and its descendants. Those that are detached have outlived their parents,
// and were adopted by the agent's parent: the sandbox's helper, or process 1.
func (s *Server) ownProcesses() (attached, detached []procfs.Proc, err error) {
	all, err := procfs.AllProcs()
	children := map[int][]procfs.Proc{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], p)
		}
	}
	withDescendants := func(root procfs.Proc) []procfs.Proc {
		tree := []procfs.Proc{root}
		for i := 0; i < len(tree); i++ {
			tree = append(tree, children[tree[i].PID]...)
		}
		return tree
	}
	isStandalone := s.secretHash == "" // Its parent's other children are then strangers.
	for _, p := range children[os.Getppid()] {
		if p.PID == os.Getpid() {
			attached = withDescendants(p)
		} else if !isStandalone {
			detached = append(detached, withDescendants(p)...)
		}
	}
	return attached, detached, err
}

func (s *Server) detachedProcesses() (list []*agentv1.DetachedProcess) {
	_, detached, _ := s.ownProcesses() // The agent's own commands are worth listing without these.
	for _, p := range detached {
		if command := commandLine(p); command != "" {
			list = append(list, &agentv1.DetachedProcess{Pid: int32(p.PID), Command: command})
		}
	}
	return list
}

// commandLine is empty for a process that has exited.
func commandLine(p procfs.Proc) string {
	argv, _ := p.CmdLine()
	return strings.ToValidUTF8(strings.Join(argv, " "), "\uFFFD")
}
