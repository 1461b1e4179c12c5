//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// pointAt waits until a button takes clicks, and returns a function that clicks the mouse on that spot, whatever is there by then.
func (b *browser) pointAt(selector string) (click func()) {
	b.t.Helper()
	b.until(`document.querySelector(%s)?.ariaDisabled === null`, selector)
	centre := func(edge, size string) float64 {
		middle := fmt.Sprintf(`(r => r.%s + r.%s / 2)(document.querySelector(%q).getBoundingClientRect())`, edge, size, selector)
		n, err := strconv.ParseFloat(b.eval(middle), 64)
		succeed(b.t, err)
		return n
	}
	x, y := centre("left", "width"), centre("top", "height")
	return func() { b.do(chromedp.MouseClickXY(x, y)) }
}

// stopClock freezes the time that the page goes by, so that how long the test takes does not matter.
// advance moves it on by some milliseconds.
func (b *browser) stopClock() (advance func(ms int)) {
	b.eval(`(window.now = performance.now(), performance.now = () => window.now)`)
	return func(ms int) { b.eval(fmt.Sprint("window.now += ", ms)) }
}

func TestDashboardTakesNoClickOnWhatHasJustMoved(t *testing.T) {
	s := newSite(t, `{"rules": [{"tool": "s/*", "action": "ask"}],`+daemontest.Servers("s", fake.Script{}.Entry())[1:]).serve()
	b := signedIn(t, s)
	b.visit("/review")
	var calls sync.WaitGroup
	defer calls.Wait()
	defer s.signal(9)
	park := func(text string) {
		calls.Go(func() { _ = s.command("tools", "call", "s__do", "text="+text).Run() })
		b.see("#review", text)
	}
	const approve, refusal = "#review form[action$=approve] button", "the click was not taken"
	for _, text := range []string{"alpha", "beta", "gamma"} {
		park(text)
	}

	// A slow double click approves one call.
	click := b.pointAt(approve)
	advance := b.stopClock()
	click()
	b.until(`!document.querySelector("#review").innerText.includes("alpha")`)
	advance(1800)
	click()
	b.see("#toasts", refusal)
	contains(t, s.run("approvals", "list"), "beta", "gamma")
	advance(2000)

	// Nor does a click count when someone else's answer has moved the list, by mouse or by key.
	click = b.pointAt(approve)
	s.run("approvals", "deny", strings.Fields(s.run("approvals", "list"))[0])
	b.until(`!document.querySelector("#review").innerText.includes("beta")`)
	click()
	b.eval(fmt.Sprintf(`document.querySelector(%q).focus()`, approve))
	b.enter()
	b.until(`document.querySelectorAll("#toasts .bad").length >= 2`)
	contains(t, s.run("approvals", "list"), "gamma")

	advance(1100)
	b.pointAt(approve)()
	b.see("main", "Nothing to review")
}

func TestDashboardToolForm(t *testing.T) {
	tool := `{"name": "do", "inputSchema": {"type": "object", "$defs": {"label": {"type": "object", "required": ["name"],
		"properties": {"name": {"type": "string", "description": "What the label says."}}}}, "properties": {"text": {"type": "string"},
		"error": {"type": "object", "properties": {"labels": {"type": "array", "items": {"$ref": "#/$defs/label"}}}}}}}`
	script := fake.Script{Tools: append(fake.Tools("careful"), []byte(tool))}
	s := newSite(t, `{"rules": [{"tool": "s/careful", "action": "ask"}, {"tool": "patchbay/create_workspace", "action": "ask"}],`+
		daemontest.Servers("s", script.Entry())[1:]).serve()
	b := signedIn(t, s)
	b.visit("/tools/s__do")
	b.see("main form", "labels[].name", "string, required", "What the label says.")

	b.fill(".text", "one line")
	b.enter()
	b.see("#result", "OK in", "one line")
	b.until(`document.querySelector('[name=".text"]').value == "one line"`)
	b.fill(".error", `{"code": -32000, "message": "out of paint"}`)
	b.click("main", "Call tool")
	b.see("main [data-error]", "out of paint")
	b.see("#result", "The call failed")
	b.gone("#result .good")
	b.picture("tool-failed")

	// A form that a rule parks says so, and can be withdrawn.
	b.visit("/tools/s__careful")
	b.click("main", "Call tool")
	b.see("main [data-waiting]", "waits for you to approve it")
	b.picture("tool-waiting")
	s.run("approvals", "approve", strings.Fields(s.run("approvals", "list"))[0])
	b.see("#result", "OK in")
	b.gone("main [data-waiting]")

	s.run("users", "create", "ada")
	member := signedInAs(t, s, "ada")
	member.visit("/workspaces")
	member.click("main", "New workspace")
	member.submit("Create", "name", "parked", "template", "scratch")
	member.see("dialog[open] [data-waiting]", "waits for an admin")
	member.click("dialog[open] [data-waiting]", "Withdraw")
	member.see("dialog[open] [data-error]", "Withdrawn")
	daemontest.Eventually(t, "nothing waits", func() bool { return strings.Contains(s.run("approvals", "list"), "No call waits") })
}

