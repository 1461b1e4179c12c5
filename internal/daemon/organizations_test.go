package daemon_test

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/access/sso"
	"github.com/patchbay/patchbay/internal/access/sso/ssotest"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// limitedTo returns an entry with "organizations" added.
func limitedTo(entry string, organizations string) string {
	return `{"organizations": ` + organizations + `, ` + entry[1:]
}

// startWithPayroll runs "payroll" for the organization "finance", of which fay is a member, and "wiki" for everyone.
func startWithPayroll(t *testing.T) (d *daemontest.Daemon, fay daemontest.Client) {
	payroll := fake.Script{Instructions: "Salaries are monthly.", Prompts: []string{"payslip"}, Resources: []string{"file:///salaries"}}
	d = daemontest.Start(t, daemontest.Servers("payroll", limitedTo(payroll.Entry(), `["finance"]`), "wiki", fake.Script{}.Entry()))
	d.API("POST /orgs", `{"name": "finance"}`, nil)
	fay = teammate(d, "fay")
	d.API("PUT /orgs/finance/members/fay", "", nil)
	return d, fay
}

func TestARestrictedServerDoesNotExistForOthers(t *testing.T) {
	t.Parallel()
	d, fay := startWithPayroll(t)
	member := fay.Modern("/mcp")
	member.Report("payroll__do", fake.Do{})
	contains(t, string(member.Hello.Raw()), "Salaries")

	for name, outsider := range map[string]daemontest.Client{
		"a member": teammate(d, "bob"), "an admin's agent": d.As("admin", "", store.Scope{Agent: true}),
	} {
		m := outsider.Modern("/mcp")
		seen := []string{string(m.Hello.Raw()), string(outsider.Modern("/mcp/search").Hello.Raw())}
		for _, method := range []string{wire.ListTools, wire.ListPrompts, wire.ListResources} {
			seen = append(seen, string(m.Result(method, "{}").Raw()))
		}
		for tool, arguments := range map[string]string{
			"search_tools": `{"query": "do"}`, "list_servers": "{}", "describe_tool": `{"name": "payrol__do"}`, "payrol__do": "{}",
		} {
			text, _ := m.Call(tool, arguments)
			seen = append(seen, text)
		}
		for _, path := range []string{"/servers", "/tools", "/search?q=do", "/integrations/status", "/servers/payrol", "/auth/mcp/payrol/status"} {
			_, text := outsider.Do(http.MethodGet, api.Prefix+path, "")
			seen = append(seen, text)
		}
		for event := range outsider.Events(api.Prefix + "/events") {
			if seen = append(seen, string(event.Data)); event.Name == "activity.changed" {
				break
			}
		}
		for _, text := range seen {
			if strings.Contains(text, "payroll") || strings.Contains(strings.ToLower(text), "salaries") {
				t.Errorf("%s is told %.300s", name, text)
			}
		}
		fails(t, m, "payroll__do", "{}", "unknown tool")
		equal(t, m.Request(wire.ReadResource, `{"uri": "patchbay://payroll/file:///salaries"}`).Error.Message, "resource not found")
		for _, path := range []string{"/mcp/servers/payroll", api.Prefix + "/servers/payroll/entry", api.Prefix + "/auth/mcp/payroll/status"} {
			status, _ := outsider.Do(http.MethodGet, path, "")
			equal(t, status, http.StatusNotFound)
		}
	}
}

func TestAnAdminManagesARestrictedServerWithoutUsingIt(t *testing.T) {
	t.Parallel()
	d, _ := startWithPayroll(t)
	equal(t, d.Server("payroll").ToolCount, 1)
	d.API("POST /servers/payroll/restart", "", nil)
	d.API("GET /servers/payroll/entry", "", nil)
	equal(t, d.Modern("/mcp").Tools("payroll"), []string{})
	fails(t, d.Modern("/mcp"), "payroll__do", "{}", "only for the members of [finance]")
}

