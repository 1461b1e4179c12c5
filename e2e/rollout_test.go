//go:build e2e

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/patchbay/patchbay/internal/access/sso/ssotest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// walkThrough returns the script of each step of the walk-through in the manual,
// with the test's own addresses in place of the examples.
func walkThrough(t *testing.T, addresses *strings.Replacer) (steps []string) {
	page, err := os.ReadFile("../docs/deploy.md")
	succeed(t, err)
	_, section, _ := strings.Cut(string(page), "## From an empty database to a first call")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		script := addresses.Replace(block[1])
		if strings.Contains(script, "https://") {
			t.Fatalf("the step would reach beyond the test:\n%s", script)
		}
		steps = append(steps, script)
	}
	if len(steps) != 4 {
		t.Fatalf("the walk-through has %d steps", len(steps))
	}
	return steps
}

// shell returns a script as someone at the site would run it, with patchbay on their PATH.
func (s *site) shell(script string) *exec.Cmd {
	cmd := exec.Command(need(s.T, "bash"), "-e", "-c", script)
	cmd.Dir, cmd.Env = s.project, slices.Concat(s.env, []string{"PATH=" + filepath.Dir(patchbay(s.T)) + ":" + os.Getenv("PATH")})
	return cmd
}

func TestTheWalkThroughLeadsToAMembersFirstCall(t *testing.T) {
	company, jira := ssotest.New(t), fake.Script{Name: "the team's jira", Tools: fake.Tools("search")}.Serve(t)
	replica, admin, member := newSite(t, "{}"), newSite(t, "{}"), newSite(t, "{}").serve()
	listen := strings.TrimPrefix(replica.Base, "http://")
	steps := walkThrough(t, strings.NewReplacer(
		"postgres://patchbay:PASSWORD@db.internal/patchbay?sslmode=verify-full", startPostgres(t).URL,
		"10.0.0.5:7420", listen, "https://patchbay.example.com", replica.Base,
		"https://login.example.com", company.URL, "https://jira.example.com/mcp", jira.URL,
		"patchbay serve", "exec patchbay serve", // The test can then end it.
	))

	replica.daemon = replica.shell(steps[0])
	succeed(t, replica.daemon.Start())
	awaitListener(t, listen)
	awaitStatus(replica.Client, "GET /readyz", http.StatusOK)
	b := newBrowser(t, replica)
	open := func(address string) { b.do(chromedp.Navigate(address)) }

	company.AtKeyboard.Store(employee("root", "platform"))
	contains(t, inBrowser(t, admin.shell(steps[1]), open), "as root@example.com (admin)", "jira: Connected, 1 tool")
	company.AtKeyboard.Store(employee("ada", "engineering"))
	contains(t, inBrowser(t, member.shell(steps[2]), open), "as ada@example.com", "the team's jira")
	report := strings.Join(strings.Fields(inBrowser(t, admin.shell(steps[3]), open)), " ")
	contains(t, report, "ada@example.com 1 0 0 0 0", "allow: no rule matches")
}

func TestReplicasShareGroupsBudgetsAndLeavers(t *testing.T) {
	configuration := daemontest.Servers("s", fake.Script{}.Entry(), "payroll", fake.Script{}.Entry(`"organizations": ["finance"]`, `"share": "user"`))
	database := startPostgres(t).URL
	a, b := newReplica(t, database, configuration), newReplica(t, database, configuration)
	join([]*site{a, b})
	a.run("orgs", "create", "finance")
	a.run("users", "create", "ada", "--org", "finance")
	token := strings.TrimSpace(a.run("tokens", "create", "--user", "ada"))
	onA, onB := daemontest.Client{T: t, Base: a.Base, Token: token}, daemontest.Client{T: t, Base: b.Base, Token: token}
	isGone := func(pid int) func() bool { return func() bool { return syscall.Kill(pid, 0) != nil } }

	session := onB.Legacy("/mcp")
	process := session.Report("payroll__do", fake.Do{}).PID
	a.run("orgs", "remove", "finance", "ada")
	daemontest.Eventually(t, "the other replica's session loses the server", func() bool { return len(session.Tools("payroll")) == 0 })
	daemontest.Eventually(t, "her process there ends", isGone(process))

	// Both replicas add to the same totals at once.
	var callers sync.WaitGroup
	for _, replica := range []daemontest.Client{onA, onB, onA, onB} {
		callers.Go(func() {
			m := replica.Modern("/mcp")
			for range 50 {
				m.Call("s__do", "{}")
			}
		})
	}
	callers.Wait()
	daemontest.Eventually(t, "every call is counted", func() bool { return strings.Contains(a.run("usage", "--json"), `"calls": 201`) })

	a.run("budgets", "set", "202", "calls", "--user", "ada")
	onA.Modern("/mcp").Report("s__do", fake.Do{})
	daemontest.Eventually(t, "the other replica knows", func() bool { return strings.Contains(b.run("budgets", "list"), "202 (100%)") })
	text, _ := session.Call("s__do", "{}")
	contains(t, text, "202 calls a month for ada")
	b.run("budgets", "delete", "calls", "--user", "ada")

	b.run("orgs", "add", "finance", "ada")
	process = session.Report("payroll__do", fake.Do{}).PID
	contains(t, a.run("users", "disable", "ada"), "(disabled)")
	awaitStatus(onB, "GET "+api.Prefix+"/me", http.StatusUnauthorized)
	daemontest.Eventually(t, "her process on the other replica ends", isGone(process))
	a.run("users", "delete", "ada")
	contains(t, b.run("usage"), "ada (deleted)")
	contains(t, b.run("activity", "--since", "1h", "--user", "admin"), "users/disable", "users/delete")
}

