package daemon_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
)

// admitted says whom each route lets in beside an admin. The first line that
// matches decides, so a new route is an admin's alone until a line says more.
// "agent" is the agent's token of an admin, and of a member.
var admitted = []struct{ routes, who string }{
	// No token will do.
	{`GET /workspaces/{id}/credentials/mcp/{server}`, ""},

	// A person's own tokens and secrets, and decisions that are theirs.
	{`GET /tokens|POST /sign-in-links`, "member auditor"},
	{`(POST|DELETE) /tokens(/{id})?`, "member"},
	{`(POST|DELETE) /auth/mcp/{server}/(connect|confirm|disconnect|login|login/finish)`, "member"},
	{`(PUT|DELETE) /(git/credentials|providers/{name}/key)`, "member"},
	{`POST /workspaces/{workspace}/push|PATCH /chats/{id}/limits|POST /servers`, "member"},

	// Work.
	{`GET /workspaces/{workspace}/attach|POST /tools/{name}/call`, "member agent"},
	{`(POST|PUT|PATCH|DELETE) /(workspaces|chats)(/.*)?`, "member agent"},

	// What concerns everyone.
	{`GET /(users|approvals|servers/{name}/logs)`, "auditor"},

	// Listings, and what is the caller's own.
	{`GET /(openapi.json|status|events|me|orgs|activity|search|models|integrations/.*|auth/mcp/{server}/status)`, "member auditor agent"},
	{`GET /(servers(/{name}(/tools)?)?|(tools|templates|workspaces|chats)(/.*)?)`, "member auditor agent"},
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	var document struct {
		Paths map[string]map[string]json.RawMessage `json:"paths"`
	}
	d.API("GET /openapi.json", "", &document)
	var routes []string
	for path, methods := range document.Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	const last = "POST /shutdown"
	routes = append(slices.DeleteFunc(routes, func(route string) bool { return route == last }), last)

	callers := []struct {
		kind string
		daemontest.Client
	}{
		{"nobody", daemontest.Client{T: t, Base: d.Base}},
		{"nobody", daemontest.Client{T: t, Base: d.Base, Token: "pb_unknown"}},
		{"agent", d.As("admin", "", store.Scope{Agent: true})},
		{"agent", d.As("alice", store.RoleMember, store.Scope{Agent: true})},
		{"auditor", d.As("audrey", store.RoleAuditor, store.Scope{})},
		{"member", teammate(d, "alice")},
		{"admin", d.Client},
	}
	parameter, used := regexp.MustCompile(`{\w+}`), map[int]bool{}
	for _, route := range routes {
		who := []string{"admin"}
		for i, line := range admitted {
			if regexp.MustCompile("^(" + line.routes + ")$").MatchString(route) {
				if who, used[i] = append(who, strings.Fields(line.who)...), true; line.who == "" {
					who = nil
				}
				break
			}
		}
		method, path, _ := strings.Cut(route, " ")
		for _, c := range callers {
			// What is named does not exist, so that letting someone in changes nothing.
			resp, err := c.Open(t.Context(), method, api.Prefix+parameter.ReplaceAllString(path, "missing"), "")
			if err != nil {
				t.Fatal(route, err)
			}
			resp.Body.Close()
			status := resp.StatusCode
			right := status < 500 && status != http.StatusUnauthorized && status != http.StatusForbidden
			if c.kind == "nobody" {
				right = status == http.StatusUnauthorized
			} else if !slices.Contains(who, c.kind) {
				right = status == http.StatusForbidden
			}
			if !right {
				t.Errorf("%s answers %s with %d, and is meant for %v", route, c.kind, status, who)
			}
		}
	}
	for i, line := range admitted {
		if !used[i] {
			t.Errorf("no route matches %s", line.routes)
		}
	}
}