func TestAnOpenSessionFollowsMembership(t *testing.T) {
	t.Parallel()
	d, fay := startWithPayroll(t)
	m := fay.Legacy("/mcp")
	equal(t, m.Tools("payroll"), []string{"payroll__do"})

	d.API("DELETE /orgs/finance/members/fay", "", nil)
	m.AwaitHeard("notifications/tools/list_changed", 1)
	fails(t, m, "payroll__do", "{}", "unknown tool")
	m.Report("wiki__do", fake.Do{})

	d.API("PUT /orgs/finance/members/fay", "", nil)
	m.Report("payroll__do", fake.Do{})
}

func TestLosingMembershipStopsOnesOwnInstance(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", `{"share": "session", `+limitedTo(fake.Script{}.Entry(), `["default"]`)[1:]))
	teammate(d, "fay").Legacy("/mcp").Report("s__do", fake.Do{})
	equal(t, len(d.Gateway.Fleet.RunningFor()), 1)
	d.API("DELETE /orgs/default/members/fay", "", nil)
	daemontest.Eventually(t, "the instance is stopped", func() bool { return len(d.Gateway.Fleet.RunningFor()) == 0 })
}

const groupRules = `"rules": [
	{"tool": "s/do", "when": "'interns' in user.organizations", "action": "deny"},
	{"tool": "s/do", "when": "args.?text.orValue('') == 'risky'", "action": "ask"},
	{"tool": "s/do", "when": "user.agent", "action": "ask", "approver": "self"},
	{"tool": "other/*", "when": "'x' in user.organisations || user['team'] == 'x'", "action": "deny"}]`

func startWithGroupRules(t *testing.T) *daemontest.Daemon {
	entry := fake.Script{}.Entry()
	d := daemontest.Start(t, `{`+groupRules+`, `+daemontest.Servers("s", entry, "payroll", limitedTo(entry, `["finance"]`))[1:])
	d.API("POST /orgs", `{"name": "interns"}`, nil)
	d.API("POST /users", `{"name": "ian", "organization": "interns"}`, nil)
	return d
}

func TestRulesKnowOrganizationsAndWarnOfOtherFields(t *testing.T) {
	t.Parallel()
	d := startWithGroupRules(t)
	equal(t, teammate(d, "bob").Modern("/mcp").Tools("s__"), []string{"s__do"})
	equal(t, teammate(d, "ian").Modern("/mcp").Tools("s__"), []string{})
	fails(t, teammate(d, "ian").Modern("/mcp"), "s__do", "{}", "denied by rule 1")

	var status operation.DaemonStatus
	d.API("GET /status", "", &status)
	equal(t, len(status.Warnings), 3)
	contains(t, strings.Join(status.Warnings, "\n"), "rule 4", "user.organisations", `"organizations"`, "user.team", `"finance", which does not exist`)
}

func TestAPersonConfirmsTheirOwnAgentsCall(t *testing.T) {
	t.Parallel()
	d := startWithGroupRules(t)
	bob, eve, agent := teammate(d, "bob"), teammate(d, "eve"), d.As("bob", "", store.Scope{Agent: true})
	waiting := func(c daemontest.Client) []api.Approval {
		var list api.ApprovalList
		c.API("GET /approvals", "", &list)
		return list.Approvals
	}
	park := func(arguments string) (route string, failed <-chan bool) {
		outcome := make(chan bool, 1)
		go func() {
			_, failed := agent.Modern("/mcp").Call("s__do", arguments)
			outcome <- failed
		}()
		daemontest.Eventually(t, "the call is parked", func() bool { return len(waiting(d.Client)) == 1 })
		return "/approvals/" + waiting(d.Client)[0].ID, outcome
	}

	route, failed := park("{}")
	equal(t, waiting(bob)[0].Approver, "self")
	equal(t, len(waiting(eve)), 0)
	for _, other := range []daemontest.Client{agent, eve} {
		status, _ := other.Do(http.MethodPost, api.Prefix+route+"/approve", "")
		equal(t, status, http.StatusForbidden)
	}
	bob.API("POST "+route+"/approve", "", nil)
	equal(t, <-failed, false)

	route, failed = park(`{"text": "risky"}`)
	equal(t, len(waiting(bob)), 0)
	status, _ := bob.Do(http.MethodPost, api.Prefix+route+"/approve", "")
	equal(t, status, http.StatusForbidden)
	d.API("POST "+route+"/deny", "", nil)
	equal(t, <-failed, true)
}