// signedInAs returns a browser that has signed in with a new token of a user's.
func signedInAs(t *testing.T, s *site, user string, tokenFlags ...string) *browser {
	t.Helper()
	b := newBrowser(t, s)
	b.do(chromedp.Navigate(s.Base + "/servers"))
	b.fill("token", strings.TrimSpace(s.run(append([]string{"tokens", "create", "--user", user}, tokenFlags...)...)))
	b.click("main", "Sign in")
	b.awaitLive("/servers")
	return b
}

func TestDashboardKeepsOwnAndSharedKeysApart(t *testing.T) {
	refusing := fake.Script{}.Serve(t)
	s := newSite(t, daemontest.Servers("jira", fake.Script{}.Entry(`"env": {"TOKEN": "${MCP_JIRA_TOKEN}", "SITE": "${MCP_JIRA_SITE:-none}"}`),
		"wiki", refusing.Entry(`"headers": {"X-Key": "${MCP_WIKI_KEY}"}`))).serve()
	b := signedIn(t, s)
	b.visit("/integrations")

	// A field that is left empty keeps its value, until it is removed.
	b.click("#integration-jira", "Connect")
	b.submit("Connect", ".TOKEN", "first-token", ".SITE", "the-site")
	b.click("#integration-jira", "Replace")
	b.picture("replace-credentials")
	b.submit("Connect", ".TOKEN", "second-token")
	b.gone("dialog[open]")
	contains(t, s.run("tools", "call", "jira__do"), `"TOKEN":"second-token"`, `"SITE":"the-site"`)
	b.click("#integration-jira", "Replace")
	b.click("dialog[open]", "Remove the stored")
	b.submit("Connect")
	b.gone("dialog[open]")
	contains(t, s.run("tools", "call", "jira__do"), `"TOKEN":"second-token"`, `"SITE":"none"`)

	// An admin with a key of their own sees that the shared one is refused.
	b.click("#integration-wiki", "Connect")
	b.submit("Connect", ".KEY", "the-admins-own")
	b.click("#shared-wiki", "Share a key")
	b.submit("Connect", ".KEY", "for-everyone")
	b.see("#shared-wiki .badge", "Connected")
	s.run("users", "create", "ada")
	member := signedInAs(t, s, "ada")
	member.visit("/tools/wiki__do")
	member.click("main", "JSON")
	member.fill("json", `{"status": 401}`)
	member.click("main", "Call tool")
	member.see("#result", "Error in")
	member.visit("/integrations")
	member.see("#integration-wiki .badge", "Shared account rejected")
	member.gone("#shared-wiki")
	b.see("#shared-wiki .badge", "Rejected")
	b.see("#integration-wiki .title .badge", "Connected")
	b.picture("shared-rejected")
}

func TestDashboardTokensAndFailures(t *testing.T) {
	crash := `{"command": "sh", "args": ["-c", "printf '\\033[31mError: the key is missing\\033[0m\\n' >&2; yes '  at a frame' | head -12 >&2; exit 1"]}`
	s := newSite(t, daemontest.Servers("broken", crash)).serve()
	b := signedInAs(t, s, "admin", "--expires", "2d")
	b.see("#server-broken", "Error: the key is missing")
	b.visit("/servers/broken")
	b.see("#server b", "Error: the key is missing")
	b.see("#log", "Error: the key is missing")
	b.until(`!document.querySelector("#log").innerText.includes("[31m")`)
	b.picture("server-failed")

	b.visit("/settings/tokens")
	b.click(".heading", "New token")
	b.see("dialog[open]", "cannot outlast", "cannot sign in to the dashboard")
	b.submit("Create token", "name", "for the editor")
	b.see("#new-token-result", "sooner than you asked")
	b.picture("token-shortened")
	s.run("tokens", "create", "--name", "made elsewhere")
	b.see("#tokens", "for the editor", "made elsewhere")

	// The commands outlast the revocation of their own token.
	before, err := os.ReadFile(s.home.TokenFile())
	succeed(t, err)
	b.click("#tokens .row:first-child", "Revoke")
	b.see("#confirm[open]", "Revoke admin.token?", "that file gets a new token")
	b.click("#confirm[open]", "Revoke")
	b.see("#toasts", "Revoked the token")
	contains(t, s.run("tokens", "list"), "admin.token")
	if after, _ := os.ReadFile(s.home.TokenFile()); string(after) == string(before) {
		t.Error("the revoked token is still in the file")
	}
}
