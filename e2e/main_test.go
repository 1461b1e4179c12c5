//go:build e2e

// Package e2e tests the built binary against real clients, servers and
// services. `make e2e` fetches them and runs it.
package e2e

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/patchbay/patchbay/internal/chat/acp/acptest"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// binDir holds the programs that the tests build.
var binDir string

func TestMain(m *testing.M) {
	fake.Main()
	acptest.Main()
	if serveSDK() {
		return
	}
	var err error
	binDir, err = os.MkdirTemp("", "patchbay-e2e")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var built sync.Map // of package to func() (string, error)

// build compiles a Go package once, and returns the program's path.
func build(t testing.TB, pkg string) string {
	t.Helper()
	once, _ := built.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		program := filepath.Join(binDir, filepath.Base(pkg))
		cmd := exec.Command("go", "build", "-tags", "e2e", "-o", program, pkg)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w: %s", err, output)
		}
		return program, nil
	}))
	program, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func patchbay(t testing.TB) string { return build(t, "../cmd/patchbay") }

// need returns the path of a program. Without it the test fails in CI, and is
// skipped elsewhere.
func need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is missing; see CONTRIBUTING.md", program)
	} else if err != nil {
		t.Fatal(err)
	}
	path, _ = filepath.Abs(path)
	return path
}

// peer returns the path of a program from peers/package.json.
func peer(t testing.TB, name string) string { return need(t, "peers/node_modules/.bin/"+name) }

func freeAddress(t testing.TB) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// listening runs a program until the test ends, and waits for it to listen.
func listening(t testing.TB, address string, argv ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	awaitListener(t, address)
}

func awaitListener(t testing.TB, address string) {
	t.Helper()
	daemontest.Eventually(t, address+" listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// A site is a user's machine: a home directory, a project, and perhaps a daemon.
type site struct {
	daemontest.Client
	home    daemon.Home
	project string
	env     []string
	daemon  *exec.Cmd
	program string // in place of the one built from this tree
}

// newSite makes a project whose .mcp.json has this configuration.
func newSite(t testing.TB, configuration string) *site {
	t.Helper()
	user := t.TempDir()
	s := &site{Client: daemontest.Client{T: t, Base: "http://" + freeAddress(t)}, home: daemon.Home(filepath.Join(user, ".patchbay")),
		project: t.TempDir()}
	s.env = append(os.Environ(), "HOME="+user, "PATCHBAY_HOME=", "PATCHBAY_URL=", "PATCHBAY_TOKEN=", "XDG_CONFIG_HOME=",
		"CLAUDE_CONFIG_DIR=", "CODEX_HOME=")
	s.configure(configuration)
	t.Cleanup(func() {
		_ = s.command("stop").Run() // It also finds a daemon that `patchbay mcp` started.
		if s.daemon != nil {
			s.signal(syscall.SIGKILL)
		}
		if log, _ := os.ReadFile(s.home.LogFile()); t.Failed() {
			t.Logf("the daemon's log:\n%s", log)
		}
	})
	return s
}

// configure replaces the project's .mcp.json.
func (s *site) configure(configuration string) {
	if err := os.WriteFile(filepath.Join(s.project, ".mcp.json"), []byte(configuration), 0o600); err != nil {
		s.T.Fatal(err)
	}
}

// command returns a patchbay command, to be run in the project.
func (s *site) command(args ...string) *exec.Cmd {
	if s.program == "" {
		s.program = patchbay(s.T)
	}
	cmd := exec.CommandContext(context.Background(), s.program, args...)
	cmd.Dir, cmd.Env = s.project, s.env
	return cmd
}

// serve starts the daemon as the README does, and waits until it is ready.
func (s *site) serve(flags ...string) *site {
	s.T.Helper()
	address := strings.TrimPrefix(s.Base, "http://")
	return s.start(append([]string{"--config", ".mcp.json", "--listen", address}, flags...)...)
}

// start is serve with only these flags, which must name the site's address.
func (s *site) start(flags ...string) *site {
	s.T.Helper()
	address := strings.TrimPrefix(s.Base, "http://")
	s.daemon = s.command(append([]string{"serve"}, flags...)...)
	if err := s.daemon.Start(); err != nil {
		s.T.Fatal(err)
	}
	awaitListener(s.T, address)
	s.SignIn(s.home)
	return s
}

// signal ends the daemon that serve started, and waits for it.
func (s *site) signal(sig syscall.Signal) {
	_ = s.daemon.Process.Signal(sig) // It may have stopped already.
	_ = s.daemon.Wait()
	s.daemon = nil
}

// run runs a patchbay command, which must succeed, and returns its stdout.
func (s *site) run(args ...string) string {
	s.T.Helper()
	cmd := s.command(args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		s.T.Fatalf("patchbay %s: %v\n%s%s", strings.Join(args, " "), err, output, &stderr)
	}
	return string(output)
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.2000q lacks %q", text, part)
		}
	}
}
