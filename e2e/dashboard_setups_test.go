//go:build e2e && linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

// The browser is on one replica, and what it follows happens on the other.
func TestDashboardOnPostgreSQL(t *testing.T) {
	database := startPostgres(t).URL
	configuration := `{"rules": [{"tool": "s/careful", "action": "ask"}],` +
		daemontest.Servers("s", fake.Script{Tools: fake.Tools("do_100%", "do_1000", "careful")}.Entry())[1:]
	seen, other := newReplica(t, database, configuration), newReplica(t, database, configuration)
	join([]*site{seen, other})
	b := signedIn(t, seen)

	b.visit("/review")
	var call sync.WaitGroup
	call.Go(func() { other.Do(http.MethodPost, "/mcp", toolCall("s__careful", `{"text":"from afar"}`)) })
	b.see("#review", "from afar")
	b.click("#review", "Approve")
	call.Wait()

	// A filter offers the known names, and matches a part of one in any case.
	for _, tool := range other.Modern("/mcp/all").Tools("s__do") {
		other.Do(http.MethodPost, "/mcp", toolCall(tool, "{}"))
	}
	b.visit("/activity")
	b.until(`document.querySelectorAll(".call").length == 3`)
	b.until(`[...document.querySelector("[name=tool]").list.options].some(o => o.value == "careful")`)
	b.fill("user", "DMI")
	b.fill("tool", "100%")
	b.until(`document.querySelectorAll(".call").length == 1`)
	b.see(".call", "do_100%")

	// An export has the filter as it is typed, though the page has not caught up.
	exported := b.eval(`(box => {
		box.value = "care";
		box.dispatchEvent(new Event("input", {bubbles: true}));
		const link = document.querySelector("#export a:last-child");
		addEventListener("click", (event) => event.preventDefault(), {once: true});
		link.click();
		return link.pathname + link.search;
	})(document.querySelector("[name=tool]"))`)
	if _, rows := seen.Do(http.MethodGet, exported, ""); !strings.Contains(rows, "approved by admin") || strings.Contains(rows, "do_100") {
		t.Errorf("%s has %s", exported, rows)
	}

	b.visit("/settings/tokens")
	other.run("tokens", "create", "--name", "made on the other")
	b.see("#tokens", "made on the other")
	for _, path := range everyPage {
		b.visit(path)
		b.see("main h1", "")
	}
}

// workInDashboard takes a workspace from its creation, past a change, to its deletion.
func (b *browser) workInDashboard(s *site, pairs ...string) {
	b.visit("/workspaces")
	b.click(".heading", "New workspace")
	b.submit("Create workspace", append([]string{"name", "w"}, pairs...)...)
	b.awaitLive("/workspaces/w")
	b.see(".heading", "Running")
	s.run("workspaces", "exec", "w", "echo a new line >>a.txt")
	b.visit("/workspaces/w?tab=changes")
	b.see("#tab", "a.txt", "a new line")
	b.visit("/workspaces/w?tab=context")
	b.see("#tab", "AGENTS.md")
	b.click(".heading", "Stop")
	b.see(".heading", "Stopped")
	b.click(".heading", "Delete")
	b.click("dialog[open]", "Delete unpushed work too")
	b.submit("Delete workspace")
	b.see("main", "No workspaces yet")
}

func TestDashboardWithTheContainerDriver(t *testing.T) {
	patchbay(t)
	repo := workspacetest.Repository(t, map[string]string{"a.txt": "one\n", "AGENTS.md": "Be brief."})
	s := workspaceSite(t, fmt.Sprintf(`{"templates": {"boxed": {"driver": "container", "engine": "podman", "image": %q,
		"network": "none", "repo": %q}}}`, podmanImage(t), repo))
	t.Cleanup(func() { _ = s.command("workspaces", "delete", "w", "--force").Run() }) // if the test fails before it does
	signedIn(t, s).workInDashboard(s, "template", "boxed")
}

func TestDashboardWithARemoteRepository(t *testing.T) {
	repo := workspacetest.Repository(t, map[string]string{"a.txt": "one\n", "AGENTS.md": "Be brief."})
	host := httptest.NewServer(&cgi.Handler{
		Path: need(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + repo, "GIT_HTTP_EXPORT_ALL=1"},
	})
	defer host.Close()
	s := workspaceSite(t, "{}")
	b := signedIn(t, s)

	b.visit("/workspaces")
	b.click(".heading", "New workspace")
	b.submit("Create workspace", "name", "lost", "template", "git", ".repo", host.URL+"/missing.git")
	b.see(".heading", "Failed")
	b.see("main", "missing.git", "not found")
	b.picture("clone-failed")
	s.run("workspaces", "delete", "lost", "--force")

	b.workInDashboard(s, "template", "git", ".repo", host.URL+"/.git")
}

// tabTo presses Tab until the control with a label has the focus.
func (b *browser) tabTo(label string) {
	b.t.Helper()
	const focused = `(e => (e.ariaLabel ?? e.labels?.[0]?.innerText ?? e.innerText).trim())(document.activeElement)`
	for range 100 {
		b.do(chromedp.KeyEvent(kb.Tab))
		if b.eval("document.activeElement != document.body") == "true" && strings.HasPrefix(b.eval(focused), label) {
			b.until(`!document.activeElement.ariaDisabled`)
			return
		}
	}
	b.t.Fatalf("Tab never reaches %q", label)
}

func TestDashboardByKeyboardAlone(t *testing.T) {
	web := fake.Script{}.Serve(t)
	s := newSite(t, "{}").serve()
	b := signedIn(t, s)
	press := func(label string) {
		b.t.Helper()
		b.tabTo(label)
		b.enter()
	}
	b.awaitLive("/")
	press("Servers")
	b.awaitLive("/servers")
	press("Add server")
	b.until(`document.activeElement.value == "preset"`)
	b.do(chromedp.KeyEvent(kb.ArrowRight), chromedp.KeyEvent(kb.ArrowRight))
	b.tabTo("Name")
	b.do(chromedp.KeyEvent("docs"))
	b.tabTo("URL")
	b.do(chromedp.KeyEvent(web.URL))
	b.enter()
	b.see("#server-docs", "1 tool")
	b.until(`document.activeElement.innerText == "Add server"`)

	press("docs")
	b.awaitLive("/servers/docs")
	press("Quarantine")
	b.see("#confirm[open]", "Quarantine docs?")
	press("Quarantine")
	b.see("#server", "Quarantined")
	b.visit("/review")
	press("Approve")
	b.see("main", "Nothing to review")

	b.visit("/tools/docs__do")
	press("Call tool")
	b.see("#result", "OK in")
}
