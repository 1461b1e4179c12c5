//go:build unix

package workspace_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func TestMain(m *testing.M) {
	// An admin's git reads the configuration in HOME.
	if os.Getenv(workspace.IDVariable) == "" {
		os.Setenv("HOME", "/nonexistent")
	}
	workspacetest.Main(m)
}

type (
	text   = config.Text
	params = map[string]text
)

type fixture struct {
	*workspace.Service
	t            *testing.T
	opts         workspace.Options
	admin, alice *auth.Identity
}

func callerOf(u store.User) *auth.Identity { return &auth.Identity{UserID: u.ID, Role: u.Role} }

// setup opens a Service with these templates, given as the members of a JSON object.
func setup(t *testing.T, templates string) *fixture {
	t.Parallel()
	return setupAlone(t, templates)
}

// setupAlone is setup for a test that changes the environment, and so cannot run beside others.
func setupAlone(t *testing.T, templates string) *fixture {
	f := &fixture{t: t, opts: workspacetest.Options(t, storetest.Open(t))}
	f.opts.CheckEvery = 50 * time.Millisecond
	f.admin = callerOf(storetest.User(t, f.opts.DB, "root", store.RoleAdmin))
	f.alice = callerOf(storetest.User(t, f.opts.DB, "alice", store.RoleMember))
	f.restart(func(o *workspace.Options) { o.Config = configWith(t, templates) })
	t.Cleanup(func() { f.Close() })
	return f
}

func configWith(t *testing.T, templates string) func() *config.Config {
	cfg := must(config.Parse("/project/config.json", []byte(`{"templates": {`+templates+`}}`)))(t)
	return func() *config.Config { return cfg }
}

// restart stands for a new daemon.
func (f *fixture) restart(change func(*workspace.Options)) {
	if f.Service != nil {
		f.Close()
	}
	if change != nil {
		change(&f.opts)
	}
	f.Service = must(workspace.Open(f.t.Context(), f.opts))(f.t)
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func errorOf[T any](_ T, err error) error { return err }

func (f *fixture) refused(err error, kind fault.Kind, text string) {
	f.t.Helper()
	if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		f.t.Errorf("error = %v (kind %d), want kind %d with %q", err, fault.KindOf(err), kind, text)
	}
}

func (f *fixture) create(c *auth.Identity, name, template string, p params) (workspace.Workspace, error) {
	return f.Lifecycle.Create(f.t.Context(), c, workspace.Request{Name: name, Template: template, Parameters: p}, nil)
}

// sh runs a command that must succeed, and returns its trimmed output.
func (f *fixture) sh(c *auth.Identity, name, command string) string {
	f.t.Helper()
	r := must(f.Commands.Exec(f.t.Context(), c, name, workspace.Command{Command: command}, nil))(f.t)
	if *r.ExitCode != 0 {
		f.t.Fatalf("%s: exit %d: %s", command, *r.ExitCode, r.Output)
	}
	return strings.TrimSpace(r.Output)
}

// reach waits until Alice's workspace is in a state, or gone for "".
func (f *fixture) reach(name, state string) workspace.Workspace {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	for range f.Records.Changed().Changes(ctx, 0) {
		if w, _ := f.Records.Get(ctx, f.alice, name); w.State == state {
			return w
		}
	}
	f.t.Fatalf("%s never became %q", name, state)
	return workspace.Workspace{}
}

