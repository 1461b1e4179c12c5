//go:build !linux

package agent

import agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"

// detachedProcesses finds none, because only on Linux does an orphan stay in its workspace's tree of processes.
func (s *Server) detachedProcesses() []*agentv1.DetachedProcess { return nil }
