package agent

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"connectrpc.com/connect"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

const (
	// termGrace is how long a process has between TERM and KILL.
	termGrace = 2 * time.Second
	// drainGrace is how long to wait for the end of the output of a process that
	// has exited. The wait runs out only if it left a child holding the pipe.
	drainGrace = 500 * time.Millisecond
)

// command prepares c to run as the leader of a new process group.
func (s *Server) command(c *agentv1.Command) (*exec.Cmd, error) {
	if c.GetScript() != "" && len(c.GetArgv()) > 0 {
		return nil, errorf(connect.CodeInvalidArgument, "give a script or argv, not both")
	}
	dir, err := s.resolve(c.GetDirectory())
	if err != nil {
		return nil, err
	}
	if _, err := s.root.Stat(dir); err != nil {
		return nil, fileError(c.GetDirectory(), err)
	}
	dir = filepath.Join(s.dir, dir)

	env := map[string]string{"PWD": dir}
	s.mu.Lock()
	maps.Copy(env, s.env)
	s.mu.Unlock()
	maps.Copy(env, c.GetEnv())

	argv := c.GetArgv()
	if len(argv) == 0 {
		argv = shell(c.GetScript())
	}
	cmd := exec.Command(lookPath(argv[0], cmp.Or(env["PATH"], os.Getenv("PATH"))), argv[1:]...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, os.Environ(), newGroup()
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}

// lookPath finds a program on the PATH that it will run with.
func lookPath(name, path string) string {
	if filepath.Base(name) == name {
		for _, dir := range filepath.SplitList(path) {
			if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(found) {
				return found
			}
		}
	}
	return name
}

func startError(err error) error {
	if errors.Is(err, syscall.E2BIG) {
		return errorf(connect.CodeInvalidArgument, "the command is longer than the system allows: write it to a file, and run that")
	}
	return errorf(connect.CodeInvalidArgument, "start the command: %w", err)
}

// endGroup asks p's group to stop, and kills what is left once p has exited or
// has had its time.
func endGroup(p *os.Process, exited <-chan struct{}) {
	// Signalling fails only when the group is already gone.
	_ = signalGroup(p, "TERM")
	await(exited, termGrace)
	_ = signalGroup(p, "KILL")
}

// await waits until done is closed, for at most d.
func await(done <-chan struct{}, d time.Duration) {
	select {
	case <-done:
	case <-time.After(d):
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
