package web_test

import (
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestMain(m *testing.M) {
	fake.Main()
	m.Run()
}

// A visitor is a browser without JavaScript.
type visitor struct {
	t      *testing.T
	base   string
	client *http.Client
}

func newVisitor(t *testing.T, d *daemontest.Daemon) visitor {
	jar, _ := cookiejar.New(nil) // It has no error to give.
	return visitor{t, d.Base, &http.Client{Jar: jar}}
}

// signIn follows a one-time link that c makes.
func signIn(t *testing.T, d *daemontest.Daemon, c daemontest.Client) visitor {
	var link api.SignInLink
	c.API("POST /sign-in-links", "", &link)
	v := newVisitor(t, d)
	v.expect("GET "+link.Path, nil, http.StatusOK, "Overview")
	return v
}

// expect makes a request from the dashboard's own origin, unless header, which
// is pairs of a name and a value, says otherwise.
func (v visitor) expect(route string, form url.Values, status int, part string, header ...string) string {
	v.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(v.t.Context(), method, v.base+path, strings.NewReader(form.Encode()))
	if err != nil {
		v.t.Fatal(err)
	}
	header = append([]string{"Accept", "text/html", "Sec-Fetch-Site", "same-origin", "Content-Type", "application/x-www-form-urlencoded"}, header...)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	resp, err := v.client.Do(r)
	if err != nil {
		v.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status || !strings.Contains(string(body), part) {
		v.t.Fatalf("%s: %s (%v), want %d with %q:\n%s", route, resp.Status, err, status, part, body)
	}
	if !strings.HasPrefix(path, api.Prefix) && !strings.Contains(resp.Header.Get("Content-Security-Policy"), "default-src 'none'") {
		v.t.Errorf("%s has no content security policy", route)
	}
	return string(body)
}

func TestSigningInAndOut(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	v := newVisitor(t, d)
	v.expect("GET /servers", nil, http.StatusOK, `name="next" value="/servers"`)
	v.expect("GET /servers", nil, http.StatusUnauthorized, "", "Accept", "*/*")
	v.expect("GET /nowhere", nil, http.StatusNotFound, "no page")
	v.expect("GET /login?code=stale", nil, http.StatusUnauthorized, "patchbay open")
	v.expect("POST /login", url.Values{"token": {"wrong"}}, http.StatusUnauthorized, "unknown")
	v.expect("POST /login", url.Values{"token": {d.As("admin", store.RoleAdmin, store.Scope{Agent: true}).Token}}, http.StatusForbidden, "agent")
	v.expect("POST /login", url.Values{"token": {d.Token}}, http.StatusForbidden, "own pages", "Sec-Fetch-Site", "cross-site")
	v.expect("POST /login", url.Values{"token": {d.Token + "\r\n"}, "next": {"/tools"}}, http.StatusOK, "<title>Tools")
	v.expect("GET /api/v1/me", nil, http.StatusOK, "admin")

	ada := url.Values{"name": {"ada"}, "role": {"member"}}
	v.expect("POST /settings/users", ada, http.StatusForbidden, "own pages", "Sec-Fetch-Site", "same-site")
	v.expect("POST /api/v1/shutdown", nil, http.StatusForbidden, "own pages", "Sec-Fetch-Site", "")
	v.expect("POST /settings/users", ada, http.StatusOK, "<b>ada</b>", "Referer", d.Base+"/settings/users")

	d.Restart()
	v.expect("GET /", nil, http.StatusOK, "Welcome")
	v.expect("POST /logout", nil, http.StatusOK, "Sign in")
	v.expect("GET /api/v1/me", nil, http.StatusUnauthorized, "")
}

func TestEachRoleSeesWhatIsItsOwn(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("easel", fake.Script{}.Entry()))
	d.API("POST /tools/easel__do/call", `{"arguments": {"stderr": "private", "text": "private"}}`, nil)
	admin := signIn(t, d, d.Client)
	ada := d.As("ada", store.RoleMember, store.Scope{})
	member := signIn(t, d, ada)
	auditor := signIn(t, d, d.As("aud", store.RoleAuditor, store.Scope{}))
	ada.Legacy("/mcp").Tools("easel")
	member.expect("GET /", nil, http.StatusOK, "test has connected")
	member.expect("POST /tools/easel__do", url.Values{"mode": {"json"}, "json": {"{\r\n\"text\": \"hers\"}"}}, http.StatusOK, "hers")

	admin.expect("GET /activity", nil, http.StatusOK, "hers")
	auditor.expect("GET /activity", nil, http.StatusOK, "private")
	admin.expect("GET /", nil, http.StatusOK, "<title>")
	member.expect("GET /", nil, http.StatusOK, `class="figure">1 <`)
	for _, path := range strings.Fields(`/ /servers /servers/easel /tools /tools/easel__do /integrations /activity /activity?user=admin
		/activity.csv /activity.jsonl /workspaces /chats /settings /settings/tokens /settings/models`) {
		auditor.expect("GET "+path, nil, http.StatusOK, "")
		if body := member.expect("GET "+path, nil, http.StatusOK, ""); strings.Contains(body, "private") || strings.Contains(body, "admin.token") {
			t.Errorf("%s shows a member what is the admin's", path)
		}
	}
	for _, route := range []string{"GET /review", "GET /settings/users", "GET /import", "POST /import", "POST /review/template/x/approve/0",
		"POST /servers/easel/disable", "POST /review/easel/approve/0",
		"POST /approvals/x/approve", "POST /settings/users", "POST /settings/providers", "POST /integrations/easel/disconnect?shared=on"} {
		member.expect(route, nil, http.StatusForbidden, "admin")
	}
	auditor.expect("POST /tools/easel__do", nil, http.StatusForbidden, "auditor")
	signIn(t, d, d.As("bob", store.RoleAdmin, store.Scope{})).expect("GET /import", nil, http.StatusOK, "Import from your own machine")
	admin.expect("POST /servers/easel/quarantine", nil, http.StatusOK, "")
	if body := auditor.expect("GET /review", nil, http.StatusOK, "Waits for an admin"); strings.Contains(body, "/review/easel") {
		t.Error("an auditor is offered an admin's buttons")
	}
}

func TestExportHasEveryCallAsText(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	calls := make([]store.Call, 1001)
	for i := range calls {
		calls[i] = store.Call{At: time.Now(), Server: "s", Tool: "=1+1", Arguments: "\t@x", Result: fmt.Sprintf("é,\"%d\"\n", i)}
	}
	calls[0].Server = "other"
	if err := d.DB.AppendCalls(t.Context(), calls); err != nil {
		t.Fatal(err)
	}
	v := signIn(t, d, d.Client)
	rows, err := csv.NewReader(strings.NewReader(v.expect("GET /activity.csv?server=s", nil, http.StatusOK, "\ufeffid,"))).ReadAll()
	if err != nil || len(rows) != 1001 {
		t.Fatalf("%d rows (%v), want a header and 1000 calls", len(rows), err)
	}
	if last := rows[1000]; last[6] != "'=1+1" || last[9] != "'\t@x" || last[10] != "é,\"1\"\n" {
		t.Errorf("the last row is %q", last)
	}
	if n := strings.Count(v.expect("GET /activity.jsonl", nil, http.StatusOK, `"tool":"=1+1"`), "\n"); n != len(calls) {
		t.Errorf("%d lines, want %d", n, len(calls))
	}
}

func TestChartsCoverTheirPeriod(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	var calls []store.Call
	for _, age := range []time.Duration{300 * time.Hour, 100 * time.Hour, 10 * time.Hour, 9 * time.Hour, time.Minute} {
		calls = append(calls, store.Call{At: time.Now().Add(-age), Method: "tools/call", DurationUS: 20_000, Outcome: store.OutcomeOK})
	}
	calls[1].Outcome, calls[1].DurationUS = store.OutcomeError, 60_000
	if err := d.DB.AppendCalls(t.Context(), calls); err != nil {
		t.Fatal(err)
	}
	v := signIn(t, d, d.Client)
	v.expect("GET /?period=1h", nil, http.StatusOK, `class="figure">1 <`)
	v.expect("GET /", nil, http.StatusOK, `class="figure">3 <`)
	v.expect("GET /?period=7d", nil, http.StatusOK, "25% of calls")
	v.expect("GET /?period=7d", nil, http.StatusOK, `class="figure">20 ms <small>median, 60 ms p95<`)
}

func TestAddingServers(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	// A member's servers are quarantined, so none of these is run or contacted.
	member, admin := signIn(t, d, d.As("ada", store.RoleMember, store.Scope{})), signIn(t, d, d.Client)
	for _, c := range []struct {
		form   string
		status int
		want   string
	}{
		{`kind=command&name=one&command=run "two words" C:\dir ''&env=A=b=c`, http.StatusOK, "Added one"},
		{`kind=url&name=two&url=http://127.0.0.1:9/mcp&headers=X-Team: blue`, http.StatusOK, "Added two"},
		{`kind=json&json={"three": {"command": "run"}}`, http.StatusOK, "Added three"},
		{`kind=command&name=one&command=run`, http.StatusConflict, "one"},
		{`kind=command&name=x&command=run "open`, http.StatusBadRequest, "not closed"},
		{`kind=command&name=x&command=run&env=secret`, http.StatusBadRequest, "must be NAME=VALUE"},
		{`kind=json&json={}`, http.StatusBadRequest, "no servers"},
		{`kind=preset&preset=nothing`, http.StatusBadRequest, "nothing"},
	} {
		form, err := url.ParseQuery(c.form)
		if err != nil {
			t.Fatal(err)
		}
		member.expect("POST /servers", form, c.status, c.want, "Accept", "application/json")
	}
	member.expect("POST /integrations/github/connect?add=on", url.Values{".token": {"k3y"}, ".apiKey": {"k3y"}},
		http.StatusOK, "github", "Accept", "application/json")
	member.expect("GET /integrations", nil, http.StatusOK, "Disconnect")
	admin.expect("GET /api/v1/servers/one/diff", nil, http.StatusOK, `"args":["two words","C:\\dir",""]`)
	admin.expect("GET /review", nil, http.StatusOK, `class="pill">4<`)
}
