package workspacetest

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/transfer"
)

// A day is one user's work with workspaces of one driver, through a whole Service.
type day struct {
	*workspace.Service
	owner *auth.Identity
	// repo is what the template clones.
	repo string
}

// workingDay is the part of the contract that needs the daemon's side too. The
// workspaces need git. It leaves two directories of caches with the driver.
func workingDay(t *testing.T, driver workspace.Driver, template config.Template) {
	repo := Repository(t, map[string]string{"a": "1\n", ".gitignore": ".env\n"})
	for name, content := range map[string]string{".env": "KEY=1\n", "draft": "uncommitted\n"} {
		check(t, os.WriteFile(filepath.Join(repo, name), []byte(content), 0o600))
	}
	template.Driver, template.Repo, template.Copy = "tested", repo, []string{".env"}
	template.Caches = map[string]config.CachePlace{"linked": "~/.cache/tool", "named": "$TOOL_CACHE"}
	cfg := config.Default()
	cfg.Templates = map[string]config.Template{"app": template}

	db := storetest.Open(t)
	options := Options(t, db)
	options.Drivers, options.Config = map[string]workspace.Driver{"tested": driver}, func() *config.Config { return cfg }
	check(t, db.AllowUnconfined(t.Context(), "tested", "", true))
	service, err := workspace.Open(t.Context(), options)
	check(t, err)
	t.Cleanup(service.Close)
	as := func(name string, role store.Role) day {
		user := storetest.User(t, db, name, role)
		return day{Service: service, owner: &auth.Identity{UserID: user.ID, Role: user.Role}, repo: repo}
	}
	ada, bob := as("ada@example.com", store.RoleAdmin), as("bob", store.RoleMember)
	ada.create(t, "w", map[string]config.Text{"dirty": "true"})

	t.Run("brings ignored and uncommitted files", func(t *testing.T) {
		ada.want(t, "w", "cat .env draft; git status --short", "KEY=1\nuncommitted\n?? draft")
	})
	t.Run("fetches, and pushes to a named branch", ada.fetchAndPush)
	t.Run("serves SSH and forwards ports", ada.connect)
	t.Run("lists what a command has left running", ada.leaveRunning)
	t.Run("copies folders in and out", ada.copyFolders)
	t.Run("keeps caches for one user", func(t *testing.T) {
		const read = `cat "$HOME/.cache/tool/x" "$TOOL_CACHE/x" 2>/dev/null || echo empty`
		ada.want(t, "w", `echo linked >"$HOME/.cache/tool/x"; echo named >"$TOOL_CACHE/x"`, "")
		check(t, service.Lifecycle.Delete(t.Context(), ada.owner, "w", true))
		ada.create(t, "next", nil)
		ada.want(t, "next", read, "linked\nnamed")
		bob.create(t, "other", nil)
		bob.want(t, "other", read, "empty")
	})
}

func (d day) create(t *testing.T, name string, parameters map[string]config.Text) {
	t.Helper()
	// The workspace may be gone by then.
	t.Cleanup(func() { _ = d.Lifecycle.Delete(context.Background(), d.owner, name, true) })
	_, err := d.Lifecycle.Create(t.Context(), d.owner, workspace.Request{Name: name, Template: "app", Parameters: parameters}, nil)
	check(t, err)
}

func (d day) want(t *testing.T, name, script, want string) {
	t.Helper()
	result, err := d.Commands.Exec(t.Context(), d.owner, name, workspace.Command{Command: script}, nil)
	check(t, err)
	if got := strings.TrimSpace(result.Output); got != want || *result.ExitCode != 0 {
		t.Errorf("%s: got %q (exit %d), want %q", script, got, *result.ExitCode, want)
	}
}

