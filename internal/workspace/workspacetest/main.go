package workspacetest

import (
	"context"
	"flag"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault/vaulttest"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	"github.com/patchbay/patchbay/internal/workspace/drivers/local"
	"github.com/patchbay/patchbay/internal/workspace/sources"
)

// Main is a TestMain that lets the test binary stand in for `patchbay agent`,
// which saves building the program.
func Main(m *testing.M) {
	Agent()
	m.Run()
}

// Agent is the first step of Main, for a TestMain that has others. It returns
// only if this process is not meant to be an agent.
func Agent() {
	if len(os.Args) < 2 || os.Args[1] != "agent" {
		return
	}
	if err := serve(os.Args[2:]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// Cleanup removes the local workspaces under root when the test ends. They would
// outlive it otherwise, as they outlive a daemon.
func Cleanup(t testing.TB, root string) {
	t.Cleanup(func() {
		d := &local.Driver{Root: root}
		entries, _ := os.ReadDir(root)
		for _, entry := range entries {
			check(t, d.Stop(context.Background(), workspace.Spec{ID: entry.Name()}))
			check(t, d.Delete(context.Background(), workspace.Spec{ID: entry.Name()}))
		}
	})
}

func serve(args []string) error {
	var opts agent.Options
	flags := flag.NewFlagSet("agent", flag.ContinueOnError)
	flags.StringVar(&opts.Dir, "dir", "", "")
	flags.StringVar(&opts.SecretHash, "secret-hash", "", "")
	socket := flags.String("socket", "", "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var err error
	opts.Context, err = sources.Open(sources.Options{Dir: opts.Dir, Home: os.Getenv("HOME")})
	if err != nil {
		return err
	}
	s, err := agent.New(opts)
	if err != nil {
		return err
	}
	ln, err := agent.Listen(*socket)
	if err != nil {
		return err
	}
	return s.Serve(ctx, ln)
}

// Local returns a local driver in a new home. The test's package must use Main.
func Local(t testing.TB) *local.Driver {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	home := t.TempDir()
	return &local.Driver{
		Root: filepath.Join(home, "workspaces"), Gateway: filepath.Join(home, "run", "gateway.sock"),
		Executable: self, Private: []string{home},
	}
}

// Options returns those of a Service that has the local driver and no templates
// but the built-in ones. Workspaces still running when the test ends are removed.
func Options(t testing.TB, db *store.DB) workspace.Options {
	t.Helper()
	d := Local(t)
	check(t, db.AllowUnconfined(t.Context(), "local", "", true)) // The machine may have no sandbox.
	Cleanup(t, d.Root)
	return workspace.Options{
		DB: db, Drivers: map[string]workspace.Driver{"local": d}, Config: config.Default,
		Staging: t.TempDir(), Auth: auth.New(db), Vault: vaulttest.Open(t, db),
	}
}

// Repository returns a new git repository whose branch main has these files.
func Repository(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	Git(t, dir, "init", "--initial-branch=main")
	Git(t, dir, "add", "--all")
	Git(t, dir, "commit", "--allow-empty", "--message=Start")
	return dir
}

// Git runs git in dir without the machine's configuration, and returns its trimmed output.
func Git(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}