func TestLifecycle(t *testing.T) {
	f := setup(t, `"app": {"setup": "echo once >>count\necho \"hello $PARAM_WHO $MODE $PARAM_N\"", "env": {"MODE": "dev"},
		"parameters": {"who": {}, "n": {"type": "number", "default": 2}}}`)
	ctx := t.Context()
	var progress []string
	w := must(f.Lifecycle.Create(ctx, f.alice, workspace.Request{Name: "w", Template: "app", Parameters: params{"who": `$(touch x)"; id`}},
		func(text string) { progress = append(progress, text) }))(t)
	if got := strings.Join(progress, "\n"); w.State != workspace.Running || !strings.Contains(got, `hello $(touch x)"; id dev 2`) {
		t.Errorf("state %s after progress:\n%s", w.State, got)
	}
	f.refused(errorOf(f.create(f.alice, "w", "", nil)), fault.Conflict, "already have")

	background := must(f.Commands.Exec(ctx, f.alice, w.ID, workspace.Command{Command: "sleep 600", Background: true}, nil))(t)
	f.restart(nil)
	if out := must(f.Commands.Output(ctx, f.alice, "w", workspace.OutputQuery{ProcessID: background.ProcessID}))(t); !out.Running {
		t.Errorf("after a restart: %+v", out)
	}

	must(f.Records.Report(ctx, f.alice, "w", store.Task{Summary: "Fixing\nit", State: "working"}))(t)
	if w := must(f.Lifecycle.Stop(ctx, f.alice, "w"))(t); w.State != workspace.Stopped || w.Task.State != "idle" || w.Task.Summary != "Fixing it" {
		t.Errorf("stopped: %+v, %+v", w, w.Task)
	}
	if tokens := must(f.opts.DB.Tokens(ctx, ""))(t); len(tokens) != 0 {
		t.Errorf("tokens of a stopped workspace: %v", tokens)
	}
	f.refused(errorOf(f.Records.Report(ctx, f.alice, "w", store.Task{Summary: "x", State: "working"})), fault.Conflict, "is stopped")
	f.refused(errorOf(f.Commands.Exec(ctx, f.alice, "w", workspace.Command{Command: "true"}, nil)), fault.Conflict, "start_workspace")
	f.refused(f.Lifecycle.Delete(ctx, f.alice, "w", false), fault.Conflict, "files outside")

	must(f.Lifecycle.Start(ctx, f.alice, "w", nil))(t)
	if got := f.sh(f.alice, "w", "ls; cat count; rm count; echo $MODE"); got != "count\nonce\ndev" {
		t.Errorf("after a start: %q", got)
	}
	must(0, f.Lifecycle.Delete(ctx, f.alice, "w", false))(t)
	if _, err := os.Stat(w.Directory); err == nil {
		t.Error("the directory is still there")
	}
	f.refused(errorOf(f.Records.Get(ctx, f.alice, "w")), fault.NotFound, "not found")
}

func TestFailedSetupIsKeptAndRetried(t *testing.T) {
	f := setup(t, `"app": {"setup": "test -e tried || { touch tried; echo no luck; exit 9; }"}`)
	f.refused(errorOf(f.create(f.alice, "w", "app", nil)), fault.Conflict, "exited with code 9\nno luck")
	if lines := must(f.Records.Logs(t.Context(), f.alice, "w", 0, 3))(t); len(lines) != 3 || lines[0].Text != "no luck" {
		t.Errorf("log: %v", lines)
	}
	if w := must(f.Lifecycle.Start(t.Context(), f.alice, "w", nil))(t); w.Error != "" {
		t.Errorf("after a retry: %+v", w)
	}
}

