package daemon_test

import (
	"net/http"
	"testing"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestUsersAndOrganizations(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	d.API("POST /orgs", `{"name": "research"}`, nil)
	d.API("POST /users", `{"name": "ada", "organization": "research"}`, nil)
	d.API("PUT /orgs/default/members/ada", "", nil)
	d.API("PUT /orgs/default/members/ada", "", nil)
	var me auth.Person
	d.As("ada", "", store.Scope{Agent: true}).Modern("/mcp").CallInto("get_authenticated_user", "{}", &me)
	equal(t, append(me.Organizations, me.Name, string(me.Role)), []string{"research", "default", "ada", "member"})
	var list api.OrganizationList
	d.Modern("/mcp").CallInto("list_organizations", "{}", &list)
	equal(t, len(list.Organizations), 1)

	for _, c := range []struct {
		method, path, body string
		status             int
	}{
		{method: http.MethodPost, path: "/users", body: `{"name": "ada"}`, status: http.StatusConflict},
		{method: http.MethodPost, path: "/users", body: `{"name": "a b"}`, status: http.StatusBadRequest},
		{method: http.MethodPost, path: "/users", body: `{"name": ""}`, status: http.StatusBadRequest},
		{method: http.MethodPost, path: "/users", body: `{"name": "` + me.ID + `"}`, status: http.StatusBadRequest},
		{method: http.MethodPost, path: "/users", body: `{"name": "bo", "role": "root"}`, status: http.StatusBadRequest},
		{method: http.MethodPost, path: "/users", body: `{"name": "bo", "organization": "nope"}`, status: http.StatusNotFound},
		{method: http.MethodPatch, path: "/users/admin", body: `{"role": "member"}`, status: http.StatusConflict},
		{method: http.MethodDelete, path: "/users/admin", body: "", status: http.StatusConflict},
		{method: http.MethodDelete, path: "/orgs/research", body: "", status: http.StatusConflict},
		{method: http.MethodDelete, path: "/orgs/research/members/ada", body: "", status: http.StatusNoContent},
		{method: http.MethodDelete, path: "/orgs/research", body: "", status: http.StatusNoContent},
	} {
		if status, text := d.Do(c.method, api.Prefix+c.path, c.body); status != c.status {
			t.Errorf("%v: %d %s", c, status, text)
		}
	}
}

func TestLosingRightsEndsOpenStreams(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	for name, lose := range map[string]func(tokenID string){
		"revoked": func(id string) { d.API("DELETE /tokens/"+id, "", nil) },
		"demoted": func(string) { d.API("PATCH /users/demoted", `{"role": "auditor"}`, nil) },
		"deleted": func(string) { d.API("DELETE /users/deleted", "", nil) },
		"expired": func(string) {},
	} {
		c := teammate(d, name)
		var token api.CreatedToken
		c.API("POST /tokens", map[bool]string{true: `{"expires_in": "3s"}`, false: "{}"}[name == "expired"], &token)
		c.Token = token.Secret
		events := c.Events(api.Prefix + "/events")
		lose(token.ID)
		daemontest.Eventually(t, "the stream of the "+name+" token ends", func() bool {
			select {
			case _, open := <-events:
				return !open
			default:
				return false
			}
		})
	}
}

func TestAuditorsReadAllAndMembersTheirOwn(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	alice, auditor := teammate(d, "alice"), d.As("audrey", store.RoleAuditor, store.Scope{})
	alice.Modern("/mcp").Report("s__do", fake.Do{})
	d.Modern("/mcp").Report("s__do", fake.Do{})
	equal(t, auditor.Modern("/mcp").Tools("s__"), []string{"s__do"})
	fails(t, auditor.Modern("/mcp"), "s__do", "{}", "auditor")
	users := func(c daemontest.Client, query string) (names []string) {
		var list api.CallList
		c.API("GET /activity"+query, "", &list)
		for _, call := range list.Calls {
			names = append(names, call.User)
		}
		return names
	}
	equal(t, users(auditor, ""), []string{"audrey", "admin", "alice"})
	equal(t, users(alice, ""), []string{"alice"})
	equal(t, users(alice, "?user=admin"), nil)
	equal(t, users(d.As("admin", "", store.Scope{Agent: true}), ""), []string{"admin"})
}
