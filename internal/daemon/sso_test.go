package daemon_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/sso"
	"github.com/patchbay/patchbay/internal/access/sso/ssotest"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
)

func startWithProvider(t *testing.T, organizations ...string) (*daemontest.Daemon, *ssotest.Provider) {
	return startWithSettings(t, sso.Settings{ClientID: "patchbay", Audiences: []string{"api://patchbay"},
		AdminGroups: []string{"ops"}, AuditorGroups: []string{"audit"}, MemberGroups: []string{"eng"}, Organizations: organizations})
}

func startWithSettings(t *testing.T, settings sso.Settings) (*daemontest.Daemon, *ssotest.Provider) {
	provider := ssotest.New(t)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return daemontest.Start(t, "{}", func(o *daemon.Options) {
		l.Close()
		o.Listen, o.PublicURL = l.Addr().String(), "http://"+l.Addr().String()
		o.OIDC = settings
		o.OIDC.Issuer = provider.URL
	}), provider
}

func ada(groups ...string) ssotest.Person {
	return ssotest.Person{Subject: "1", Email: "Ada@example.com", Verified: true, Groups: groups}
}

func TestWithoutAClientIDAnMCPClientSignsInAtTheProvider(t *testing.T) {
	t.Parallel()
	d, provider := startWithSettings(t, sso.Settings{})
	provider.AtKeyboard.Store(new(ada("ops")))
	handler, err := sdk.NewAuthorizationCodeHandler(&sdk.AuthorizationCodeHandlerConfig{
		RedirectURL: "http://127.0.0.1/done", PreregisteredClient: &oauthex.ClientCredentials{ClientID: "editor"},
		AuthorizationCodeFetcher: func(ctx context.Context, args *sdk.AuthorizationArgs) (*sdk.AuthorizationResult, error) {
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, args.URL, nil)
			resp, err := http.DefaultTransport.RoundTrip(req)
			if err != nil {
				return nil, err
			}
			defer resp.Body.Close()
			back, err := resp.Location()
			return &sdk.AuthorizationResult{Code: back.Query().Get("code"), State: back.Query().Get("state")}, err
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "editor"}, nil).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: d.Base + "/mcp/all", OAuthHandler: handler}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "get_authenticated_user"})
	if err != nil {
		t.Fatal(err)
	}
	contains(t, result.Content[0].(*mcp.TextContent).Text, "ada@example.com")
}

func TestAProvidersTokensAreChecked(t *testing.T) {
	t.Parallel()
	d, provider := startWithProvider(t)
	d.API("POST /users", `{"name": "bob@example.com"}`, nil)
	ours, eng := d.Base+"/mcp", []string{"eng"}
	for _, c := range []struct {
		token, route string
		status       int
		says         string
	}{
		{token: provider.Token(ada("ops"), ours, time.Hour), route: "/me", status: 200, says: `"role":"admin"`},
		{token: provider.Token(ada("ops"), ours, time.Hour), route: "/users", status: 403, says: "an agent's token"},
		{token: provider.Token(ada("ops"), "api://patchbay", time.Hour), route: "/me", status: 200, says: "ada@"},
		{token: provider.Token(ada("eng"), ours, time.Hour), route: "/me", status: 200, says: `"role":"member"`},
		{token: provider.Token(ada("ops"), ours, time.Hour), route: "/me", status: 200, says: `"role":"member"`},
		{token: provider.Token(ada("sales"), ours, time.Hour), route: "/me", status: 403, says: "none of the groups"},
		{token: provider.Token(ada("eng"), "patchbay", time.Hour), route: "/me", status: 401, says: "and not for"},
		{token: provider.Token(ada("eng"), d.Base+"0/mcp", time.Hour), route: "/me", status: 401, says: "and not for"},
		{token: provider.Token(ada("eng"), ours, -time.Hour), route: "/me", status: 401, says: "expired"},
		{token: ssotest.New(t).Token(ada("eng"), ours, time.Hour), route: "/me", status: 401, says: "could not be verified"},
		{
			token:  provider.Token(ssotest.Person{Subject: "2", Username: "admin", Groups: eng}, ours, time.Hour),
			route:  "/me",
			status: 403,
			says:   "another user",
		},
		{
			token:  provider.Token(ssotest.Person{Subject: "3", Email: "ada@example.com", Verified: true, Groups: eng}, ours, time.Hour),
			route:  "/me",
			status: 403,
			says:   "another user",
		},
		{
			token:  provider.Token(ssotest.Person{Subject: "x|4", Email: "bob@example.com", Groups: eng}, ours, time.Hour),
			route:  "/me",
			status: 200,
			says:   `"x-4"`,
		},
		{
			token:  provider.Token(ssotest.Person{Subject: "5", Email: "bob@example.com", Verified: true, Groups: eng}, ours, time.Hour),
			route:  "/me",
			status: 200,
			says:   "bob@",
		},
	} {
		status, text := daemontest.Client{T: t, Base: d.Base, Token: c.token}.Do(http.MethodGet, api.Prefix+c.route, "")
		equal(t, status, c.status)
		contains(t, text, c.says)
	}

	// A stream outlasts a change to someone else, and ends with its own user.
	holder := daemontest.Client{T: t, Base: d.Base, Token: provider.Token(ada("eng"), ours, time.Hour)}
	m := holder.Legacy("/mcp")
	events := holder.Events(api.Prefix + "/events")
	d.API("DELETE /users/bob@example.com", "", nil)
	m.CallInto("get_authenticated_user", "{}", new(auth.Person))
	d.API("DELETE /users/ada@example.com", "", nil)
	for range events {
	}
}

func TestABrowserSignsInWithItsGroupsRole(t *testing.T) {
	t.Parallel()
	d, provider := startWithProvider(t)
	visit := func(who ssotest.Person, jar http.CookieJar) (int, string) {
		provider.AtKeyboard.Store(&who)
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, d.Base+sso.LoginPath+"?next="+api.Prefix+"/me", nil)
		resp, err := (&http.Client{Jar: jar}).Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return resp.StatusCode, string(text)
	}
	jar, _ := cookiejar.New(nil)
	for group, role := range map[string]store.Role{"eng": store.RoleMember, "ops": store.RoleAdmin, "audit": store.RoleAuditor} {
		_, me := visit(ada("other", group), jar)
		contains(t, me, "ada@example.com", `"role":"`+string(role))
	}
	status, _ := visit(ada(), jar)
	equal(t, status, http.StatusForbidden)
	_, text := visit(ada("eng"), nil)
	contains(t, text, "another browser")

	provider.Thin.Store(true)
	_, me := visit(ssotest.Person{Subject: "2", Email: "bo@example.com", Verified: true, Groups: []string{"ops"}}, jar)
	contains(t, me, "bo@example.com", `"role":"admin"`)
}
