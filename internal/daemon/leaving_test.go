//go:build unix

package daemon_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/sso/ssotest"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace"
)

func answerTo(c daemontest.Client, route string) int {
	method, path, _ := strings.Cut(route, " ")
	status, _ := c.Do(method, api.Prefix+path, "")
	return status
}

func TestDisablingEndsAllThatRunsForAUser(t *testing.T) {
	d := startWithPuppet(t, `"mcpServers": {"s": {"share": "user", `+fake.Script{}.Entry()[1:]+`}`)
	bob := teammate(d, "bob")
	m, events := bob.Legacy("/mcp/all"), bob.Events(api.Prefix+"/events")
	var w workspace.Workspace
	m.CallInto("create_workspace", `{"template": "scratch"}`, &w)
	called := filepath.Join(t.TempDir(), "called")
	var c chat.Chat
	m.CallInto("create_chat", chat.Draft{Prompt: fmt.Sprintf(`s__do {"mark": %q, "markAs": "x", "waitFor": "/never"}`, called)}, &c)
	daemontest.Eventually(t, "the chat is in its call", func() bool { return len(lines(called)) > 0 })

	d.API("POST /users/bob/disable", "", nil)
	for range events {
	}
	equal(t, answerTo(bob, "GET /me"), http.StatusUnauthorized)
	stopped, _ := d.DB.Workspace(t.Context(), w.ID)
	equal(t, stopped.State, workspace.Stopped)
	daemontest.Eventually(t, "the chat and the server have stopped", func() bool {
		stored, _ := d.DB.Chat(t.Context(), c.ID)
		return !stored.Status.Busy() && len(d.Gateway.Fleet.RunningFor()) == 0
	})
	status, _ := d.Do(http.MethodPost, api.Prefix+"/tokens", `{"user": "bob"}`)
	equal(t, status, http.StatusConflict)

	d.API("POST /users/bob/enable", "", nil)
	equal(t, answerTo(bob, "GET /me"), http.StatusUnauthorized)
	teammate(d, "bob").API("POST /workspaces/"+w.ID+"/start", "", nil)
	equal(t, answerTo(d.Client, "POST /users/admin/disable"), http.StatusConflict)
}

func TestDisablingHoldsAgainstTheProvider(t *testing.T) {
	t.Parallel()
	d, provider := startWithProvider(t)
	holder := func(who ssotest.Person) daemontest.Client {
		return daemontest.Client{T: t, Base: d.Base, Token: provider.Token(who, d.Base, time.Hour)}
	}
	before := holder(ada("eng"))
	before.API("GET /me", "", nil)
	d.API("POST /users/ada@example.com/disable", "", nil)
	equal(t, answerTo(before, "GET /me"), http.StatusForbidden)
	equal(t, answerTo(holder(ada("ops")), "GET /me"), http.StatusForbidden)

	// Someone whom an admin named with capitals, and who never signed in, is the same person.
	d.API("POST /users", `{"name": "Bob@Example.com"}`, nil)
	d.API("POST /users/Bob@Example.com/disable", "", nil)
	bob := ssotest.Person{Subject: "2", Email: "bob@example.com", Verified: true, Groups: []string{"eng"}}
	equal(t, answerTo(holder(bob), "GET /me"), http.StatusForbidden)
}

func TestDeletingAUserHandsOverOrDeletesTheirWorkspaces(t *testing.T) {
	d := startWithWorkspaces(t, "{}")
	bob, carol := teammate(d, "bob"), teammate(d, "carol")
	for _, owner := range []daemontest.Client{bob, carol} {
		owner.API("POST /workspaces", `{"template": "scratch", "name": "app"}`, nil)
	}
	bob.API("PUT /workspaces/app/file", `{"path": "notes", "content": "kept"}`, nil)
	for query, says := range map[string]string{
		"": "still has workspaces (app)", "keep": "must be", "transfer:bob": "could not use", "transfer:nobody": "there is no user",
	} {
		_, text := d.Do(http.MethodDelete, api.Prefix+"/users/bob?workspaces="+query, "")
		contains(t, text, says)
	}
	bob.API("GET /me", "", nil) // A refusal has changed nothing.

	d.API("DELETE /users/bob?workspaces=transfer:carol", "", nil)
	carol.API("POST /workspaces/app-2/start", "", nil)
	_, text := carol.Do(http.MethodGet, api.Prefix+"/workspaces/app-2/file?path=notes", "")
	contains(t, text, "kept")

	d.API("DELETE /users/carol?workspaces=delete", "", nil)
	left, _ := d.DB.Workspaces(t.Context(), "")
	equal(t, len(left), 0)
}