func (d day) dialSSH(t *testing.T) net.Conn {
	t.Helper()
	conn, err := d.Commands.DialSSH(t.Context(), d.owner, "w")
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func (d day) fetchAndPush(t *testing.T) {
	check(t, os.WriteFile(filepath.Join(d.repo, "theirs"), []byte("upstream\n"), 0o644))
	Git(t, d.repo, "add", "theirs")
	Git(t, d.repo, "commit", "--message=Add theirs")
	_, err := d.Git.Fetch(t.Context(), d.owner, "w")
	check(t, err)
	d.want(t, "w", "git add draft; git commit -qm Draft; git rebase -q origin/main; cat theirs", "upstream")
	_, err = d.Git.Push(t.Context(), d.owner, "w", workspace.Push{Branch: "fix"})
	check(t, err)
	if got := Git(t, d.repo, "log", "--format=%s by %ae", "main..fix"); got != "Draft by ada@example.com" {
		t.Errorf("the branch has %q", got)
	}
	diff, err := d.Git.Diff(t.Context(), d.owner, "w")
	if err != nil || !strings.Contains(diff.Diff, "+uncommitted") || strings.Contains(diff.Diff, "theirs") {
		t.Errorf("the diff is %q, %v", diff.Diff, err)
	}
}

func (d day) connect(t *testing.T) {
	client, err := transfer.Connect(d.dialSSH(t))
	check(t, err)
	session, err := client.NewSession()
	check(t, err)
	check(t, session.RequestPty("xterm", 30, 90, ssh.TerminalModes{}))
	if out, err := session.Output("cat a; stty size"); string(out) != "1\r\n30 90\r\n" {
		t.Errorf("on a terminal: %q, %v", out, err)
	}

	// The workspace listens for the SSH client, which stands in for a server that no image has to have.
	listener, err := client.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	port := listener.Addr().(*net.TCPAddr).Port
	list, err := d.Commands.Ports(t.Context(), d.owner, "w")
	if err != nil || len(list.Ports) != 1 || list.Ports[0].Port != port {
		t.Errorf("the ports are %v, %v, want only %d", list, err, port)
	}
	dials := []func() (net.Conn, error){
		func() (net.Conn, error) { return d.Commands.DialPort(t.Context(), d.owner, "w", port) },
		func() (net.Conn, error) { return client.Dial("tcp", listener.Addr().String()) },
	}
	for _, dial := range dials {
		conn, err := dial()
		check(t, err)
		served, err := listener.Accept()
		check(t, err)
		_, err = io.WriteString(served, "hello")
		check(t, err)
		served.Close()
		if got, err := io.ReadAll(conn); string(got) != "hello" {
			t.Errorf("the forwarded connection gave %q, %v", got, err)
		}
		conn.Close()
	}
}

func (d day) leaveRunning(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux keeps orphans in the workspace's tree of processes")
	}
	// The subshell keeps the command line of its parent while it waits for sleep.
	d.want(t, "w", "(sleep 600; echo left behind) >/dev/null 2>&1 &", "")
	list, err := d.Commands.List(t.Context(), d.owner, "w", false)
	isLeftBehind := func(p workspace.DetachedProcess) bool { return strings.Contains(p.Command, "left behind") }
	if err != nil || len(list.Processes) != 0 || !slices.ContainsFunc(list.Detached, isLeftBehind) {
		t.Errorf("the processes are %+v, %v", list, err)
	}
}

func (d day) copyFolders(t *testing.T) {
	from, back := filepath.Join(t.TempDir(), "tools"), t.TempDir()
	content := strings.Repeat("\x00\xff\r\n", 100_000)
	check(t, os.MkdirAll(filepath.Join(from, "empty"), 0o755))
	check(t, os.WriteFile(filepath.Join(from, "rün me"), []byte(content), 0o755))
	check(t, os.Symlink("rün me", filepath.Join(from, "link")))
	_, err := transfer.Upload(d.dialSSH(t), from, "")
	check(t, err)
	d.want(t, "w", "cd tools && test -d empty && test -x link && readlink link", "rün me")
	copied, err := transfer.Download(d.dialSSH(t), "tools", back)
	check(t, err)
	if got, err := os.ReadFile(filepath.Join(back, "tools", "link")); string(got) != content || copied.Files != 2 {
		t.Errorf("%d bytes came back, with %+v and %v", len(got), copied, err)
	}
}