func TestDashboardRollsOutATeam(t *testing.T) {
	company, remote := ssotest.New(t), fake.Script{Tools: fake.Tools("search", "create_issue")}.Serve(t)
	s := newSite(t, `{"rules": [{"tool": "jira/create_issue", "action": "ask", "approver": "self"}]}`)
	s.serve("--public-url", s.Base, "--oidc-issuer", company.URL, "--oidc-client-id", "patchbay", "--oidc-admin-group", "ops")
	signIn := func(who *ssotest.Person) *browser {
		company.AtKeyboard.Store(who)
		b := newBrowser(t, s)
		b.do(chromedp.Navigate(s.Base))
		b.click("main", "Sign in with your company account")
		b.see("header", who.Email)
		return b
	}
	member, admin := signIn(employee("ada")), signIn(employee("root", "ops"))

	admin.visit("/settings/organizations")
	admin.click("main", "Add organization")
	admin.submit("Add organization", "name", "backend")
	admin.click("#organizations section:has(form[action*=backend])", "Add member")
	admin.submit("Add member", "user", "ada@example.com")
	admin.see("#organizations section", "backend", "1 member", "ada@example.com")
	admin.visit("/servers#add-server")
	admin.click("dialog[open]", "URL")
	admin.submit("Add server", "name", "jira", "url", remote.URL, "organizations", "backend")
	admin.see("#server-jira", "2 tools")
	admin.visit("/settings/budgets")
	admin.click("main", "Add budget")
	admin.submit("Save budget", "measure", "calls", "amount", "50")
	admin.click("#budgets", "Change")
	admin.see("dialog[open]", "50 calls a month for each user")
	admin.submit("Save", "amount", "5")
	admin.see("#budgets", "Each user", "0 of 5 calls a month")
	admin.visit("/settings/access")
	admin.fill("user", "ada@example.com")
	admin.fill("tool", "jira/create_issue")
	admin.click("main form", "Check")
	admin.see("#access-result", "Ask", "has ada@example.com confirm")
	admin.looks("access")

	agent := daemontest.Client{T: t, Base: s.Base, Token: strings.TrimSpace(s.run("tokens", "create", "--agent", "--user", "ada@example.com"))}
	m := agent.Legacy("/mcp")
	for range 3 {
		m.Report("jira__search", fake.Do{})
	}
	member.visit("/")
	var call sync.WaitGroup
	call.Go(func() { m.Call("jira__create_issue", "{}") })
	member.click("#navigation", "Review")
	member.awaitLive("/review")
	member.click("#review", "Approve")
	call.Wait()
	member.visit("/")
	member.see("#overview", "The budget for ada@example.com is at 80%", "4 of 5 calls a month")
	member.looks("warning")

	admin.visit("/usage")
	admin.see("#usage table", "ada@example.com", "4")
	admin.click("#usage table", "ada@example.com")
	admin.see("main", "ada@example.com's calls", "Show everyone")
	admin.see("#usage table", "jira/search", "jira/create_issue")
	_, export := s.Do(http.MethodGet, admin.eval(`document.querySelector("#export a[download]").getAttribute("href")`), "")
	contains(t, export, "key,calls,errors,input_tokens,output_tokens,spend\njira/search,3,0,0,0,0\n")
	admin.fill("since", "2099-01-01")
	admin.see("#usage", "Nothing was used")

	s.run("workspaces", "allow-unconfined") // for older kernels
	agent.API("POST /workspaces", `{"template": "scratch", "name": "draft"}`, nil)
	admin.tour("team", "/usage", "/activity", "/settings/organizations", "/settings/budgets", "/settings/users", "/settings/team")
	admin.visit("/settings/users")
	const adasRow = "#users .row:has(dialog[id^=delete-])"
	admin.agree(adasRow, "Disable")
	member.see("h1", "Sign in")
	admin.see(adasRow, "disabled")
	admin.click(adasRow, "Delete")
	admin.picture("delete-user")
	admin.submit("Delete user")
	admin.gone(adasRow)
	admin.visit("/workspaces")
	admin.see("main", "draft")
}
