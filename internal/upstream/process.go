package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/config"
)

// A Process is a running stdio server.
type Process struct {
	Stdin io.WriteCloser
	// Stdout ends soon after the process does.
	Stdout io.ReadCloser
	// Stop ends the process and its descendants, and says how it ended.
	Stop func() string
}

// How long a process gets to exit after its stdin closes, and after SIGTERM.
const (
	closeGrace = 300 * time.Millisecond
	termGrace  = 2 * time.Second
)

// A Host starts servers on this machine, and sees that none outlives the
// daemon. Its zero value is ready to use.
type Host struct {
	reaper reaper
}

// Close releases the host, once its processes have been stopped.
func (h *Host) Close() { h.reaper.close() }

// Spawn starts an entry's command in a process group of its own.
func (h *Host) Spawn(_ context.Context, entry config.Server, stderr io.Writer) (Process, error) {
	return h.SpawnWith(entry, stderr, func(*exec.Cmd) error { return nil })
}

// SpawnWith is Spawn that lets adjust change the command before it starts. If
// adjust sets SysProcAttr, that must make the process the leader of a group.
func (h *Host) SpawnWith(entry config.Server, stderr io.Writer, adjust func(*exec.Cmd) error) (Process, error) {
	cmd, err := command(entry)
	if err != nil {
		return Process{}, err
	}
	if err := adjust(cmd); err != nil {
		return Process{}, err
	}
	childIn, stdin, err := os.Pipe()
	if err != nil {
		return Process{}, err
	}
	defer childIn.Close()
	stdout, childOut, err := os.Pipe()
	if err != nil {
		return Process{}, errors.Join(err, stdin.Close())
	}
	defer childOut.Close()
	// A descendant may hold stderr open after the process has gone.
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = childIn, childOut, stderr, 100*time.Millisecond
	group, err := h.reaper.start(cmd)
	if err != nil {
		return Process{}, errors.Join(fmt.Errorf("cannot run %q: %w", entry.Command, err), stdin.Close(), stdout.Close())
	}

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // ProcessState has the outcome.
		group.kill()
		_ = stdout.SetReadDeadline(time.Now().Add(time.Second)) // In case one left the group.
	}()
	exitsWithin := func(d time.Duration) bool {
		select {
		case <-exited:
			return true
		case <-time.After(d):
			return false
		}
	}
	return Process{Stdin: stdin, Stdout: stdout, Stop: func() string {
		if !exitsWithin(closeGrace) {
			group.terminate()
			if !exitsWithin(termGrace) {
				_ = cmd.Process.Kill() // It may have just exited.
			}
		}
		<-exited
		return cmd.ProcessState.String()
	}}, nil
}

// command prepares an entry's process. The program is looked for on the entry's
// own PATH before the daemon's, and inherits only baseEnv.
func command(entry config.Server) (*exec.Cmd, error) {
	if info, err := os.Stat(entry.Cwd); entry.Cwd != "" && (err != nil || !info.IsDir()) {
		return nil, fmt.Errorf("%w: %s", ErrNoDirectory, entry.Cwd)
	}
	program := entry.Command
	if filepath.Base(program) == program {
		for _, dir := range filepath.SplitList(string(entry.Env["PATH"])) {
			if found, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
				program = found
				break
			}
		}
	}
	cmd := exec.Command(program)
	if cmd.Err != nil {
		if strings.Contains(program, " ") {
			return nil, fmt.Errorf(`the command was not found; put only the program in "command", and the rest in "args": %w`, exec.ErrNotFound)
		}
		return nil, fmt.Errorf("cannot run %q: %w", program, errors.Unwrap(cmd.Err))
	}
	for _, arg := range entry.Args {
		cmd.Args = append(cmd.Args, string(arg))
	}
	cmd.Dir, cmd.Env = entry.Cwd, slices.DeleteFunc(os.Environ(), func(v string) bool { return !inherited(v) })
	for name, value := range entry.Env {
		cmd.Env = append(cmd.Env, name+"="+string(value))
	}
	return cmd, nil
}

// baseEnv is all that a server inherits from the daemon, beside LC_*.
var baseEnv = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "TMPDIR", "TMP", "TEMP",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
	"SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "USERNAME", "USERPROFILE", "HOMEDRIVE", "HOMEPATH",
	"APPDATA", "LOCALAPPDATA", "PROGRAMFILES", "PROGRAMDATA", "PROCESSOR_ARCHITECTURE",
}

func inherited(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasPrefix(name, "LC_") || slices.Contains(baseEnv, strings.ToUpper(name))
}
