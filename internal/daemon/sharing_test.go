package daemon_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func awaitExit(t testing.TB, pid int) {
	t.Helper()
	daemontest.Eventually(t, fmt.Sprint("process ", pid, " has gone"), func() bool {
		p, err := os.FindProcess(pid)
		return err != nil || p.Signal(syscall.Signal(0)) != nil
	})
}

func withLimits(configuration, limits string) string {
	return `{"limits": {` + limits + `},` + configuration[1:]
}

func TestCallersWithTheSameIDsGetOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	var wg sync.WaitGroup
	for i := range 8 {
		m, own := d.Legacy("/mcp/all"), fmt.Sprint("caller ", i)
		wg.Go(func() {
			for range 20 {
				text, _ := m.Call("s__do", fake.Do{Text: own, Progress: 1})
				equal(t, text, own)
			}
			for _, progress := range m.AwaitHeard(wire.NotifyProgress, 20) {
				equal(t, wire.String(progress.Get("message")), own)
			}
		})
	}
	wg.Wait()
}

func TestAQuestionOfUnknownOriginGoesToNobody(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	ann, bob, gate := d.Legacy("/mcp/all"), d.Legacy("/mcp/all"), filepath.Join(t.TempDir(), "gate")
	var wg sync.WaitGroup
	wg.Go(func() { ann.Call("s__do", fake.Do{Progress: 1, WaitFor: gate}) })
	ann.AwaitHeard(wire.NotifyProgress, 1)
	contains(t, string(bob.Report("s__do", fake.Do{Ask: wire.Elicit, Log: "error"}).Answer), `share`)
	touch(t, gate)
	wg.Wait()
	for _, m := range []*daemontest.MCP{ann, bob} {
		equal(t, len(m.Heard(wire.Elicit))+len(m.Heard(wire.NotifyLog)), 0)
	}
}

func TestShareSaysWhoHasAProcessInCommon(t *testing.T) {
	t.Parallel()
	var entries []string
	for _, share := range []string{"global", "user", "project", "session"} {
		entries = append(entries, share, fake.Script{}.Entry(`"share": "`+share+`"`))
	}
	d := daemontest.Start(t, daemontest.Servers(entries...))
	here, _ := filepath.EvalSymlinks(t.TempDir())
	in := func(project string) string { return "/mcp/all?project=" + url.QueryEscape(project) }
	first := d.Legacy(in(here))
	others := []*daemontest.MCP{first, d.Legacy(in(here)), d.Legacy(in(t.TempDir())), d.As("bob", store.RoleMember, store.Scope{}).Legacy(in(here))}
	for share, want := range map[string][]bool{
		"global":  {true, true, true, true},
		"user":    {true, true, true, false},
		"project": {true, true, false, true},
		"session": {true, false, false, false},
	} {
		pid := first.Report(share+"__do", fake.Do{}).PID
		for i, other := range others {
			if shared := other.Report(share+"__do", fake.Do{}).PID == pid; shared != want[i] {
				t.Errorf("share %s: client %d shares: %v", share, i, shared)
			}
		}
	}
	report := first.Report("project__do", fake.Do{Ask: wire.ListRoots})
	equal(t, report.Cwd, here)
	contains(t, string(report.Answer), "file://"+here)

	pid := first.Report("session__do", fake.Do{}).PID
	status, _ := d.Do(http.MethodDelete, "/mcp/all", "", wire.HeaderSession, first.Session)
	equal(t, status, http.StatusNoContent)
	awaitExit(t, pid)
}

func TestAMembersProjectNeverHasTheDaemonsKeys(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("files", fake.Script{}.Entry(`"share": "project"`)))
	home, _ := filepath.EvalSymlinks(string(d.Options.Home))
	elsewhere, _ := filepath.EvalSymlinks(t.TempDir())
	inside, link := filepath.Join(home, "inside"), filepath.Join(elsewhere, "link")
	equal(t, errors.Join(os.Mkdir(inside, 0o700), os.Symlink(home, link)), nil)
	hasRoot := func(c daemontest.Client, project string) bool {
		report := c.Legacy("/mcp/all?project="+url.QueryEscape(project)).Report("files__do", fake.Do{Ask: wire.ListRoots})
		return strings.Contains(string(report.Answer), "file://")
	}
	bob := d.As("bob", store.RoleMember, store.Scope{})
	for project, want := range map[string]bool{elsewhere: true, home: false, inside: false, link: false, filepath.Dir(home): false} {
		if got := hasRoot(bob, project); got != want {
			t.Errorf("a member has %s as their project: %v", project, got)
		}
		if !hasRoot(d.Client, project) {
			t.Errorf("an admin does not have %s as their project", project)
		}
	}
}