func TestAccessCheckSaysWhy(t *testing.T) {
	t.Parallel()
	d := startWithGroupRules(t)
	bob := teammate(d, "bob")
	d.As("audrey", store.RoleAuditor, store.Scope{})
	for _, c := range []struct {
		asker       daemontest.Client
		query, says string
	}{
		{asker: d.Client, query: "user=bob&tool=s/do", says: `"allow","reason":"no rule matches the call","argument_rules":[2]`},
		{asker: d.Client, query: "user=bob&tool=s__do&agent=true", says: `"ask","reason":"rule 3 has bob confirm each call"`},
		{asker: d.Client, query: "user=bob&tool=s/do&arguments=" + url.QueryEscape(`{"text":"risky"}`), says: `"ask","reason":"rule 2 has an admin`},
		{asker: d.Client, query: "user=ian&tool=s/do", says: `"deny","reason":"rule 1 denies`},
		{asker: d.Client, query: "user=audrey&tool=s/do", says: `"deny","reason":"an auditor`},
		{asker: d.Client, query: "user=bob&tool=payroll/do", says: `"deny","reason":"bob is in none of the organizations`},
		{asker: d.Client, query: "user=bob&tool=patchbay/list_servers", says: `"allow"`},
		{asker: d.Client, query: "user=bob&tool=s/missing", says: "has no tool"},
		{asker: d.Client, query: "user=bob&tool=s/do&arguments=%7B", says: "must be JSON"},
		{asker: d.Client, query: "user=nobody&tool=s/do", says: "there is no user"},
		{asker: bob, query: "tool=s/do", says: `"allow"`},
		{asker: bob, query: "tool=payroll/do", says: "there is no server"},
		{asker: bob, query: "user=ian&tool=s/do", says: "only an admin"},
	} {
		_, text := c.asker.Do(http.MethodGet, api.Prefix+"/access/check?"+c.query, "")
		contains(t, text, c.says)
	}
}

func TestEachSignInSetsTheMappedOrganizations(t *testing.T) {
	t.Parallel()
	d, provider := startWithProvider(t, "cn=money,ou=groups=finance", "audit=finance", "eng=backend")
	d.API("POST /orgs", `{"name": "by-hand"}`, nil)
	signIn := func(who ssotest.Person) {
		provider.AtKeyboard.Store(&who)
		jar, _ := cookiejar.New(nil)
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, d.Base+sso.LoginPath+"?next=/healthz", nil)
		resp, err := (&http.Client{Jar: jar}).Do(req)
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
	}
	organizations := func() string {
		u, _ := d.DB.User(t.Context(), "ada@example.com")
		return string(u.Memberships)
	}
	signIn(ada("eng", "cn=money,ou=groups"))
	d.API("PUT /orgs/by-hand/members/ada@example.com", "", nil)
	equal(t, organizations(), "backend by-hand default finance")
	signIn(ada("eng"))
	equal(t, organizations(), "backend by-hand default")

	// An access token from before that sign-in gives nothing back, and a new one counts.
	stale, fresh := ada("eng", "audit"), ada("eng", "cn=money,ou=groups")
	stale.IssuedAt = time.Now().Add(-time.Hour).Unix()
	daemontest.Client{T: t, Base: d.Base, Token: provider.Token(stale, d.Base, time.Hour)}.API("GET /me", "", nil)
	equal(t, organizations(), "backend by-hand default")
	daemontest.Client{T: t, Base: d.Base, Token: provider.Token(fresh, d.Base, time.Hour)}.API("GET /me", "", nil)
	equal(t, organizations(), "backend by-hand default finance")

	signIn(ada()) // She is turned away.
	equal(t, organizations(), "by-hand default")
}