func TestANewUserOfAnOldNameInheritsNothing(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	d.API("POST /orgs", `{"name": "finance"}`, nil)
	d.API("POST /users", `{"name": "zoë", "organization": "finance"}`, nil)
	for _, name := range []string{"ZOË", `zoe\u0308`, "Admin"} {
		status, text := d.Do(http.MethodPost, api.Prefix+"/users", `{"name": "`+name+`"}`)
		equal(t, status, http.StatusConflict)
		contains(t, text, "more than case")
	}
	_, text := d.Do(http.MethodPost, api.Prefix+"/orgs", `{"name": "Finance"}`)
	contains(t, text, "more than case")
	d.API("PUT /budgets", `{"user": "zoë", "calls": 1, "per": "month"}`, nil)
	teammate(d, "zoë").Modern("/mcp").Report("s__do", fake.Do{})
	d.API("DELETE /users/zoë", "", nil)

	successor := teammate(d, "zoë")
	var calls api.CallList
	var me auth.Person
	successor.API("GET /activity", "", &calls)
	successor.API("GET /me", "", &me)
	equal(t, []int{len(calls.Calls), len(usageOf(successor, "by=server")), len(budgetsOf(successor))}, []int{0, 0, 0})
	equal(t, me.Organizations, []string{"default"})
	equal(t, usageOf(d.Client, "by=user"), map[string]store.Totals{"zoë (deleted)": {Calls: 1}})
}

func TestChangesAreInTheActivityLog(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	var token api.CreatedToken
	d.API("POST /users", `{"name": "bob"}`, nil)
	d.API("POST /tokens", `{"user": "bob"}`, &token)
	for _, request := range [][2]string{
		{"DELETE /tokens/" + token.ID}, {"PATCH /users/bob", `{"role": "auditor"}`}, {"DELETE /orgs/default/members/bob"},
		{"POST /servers", `{"name": "s", "entry": {"command": "missing", "lazy": true}}`},
		{"PATCH /servers/s/entry", `{"env": {"KEY": "a-secret-value"}, "organizations": ["default"]}`}, {"DELETE /servers/s"},
		{"PUT /budgets", `{"user": "bob", "spend": 5, "per": "day"}`}, {"POST /users/bob/disable"}, {"DELETE /users/bob"},
	} {
		d.API(request[0], request[1], nil)
	}
	d.WriteConfig(`{"budgets": [{"user": "*", "calls": 7, "per": "day"}]}`)
	var logged []string
	daemontest.Eventually(t, "the reload is logged", func() bool {
		var list api.CallList
		d.API("GET /activity?after=0", "", &list)
		logged = nil
		for _, c := range list.Calls {
			logged = append(logged, strings.Join(strings.Fields(c.User+" "+c.Method+" "+c.Server+" "+c.Arguments), " "))
		}
		return len(logged) >= 12
	})
	equal(t, logged, []string{
		"admin users/create bob, as member, in default",
		"admin tokens/create " + token.ID + ` for bob, named "", with the scope {}`,
		"admin tokens/revoke " + token.ID,
		"admin users/role bob, as auditor",
		"admin organizations/members bob left default",
		"admin servers/add s",
		"admin servers/edit s env, organizations [default]",
		"admin servers/remove s",
		`admin budgets/set {"user":"bob","spend":5,"per":"day"}`,
		"admin users/disable bob",
		"admin users/delete bob (workspaces: none)",
		`(configuration file) budgets/set [{"user":"*","calls":7,"per":"day"}]`,
	})
	equal(t, usageOf(d.Client, ""), map[string]store.Totals{})
}