func TestRequestsWithoutASessionShareAProcess(t *testing.T) {
	t.Parallel()
	starts := filepath.Join(t.TempDir(), "starts")
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{StartsFile: starts}.Entry(`"share": "session"`)))
	for i := range 100 {
		m := &daemontest.MCP{Client: d.Client, Route: "/mcp/all", Modern: i%2 == 0}
		m.Report("s__do", fake.Do{})
	}
	equal(t, len(lines(starts)), 2) // one to be listed, and one for the token
}

func TestAbandonedSessionsAndTheirProcessesExpireAndAreBounded(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, withLimits(daemontest.Servers("s", fake.Script{}.Entry(`"share": "session"`, `"idleTimeout": "1h"`)),
		`"sessions": 3, "instancesPerServer": 2, "sessionTimeout": "2s"`))
	kept, third := d.Legacy("/mcp/all"), d.Legacy("/mcp/all")
	kept.Report("s__do", fake.Do{})
	abandoned := &daemontest.MCP{Client: d.Client, Route: "/mcp/all"}
	abandoned.Result(wire.Initialize, "{}")
	var pid int
	daemontest.Eventually(t, "there is room for its process", func() bool { // The one that listed may be stopping.
		text, failed := abandoned.Call("s__do", "{}")
		n, _ := wire.ParseInt(wire.Get(wire.Raw(text), "pid"))
		pid = int(n)
		return !failed
	})
	fails(t, third, "s__do", "{}", "limits.instancesPerServer")
	contains(t, (&daemontest.MCP{Client: d.Client, Route: "/mcp/all"}).Request(wire.Initialize, "{}").Error.Message, "limits.sessions")

	awaitExit(t, pid)
	fails(t, abandoned, "s__do", "{}", "the session has ended")
	third.Report("s__do", fake.Do{})
}

func TestALazyServerIsListedWithoutRunning(t *testing.T) {
	t.Parallel()
	starts := filepath.Join(t.TempDir(), "starts")
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{StartsFile: starts}.Entry(`"lazy": true`, `"idleTimeout": "200ms"`)))
	d.Await("s", catalog.Idle)
	d.Restart()
	m := d.Modern("/mcp/all")
	equal(t, m.Tools("s__"), []string{"s__do"})
	equal(t, d.Modern("/mcp/servers/s").Tools(""), []string{"do"})
	equal(t, len(lines(starts)), 1)

	awaitExit(t, m.Report("s__do", fake.Do{}).PID)
	equal(t, d.Await("s", catalog.Idle).ToolCount, 1)
	m.Report("s__do", fake.Do{})
	equal(t, len(lines(starts)), 3)
}

func TestAParkedCallAndATaskBelongToTheirCaller(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	bob, marks := d.As("bob", store.RoleMember, store.Scope{}), filepath.Join(t.TempDir(), "marks")
	ann, params := d.Modern("/mcp/all"), wire.Split(wire.Raw(daemontest.CallParams("s__do", fake.Do{Mark: marks, Ask: wire.Elicit})))
	parked, _ := ann.Exchange(t.Context(), wire.CallTool, params)
	retry := params.With("requestState", parked.Result.Get("requestState")).With("inputResponses", wire.Raw(`{"1":{"action":"decline"}}`))
	refused := func(m *daemontest.MCP, params wire.Object) {
		t.Helper()
		answer, _ := m.Exchange(t.Context(), wire.CallTool, params)
		contains(t, string(answer.Encode()), `"error"`, "requestState")
	}
	refused(bob.Modern("/mcp/all"), retry)
	refused(ann, retry.With("arguments", wire.Raw(`{}`)))
	refused(ann, retry.With("requestState", wire.Quote("forged")))
	contains(t, wire.ResultText(ann.Result(wire.CallTool, string(retry.Raw()))), "decline")
	refused(ann, retry)
	equal(t, len(lines(marks)), 1)

	task := `{"taskId":` +
		string(d.Legacy("/mcp/all").Result(wire.CallTool, `{"name":"s__do","arguments":{"task":true},"task":{}}`).Get("task", "taskId")) + "}"
	contains(t, bob.Legacy("/mcp/all").Request(wire.GetTask, task).Error.Message, "unknown task")
}

func TestAParkedCallPassesThroughASecondGateway(t *testing.T) {
	t.Parallel()
	team := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	own := daemontest.Start(t, daemontest.Servers("team",
		fmt.Sprintf(`{"url": "%s/mcp/servers/s", "headers": {"Authorization": "Bearer %s"}}`, team.Base, team.Token)))
	m := own.Modern("/mcp/all")
	m.Name = "ann"
	contains(t, string(m.Report("team__do", fake.Do{Ask: wire.Elicit}).Answer), "ann")
}

func TestANotificationWithAnIDIsNotPassedOn(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	m := d.Legacy("/mcp/servers/s")
	contains(t, string(m.Request(wire.NotifyCancelled, `{"requestId": 1}`).Encode()), "method not found")
	equal(t, m.Report("do", fake.Do{}).Requests[wire.NotifyCancelled], 0)
}