func TestUnfinishedTransitionsAreReconciled(t *testing.T) {
	f := setup(t, `"slow": {"setup": "test -e tried || { touch tried; echo waiting; sleep 600; }"}`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, _ = f.Lifecycle.Create(ctx, f.alice, workspace.Request{Name: "w", Template: "slow"}, func(text string) {
		if text == "waiting" {
			cancel()
		}
	})
	f.restart(nil)
	w := f.reach("w", workspace.Running)
	for _, step := range [][2]string{{workspace.Stopping, workspace.Stopped}, {workspace.Starting, workspace.Running}, {workspace.Deleting, ""}} {
		f.restart(func(o *workspace.Options) {
			must(o.DB.UpdateWorkspace(t.Context(), w.ID, func(w *store.Workspace) error { w.State = step[0]; return nil }))(t)
		})
		f.reach("w", step[1])
	}
}

func TestDeleteInterruptsSetup(t *testing.T) {
	f := setup(t, `"slow": {"setup": "echo waiting; sleep 600"}`)
	_, err := f.Lifecycle.Create(t.Context(), f.alice, workspace.Request{Name: "w", Template: "slow"}, func(text string) {
		if text == "waiting" {
			must(0, f.Lifecycle.Delete(t.Context(), f.alice, "w", false))(t)
		}
	})
	f.refused(err, fault.Conflict, "deleted meanwhile")
}

func TestDeadAgentAndIdleStop(t *testing.T) {
	f := setup(t, `"brief": {"idleStop": "100ms"}`)
	must(f.create(f.alice, "dead", "", nil))(t)
	f.refused(errorOf(f.Commands.Exec(t.Context(), f.alice, "dead", workspace.Command{Command: "kill -9 $PPID"}, nil)), fault.Unavailable,
		"may or may not")
	f.reach("dead", workspace.Failed)
	f.refused(f.Lifecycle.Delete(t.Context(), f.alice, "dead", false), fault.Conflict, "could not be checked")
	must(f.Lifecycle.Start(t.Context(), f.alice, "dead", nil))(t)

	_, _ = f.create(f.alice, "idle", "brief", nil) // it may have stopped already
	f.reach("idle", workspace.Stopped)
	f.reach("dead", workspace.Running)
}

func TestOnlyTheOwner(t *testing.T) {
	f := setup(t, "")
	ctx := t.Context()
	w := must(f.create(f.alice, "w", "", nil))(t)
	bound := f.alice.AsAgent()
	bound.Scope.Workspace = must(f.create(f.alice, "other", "", nil))(t).ID
	for _, c := range []*auth.Identity{callerOf(storetest.User(t, f.opts.DB, "bob", store.RoleMember)), f.admin, bound, auth.Anonymous()} {
		for _, name := range []string{w.ID, w.Name} {
			for _, err := range []error{
				errorOf(f.Records.Get(ctx, c, name)), errorOf(f.Lifecycle.Start(ctx, c, name, nil)), errorOf(f.Lifecycle.Stop(ctx, c, name)),
				f.Lifecycle.Delete(ctx, c, name, true), errorOf(f.Records.Logs(ctx, c, name, 0, 0)), errorOf(f.Agents.Client(ctx, c, name)),
				errorOf(f.Commands.Exec(ctx, c, name, workspace.Command{Command: "true"}, nil)), errorOf(f.Commands.Attach(ctx, c, name, nil, nil)),
				errorOf(f.Git.Diff(ctx, c, name)), errorOf(f.Git.Push(ctx, c, name, workspace.Push{})),
				errorOf(f.Files.Read(ctx, c, name, workspace.ReadQuery{Path: "x"})),
				errorOf(f.Records.Report(ctx, c, name, store.Task{Summary: "x", State: "idle"})),
			} {
				f.refused(err, fault.NotFound, "not found")
			}
		}
		for _, listed := range must(f.Records.List(ctx, c))(t) {
			if listed.ID == w.ID {
				t.Errorf("%+v lists the workspace", c)
			}
		}
	}
	if own := must(f.Records.Get(ctx, bound, ""))(t); own.Name != "other" {
		t.Errorf("the bound token's own workspace is %q", own.Name)
	}
	f.refused(errorOf(f.create(bound, "more", "", nil)), fault.Forbidden, "limited to one workspace")
}

func TestTokenNeverWidensTheCaller(t *testing.T) {
	f := setup(t, "")
	limited := f.alice.AsAgent()
	limited.Scope.Profiles = []string{"readonly"}
	w := must(f.create(limited, "limited", "", nil))(t)
	if s := must(f.opts.DB.Tokens(t.Context(), ""))(t)[0].Scope; !s.Agent || s.Workspace != w.ID || len(s.Profiles) != 1 {
		t.Errorf("scope = %+v", s)
	}
	must(f.create(f.alice, "wide", "", nil))(t)
	if f.sh(limited, "limited", "echo $PATCHBAY_TOKEN") == "" || f.sh(limited, "wide", "echo $PATCHBAY_TOKEN") != "" {
		t.Error("a limited caller must get the token of its own workspace only")
	}
}

type unconfined struct{ workspace.Driver }

func (unconfined) Unconfined() string { return "there is no sandbox" }

func TestUnconfinedNeedsAnAdmin(t *testing.T) {
	f := setup(t, "")
	f.restart(func(o *workspace.Options) {
		o.Drivers = map[string]workspace.Driver{"local": unconfined{o.Drivers["local"]}}
	})
	must(0, f.Drivers.AllowUnconfined(t.Context(), f.admin, false))(t)
	f.refused(errorOf(f.create(f.admin, "w", "", nil)), fault.Forbidden, "allow-unconfined")
	must(0, f.Drivers.AllowUnconfined(t.Context(), f.admin, true))(t)
	if w := must(f.create(f.alice, "w", "", nil))(t); w.Unconfined != "there is no sandbox" {
		t.Errorf("got %+v", w)
	}
}

func TestTemplates(t *testing.T) {
	const app = `"app": {"parameters": {"size": {"type": "number"}, "os": {"default": "a", "options": ["a", "b"]}}}`
	f := setup(t, app+`, "theirs": {"organization": "other"}`)
	ctx := t.Context()
	f.refused(errorOf(f.create(f.alice, "w", "theirs", nil)), fault.NotFound, "there are: app, git, scratch")
	f.refused(errorOf(f.create(f.alice, "w", "app", nil)), fault.Invalid, "needs the parameter size")
	f.refused(errorOf(f.create(f.alice, "w", "app", params{"size": "big"})), fault.Invalid, "not a number")
	f.refused(errorOf(f.create(f.alice, "w", "app", params{"size": "1", "os": "c"})), fault.Invalid, "not one of")
	f.refused(errorOf(f.create(f.alice, "w", "app", params{"sise": "1"})), fault.Invalid, `did you mean "size"`)
	f.refused(errorOf(f.create(f.alice, "../My Fix", "", nil)), fault.Invalid, `"my-fix"`)

	added := config.Template{Env: params{"KEY": "hidden"}}
	f.refused(errorOf(f.Templates.Put(ctx, f.admin, "app", added)), fault.Conflict, "/project/config.json")
	f.refused(errorOf(f.Templates.Put(ctx, f.admin, "new", config.Template{Driver: "container"})), fault.Invalid, "image")
	must(f.Templates.Put(ctx, f.admin, "new", added))(t)
	if got := must(f.Templates.Get(ctx, f.alice, "default/new"))(t); got.Source != "api" || strings.Join(got.Env, "") != "KEY" {
		t.Errorf("got %+v", got)
	}
	f.refused(f.Templates.Delete(ctx, f.admin, "app"), fault.Conflict, "/project/config.json")
	must(0, f.Templates.Delete(ctx, f.admin, "new"))(t)
	f.refused(errorOf(f.Templates.Get(ctx, f.alice, "new")), fault.NotFound, "not found")

	f.restart(func(o *workspace.Options) { o.ReviewTemplates = true })
	f.restart(func(o *workspace.Options) { o.Config = configWith(t, app+`, "added": {"read": ["/srv"]}`) })
	if must(f.Templates.Get(ctx, f.alice, "app"))(t).Held {
		t.Error("an unchanged template is held")
	}
	f.refused(errorOf(f.create(f.alice, "w", "added", nil)), fault.Forbidden, "templates approve added")
	must(0, f.Templates.FromFile().Approve(ctx, "added", ""))(t)
	must(f.create(f.alice, "w", "added", nil))(t)
}

func TestReportChecksItsInput(t *testing.T) {
	f := setup(t, "")
	must(f.create(f.alice, "w", "", nil))(t)
	for text, task := range map[string]store.Task{
		"has 161": {Summary: strings.Repeat("é", 161), State: "idle"},
		"failure": {Summary: "x", State: "done"},
		"https":   {Summary: "x", State: "idle", Link: "javascript:alert(1)"},
	} {
		f.refused(errorOf(f.Records.Report(t.Context(), f.alice, "w", task)), fault.Invalid, text)
	}
	must(f.Records.Report(t.Context(), f.alice, "w", store.Task{Summary: strings.Repeat("é", 160), State: "complete"}))(t)
}

func TestExec(t *testing.T) {
	f := setup(t, "")
	w := must(f.create(f.alice, "w", "", nil))(t)
	ctx := t.Context()

	all := "start" + strings.Repeat("€", 100_000) + "end"
	must(0, os.WriteFile(filepath.Join(w.Directory, "big"), []byte(all), 0o644))(t)
	r := must(f.Commands.Exec(ctx, f.alice, "w", workspace.Command{Command: "cat big; exit 4"}, nil))(t)
	if *r.ExitCode != 4 || !r.Truncated || len(r.Output) > 32_000 || strings.Contains(r.Output, "?") ||
		!strings.HasPrefix(r.Output, "start€") || !strings.HasSuffix(r.Output, "€end") {
		t.Errorf("exit %d, truncated %v, %d bytes", *r.ExitCode, r.Truncated, len(r.Output))
	}
	var paged string
	for page := (workspace.Output{Result: r}); page.Truncated; paged += page.Output {
		page = must(f.Commands.Output(ctx, f.alice, "w", workspace.OutputQuery{ProcessID: r.ProcessID, Offset: page.NextOffset}))(t)
	}
	if paged != all {
		t.Errorf("pages hold %d bytes, want %d", len(paged), len(all))
	}

	if r := must(f.Commands.Exec(ctx, f.alice, "w", workspace.Command{Command: "sleep 600", TimeoutMS: 20}, nil))(t); !r.TimedOut || *r.ExitCode == 0 {
		t.Errorf("timeout: %+v", r)
	}

	// Progress arrives while the command runs, and cancelling then ends it.
	cancelled, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err := f.Commands.Exec(cancelled, f.alice, "w", workspace.Command{Command: "echo $$ >pid; echo up; exec sleep 600"}, func(string) { cancel() })
	if err == nil || f.sh(f.alice, "w", "kill -0 $(cat pid) 2>/dev/null || echo gone") != "gone" {
		t.Errorf("the command outlived its call (%v)", err)
	}

	r = must(f.Commands.Exec(ctx, f.alice, "w", workspace.Command{Command: "exec sleep 600", Background: true}, nil))(t)
	must(f.Commands.Signal(ctx, f.alice, "w", r.ProcessID, "sigkill"))(t)
	if out := must(f.Commands.Output(ctx, f.alice, "w", workspace.OutputQuery{ProcessID: r.ProcessID, WaitMS: 60_000}))(t); out.Running ||
		*out.ExitCode != 137 {
		t.Errorf("after KILL: %+v", out)
	}
}
