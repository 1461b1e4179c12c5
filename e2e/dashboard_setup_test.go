//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/patchbay/patchbay/internal/access/sso/ssotest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/upstream/oauth/oauthtest"
)

func TestDashboardFirstRun(t *testing.T) {
	const key = "k3y-from-another-client"
	s := newSite(t, "{}")
	cursor := filepath.Join(filepath.Dir(string(s.home)), ".cursor")
	succeed(t, os.Mkdir(cursor, 0o700))
	succeed(t, os.WriteFile(filepath.Join(cursor, "mcp.json"), []byte(daemontest.Servers("easel", fake.Script{}.Entry(`"env": {"API_KEY": "`+key+`"}`),
		"unwanted", `{"command": "unwanted-mcp"}`, "patchbay", `{"command": "patchbay", "args": ["mcp"]}`)), 0o600))
	b := signedIn(t, s.serve())
	ticked := func(steps string) {
		t.Helper()
		b.until(`[...document.querySelectorAll(".step:has([aria-label=Done])")].map(e => e.id).join(" ") == %s`, steps)
	}

	b.awaitLive("/")
	b.do(chromedp.KeyEvent(kb.Tab))
	b.see(":focus", "Skip to content")
	b.click("main", "Import from your clients")
	b.see("main", "Cursor", "easel", "Its keys go into the vault")
	b.until(`document.querySelectorAll(".candidate").length == 2 && !document.documentElement.outerHTML.includes(%s)`, key)
	b.click("main", "unwanted")
	b.picture("import")
	b.click("main", "Import the selected")
	b.see("#servers", "easel")
	b.see("#toasts", "Added easel")
	b.gone("#server-unwanted")

	b.visit("/")
	ticked("step-1")
	b.visit("/tools/easel__do")
	b.click("main", "Call tool")
	b.see("#result", "OK in")
	b.visit("/")
	ticked("step-1 step-3")
	b.picture("first-run")
	s.Legacy("/mcp").Tools("easel")
	b.see("main", "Overview", "Latency")

	b.visit("/servers/easel")
	b.click("main", "Remove")
	b.see("#confirm[open]", "Remove easel?")
	b.picture("question")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.see(":focus", "Remove")
	s.Server("easel")
	b.agree("main", "Remove")
	b.see("main", "No servers yet")
}

func TestDashboardReview(t *testing.T) {
	const key = "k3y-in-the-file"
	settings := func(setup string) string {
		return fmt.Sprintf(`{"rules": [{"tool": "easel/*", "action": "ask"}], "templates": {"app": {"setup": %q, "env": {"API_KEY": %[2]q}}},
			"providers": {"local": {"type": "openai", "baseURL": "http://127.0.0.1:9/v1", "apiKey": %[2]q}}}`, setup, key)
	}
	s := newSite(t, "{}").serve()
	b := signedIn(t, s)
	b.visit("/review")

	// A setting is approved only as it was shown.
	s.configure(settings("make"))
	b.see("#template-app", `"setup": "make"`)
	b.see("#provider-local", "127.0.0.1:9")
	b.see("#navigation .pill", "2")
	b.until(`!document.documentElement.outerHTML.includes(%s)`, key)
	b.picture("settings-held")
	stale := b.eval(`document.querySelector("#template-app form").getAttribute("action")`)
	s.configure(settings("make all"))
	b.see("#template-app", `"setup": "make all"`)
	_, refusal := s.Do("POST", stale, "")
	contains(t, refusal, "has changed since it was shown")
	b.click("#template-app", "Approve")
	b.click("#provider-local", "Approve")
	b.see("main", "Nothing to review")

	// What an agent adds is removed, or inspected and approved.
	for _, name := range []string{"easel", "junk"} {
		s.API("POST /import",
			fmt.Sprintf(`{"servers": [{"name": %q, "quarantine": true, "entry": %s}]}`, name, fake.Script{Tools: fake.Tools(name)}.Entry()), nil)
	}
	b.agree("#review-junk", "Remove")
	b.gone("#review-junk")
	b.agree("#review-easel", "Inspect tools")
	b.see("#review-easel .diff", `"name": "easel"`)
	b.picture("inspected")
	b.click("#review-easel", "Approve")
	b.gone("#review-easel")

	call := s.command("tools", "call", "easel__easel")
	said := make(chan []byte, 1)
	go func() { output, _ := call.CombinedOutput(); said <- output }()
	b.see("#review", "admin wants to call easel/easel")
	b.click("#review", "Deny")
	contains(t, string(<-said), "denied")
	b.visit("/activity?outcome=denied")
	b.see(".call", "easel", "Denied")
}

func TestDashboardSignsInAtProviders(t *testing.T) {
	company, personal, common := ssotest.New(t), fake.Script{}.Serve(t), fake.Script{}.Serve(t)
	oauthtest.Guard(t, personal, oauthtest.Settings{})
	oauthtest.Guard(t, common, oauthtest.Settings{})
	s := newSite(t, daemontest.Servers("docs", personal.Entry(), "wiki", common.Entry(`"share": "global"`)))
	s.serve("--public-url", s.Base, "--oidc-issuer", company.URL, "--oidc-client-id", "patchbay", "--oidc-admin-group", "ops",
		"--oidc-auditor-group", "audit", "--oidc-member-group", "eng")
	b := newBrowser(t, s)
	signIn := func(group string) {
		company.AtKeyboard.Store(&ssotest.Person{Subject: group, Email: group + "@example.com", Verified: true, Groups: []string{group}})
		b.do(chromedp.Navigate(s.Base + "/servers"))
		b.see("h1", "Sign in")
		b.picture("sign-in")
		b.click("main", "Sign in with your company account")
	}

	signIn("sales")
	b.see("main", "Not signed in", "none of the groups")
	b.picture("refused")
	signIn("ops")
	b.awaitLive("/servers")
	b.see("header", "ops@example.com", "admin")
	b.see("#server-docs", "Needs you to sign in")

	// The provider opens beside the page, or in its place if that is blocked.
	b.do(chromedp.Click("#server-docs form[action$=login] button:not([aria-disabled])"))
	daemontest.Eventually(t, "docs has a session for each user", func() bool { return s.Server("docs").Share == "user" })
	_, err := chromedp.Call(b.ctx, page.BringToFront, cdp.Empty{})
	succeed(t, err)
	b.see("#server-docs", "1 tool")
	b.visit("/integrations")
	b.see("#integration-docs .badge", "Connected")
	b.eval("window.open = () => null")
	b.click("#integration-wiki", "Sign in")
	b.see("main", "Everyone is signed in to wiki")
	b.picture("signed-in")
	b.click("main", "Go to your integrations")
	b.see("#integration-wiki", "Shared account")
	b.picture("integrations")

	b.click("header", "Sign out")
	b.see("h1", "Sign in")
	signIn("audit")
	b.awaitLive("/servers")
	b.see("#server-wiki", "Ready")
	b.gone("main :is(form[method=post], [data-open]):not(dialog *)")
	b.picture("auditor-servers")
	b.visit("/")
	b.see("h1", "Overview")
	b.picture("auditor-overview")
}
