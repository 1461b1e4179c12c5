package local_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

func plant(t *testing.T, elem ...string) string {
	t.Helper()
	path := filepath.Join(elem...)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte("planted"), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// TestDialHelper is run inside a workspace by TestConfinement.
func TestDialHelper(t *testing.T) {
	socket := os.Getenv("DIAL")
	if socket == "" {
		t.Skip("run by TestConfinement")
	}
	if !agent.Listening(socket) {
		t.Fatal("no answer")
	}
}

func TestConfinement(t *testing.T) {
	d := workspacetest.Local(t)
	if why := d.Unconfined(); why != "" {
		t.Skip(why)
	}
	daemonHome, userHome, toolchain, manager := d.Private[0], t.TempDir(), t.TempDir(), t.TempDir()
	t.Setenv("HOME", userHome)
	compiler, shim := plant(t, toolchain, "bin", "cc"), plant(t, manager, "shims", "python")
	t.Setenv("PATH", os.Getenv("PATH")+":"+userHome+":"+filepath.Dir(compiler)+":"+filepath.Dir(shim))
	t.Setenv("PYENV_ROOT", "")
	t.Setenv("RUSTUP_HOME", t.TempDir())
	var (
		library  = plant(t, toolchain, "lib", "libc")
		managed  = plant(t, userHome, ".pyenv", "version")
		shared   = plant(t, userHome, "shared", "data")
		notes    = plant(t, userHome, "notes")
		key      = plant(t, userHome, ".ssh", "id_ed25519")
		master   = plant(t, daemonHome, "master.key")
		embedded = plant(t, toolchain, "var", "patchbay", "admin.token")
		service  = filepath.Join(t.TempDir(), "engine.sock")
	)
	d.Private = append(d.Private, filepath.Dir(embedded))
	for _, socket := range []string{service, d.Gateway} {
		ln, err := agent.Listen(socket)
		if err != nil {
			t.Fatal(err)
		}
		defer ln.Close()
	}
	other := workspacetest.Start(t, d, config.Template{})
	theirs, _ := other.Sh(t, `echo theirs >file; echo "$PWD/file"`)
	theirHelper, err := os.ReadFile(filepath.Join(d.Root, other.Spec.ID, "agent.pid"))
	if err != nil {
		t.Fatal(err)
	}
	box := workspacetest.Start(t, d, config.Template{Read: []string{"~/shared", "~/.ssh", daemonHome}})

	const read, write = `cat "$1"`, `echo x >>"$1"`
	dial := fmt.Sprintf(`DIAL="$1" %q -test.run=TestDialHelper`, d.Executable)
	for _, tt := range []struct {
		script, arg string
		allowed     bool
	}{
		{read, "/etc/passwd", true},
		{read, library, true},
		{read, managed, true},
		{read, plant(t, manager, "versions", "python"), true},
		{`cat "$RUSTUP_HOME/$1"`, filepath.Base(plant(t, os.Getenv("RUSTUP_HOME"), "settings.toml")), true},
		{read, shared, true},
		{`mkdir a && echo >a/f && cp a/f "$HOME/f" && mv a "$TMPDIR"`, "", true},
		{dial, d.Gateway, true},
		{read, notes, false},
		{read, key, false},
		{read, master, false},
		{read, embedded, false},
		{read, theirs, false},
		{`ln -s "$1" link; cat link`, master, false},
		{`ls "$1" | grep ` + other.Spec.ID, d.Root, false},
		{`cat "/proc/$1/environ"`, strconv.Itoa(os.Getpid()), false},
		{`kill -0 "$1"`, strconv.Itoa(os.Getpid()), false},
		{`kill -0 "$1"`, string(theirHelper), false},
		{write, library, false},
		{write, shared, false},
		{write, theirs, false},
		{`test -s "$1" && ` + write, "../agent.pid", false},
		{`rm "$1"`, d.Gateway, false},
		{dial, service, false},
		{dial, filepath.Join(d.Root, other.Spec.ID, "run", "agent.sock"), false},
	} {
		if out, ok := box.Sh(t, tt.script, tt.arg); ok != tt.allowed {
			t.Errorf("%s with %s: allowed = %v, want %v: %s", tt.script, tt.arg, ok, tt.allowed, out)
		}
	}
	if _, err := os.ReadFile(master); err != nil {
		t.Errorf("the daemon lost its own rights: %v", err)
	}
}

func TestStopEndsProcessesThatLeftTheirGroup(t *testing.T) {
	d := workspacetest.Local(t)
	box := workspacetest.Start(t, d, config.Template{})
	fifo, _ := box.Sh(t, `mkfifo alive; echo "$PWD/alive"`)
	if _, err := box.StartProcess(t.Context(), &agentv1.StartProcessRequest{
		Command: &agentv1.Command{Script: "setsid sh -c 'exec sleep 600 >alive 2>&1' &"},
	}); err != nil {
		t.Fatal(err)
	}
	alive, err := os.Open(fifo)
	if err != nil {
		t.Fatal(err)
	}
	defer alive.Close()
	if err := d.Stop(t.Context(), box.Spec); err != nil {
		t.Fatal(err)
	}
	_ = alive.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(alive); err != nil {
		t.Errorf("the process still holds its pipe: %v", err)
	}
}
