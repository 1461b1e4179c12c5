package daemon_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/upstream/oauth/oauthtest"
)

// guarded starts a daemon whose server "s" demands OAuth.
func guarded(t *testing.T, s oauthtest.Settings, members ...string) (*daemontest.Daemon, *oauthtest.Provider) {
	web := fake.Script{}.Serve(t)
	provider := oauthtest.Guard(t, web, s)
	return daemontest.Start(t, daemontest.Servers("s", web.Entry(members...))), provider
}

// consent starts a sign-in to "s", and returns where the browser is sent back to.
func consent(c daemontest.Client, as string) string {
	c.T.Helper()
	var start api.LoginAddress
	c.API("POST /auth/mcp/s/login", "", &start)
	return oauthtest.Agree(c.T, start.URL, as)
}

func visitCallback(c daemontest.Client, redirect string) (int, string) {
	c.Token = ""
	return c.Do(http.MethodGet, strings.TrimPrefix(redirect, c.Base), "")
}

func oauthSignIn(c daemontest.Client, as string) {
	c.T.Helper()
	if status, text := visitCallback(c, consent(c, as)); status != http.StatusOK {
		c.T.Fatal(status, text)
	}
}

func calledAs(c daemontest.Client) string {
	c.T.Helper()
	return c.Modern("/mcp").Report("s__do", fake.Do{}).Header.Get("X-As")
}

func scopesSent(c daemontest.Client) []string {
	c.T.Helper()
	return slices.Sorted(strings.FieldsSeq(c.Modern("/mcp").Report("s__do", fake.Do{}).Header.Get("X-Scope")))
}

func TestEachUserSignsInForThemselves(t *testing.T) {
	t.Parallel()
	d, _ := guarded(t, oauthtest.Settings{})
	alice, bob := teammate(d, "alice"), teammate(d, "bob")
	equal(t, alice.Await("s", catalog.NeedsAuth).Health.Action, "Run: patchbay servers login s")
	equal(t, integration(alice, "s").SignIn, true)

	redirect := consent(alice, "alice")
	status, _ := visitCallback(alice, redirect+"x")
	equal(t, status, http.StatusNotFound)
	_, page := visitCallback(alice, redirect)
	contains(t, page, "alice is signed in to s")
	status, _ = visitCallback(alice, redirect)
	equal(t, status, http.StatusNotFound)
	equal(t, calledAs(alice), "alice")
	equal(t, integration(alice, "s").Connected, true)
	fails(t, bob.Modern("/mcp"), "s__do", "{}", "patchbay servers login s")

	// Bob's browser cannot reach the daemon, and only he can paste its address.
	pasted := fmt.Sprintf(`{"url": %q}`, consent(bob, "bob"))
	status, _ = alice.Do(http.MethodPost, api.Prefix+"/auth/mcp/s/login/finish", pasted)
	equal(t, status, http.StatusBadRequest)
	bob.API("POST /auth/mcp/s/login/finish", pasted, nil)
	equal(t, calledAs(bob)+" "+calledAs(alice), "bob alice")

	alice.API("DELETE /auth/mcp/s/disconnect", "", nil)
	fails(t, alice.Modern("/mcp"), "s__do", "{}", "servers login")
	equal(t, calledAs(bob), "bob")
}

func TestRefreshIsSingleFlightAndStored(t *testing.T) {
	t.Parallel()
	d, provider := guarded(t, oauthtest.Settings{}, `"share": "session"`)
	oauthSignIn(d.Client, "me")
	var sessions []*daemontest.MCP
	for range 5 {
		sessions = append(sessions, d.Legacy("/mcp"))
		sessions[len(sessions)-1].Report("s__do", fake.Do{})
	}
	provider.Expire(false)
	var wg sync.WaitGroup
	for _, m := range append(sessions, sessions...) {
		wg.Go(func() { m.Report("s__do", fake.Do{}) })
	}
	wg.Wait()
	equal(t, provider.Refreshes(), 1)

	d.Restart()
	provider.Expire(false)
	equal(t, calledAs(d.Client), "me")
	equal(t, provider.Refreshes(), 2)
}

func TestTokenIsRenewedBeforeItExpires(t *testing.T) {
	t.Parallel()
	d, provider := guarded(t, oauthtest.Settings{ExpiresIn: 1})
	oauthSignIn(d.Client, "me")
	daemontest.Eventually(t, "the token is renewed", func() bool { return calledAs(d.Client) == "me" && provider.Refreshes() > 0 })
}

func TestFailedRefresh(t *testing.T) {
	t.Parallel()
	elsewhere := fake.Script{}.Serve(t)
	elsewhere.Gate(func(http.ResponseWriter, *http.Request) bool { t.Error("a token followed a redirect"); return false })
	d, provider := guarded(t, oauthtest.Settings{})
	oauthSignIn(d.Client, "me")
	m := d.Modern("/mcp")
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusTemporaryRedirect} {
		calledAs(d.Client)
		provider.Set(oauthtest.Settings{RefreshStatus: status, Elsewhere: elsewhere.URL})
		provider.Expire(false)
		fails(t, m, "s__do", "{}", "did not run", "cannot renew", fmt.Sprint(status))
		provider.Set(oauthtest.Settings{})
	}
	equal(t, calledAs(d.Client), "me")

	provider.Expire(true)
	fails(t, m, "s__do", "{}", "did not run", "servers login s")
	tried := provider.Refreshes()
	fails(t, m, "s__do", "{}", "servers login s")
	equal(t, provider.Refreshes(), tried)
	oauthSignIn(d.Client, "again")
	equal(t, calledAs(d.Client), "again")
}

func TestSignInOutlivesAMoveToAnotherPort(t *testing.T) {
	t.Parallel()
	d, provider := guarded(t, oauthtest.Settings{})
	oauthSignIn(d.Client, "before")
	d.Base = "http://127.0.0.1:0"
	d.Restart()
	provider.Expire(false)
	equal(t, calledAs(d.Client), "before")
	oauthSignIn(d.Client, "after")
	equal(t, calledAs(d.Client), "after")
}

func TestProviderWithoutRegistration(t *testing.T) {
	t.Parallel()
	d, _ := guarded(t, oauthtest.Settings{NoRegistration: true})
	status, text := d.Do(http.MethodPost, api.Prefix+"/auth/mcp/s/login", "")
	equal(t, status, http.StatusConflict)
	contains(t, text, "clientId", d.Base+"/oauth/callback")

	d, _ = guarded(t, oauthtest.Settings{NoRegistration: true}, `"lazy": true`,
		fmt.Sprintf(`"oauth": {"clientId": %q, "clientSecret": "${UNSET:-%s}", "scopes": "b a"}`, oauthtest.ClientID, oauthtest.ClientSecret))
	oauthSignIn(d.Client, "me")
	equal(t, scopesSent(d.Client), []string{"a", "b"})
}

func TestStepUpKeepsEarlierScopes(t *testing.T) {
	t.Parallel()
	d, provider := guarded(t, oauthtest.Settings{})
	oauthSignIn(d.Client, "me")
	calledAs(d.Client)
	provider.Set(oauthtest.Settings{Scope: "write"})
	fails(t, d.Modern("/mcp"), "s__do", "{}", "did not run", "scope", "servers login s")
	oauthSignIn(d.Client, "me")
	equal(t, scopesSent(d.Client), []string{"read", "write"})
}

func TestRefusedConsentIsReported(t *testing.T) {
	t.Parallel()
	d, _ := guarded(t, oauthtest.Settings{})
	_, page := visitCallback(d.Client, strings.Replace(consent(d.Client, "me"), "code=", "error=access_denied&x=", 1))
	contains(t, page, "access_denied")
	_, text := d.Do(http.MethodPost, api.Prefix+"/auth/mcp/s/login/finish", "{}")
	contains(t, text, "access_denied")
	equal(t, integration(d.Client, "s").Connected, false)
}

func TestCredentialsStayWithTheirOrigin(t *testing.T) {
	t.Parallel()
	other := fake.Script{}.Serve(t)
	d, _ := guarded(t, oauthtest.Settings{})
	oauthSignIn(d.Client, "me")
	calledAs(d.Client)
	moved := fake.Script{}.Serve(t)
	moved.Gate(func(w http.ResponseWriter, r *http.Request) bool {
		http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		return false
	})
	other.Gate(func(_ http.ResponseWriter, r *http.Request) bool {
		equal(t, r.Header.Get("Authorization")+r.Header.Get("X-Key"), "")
		return true
	})
	d.WriteConfig(daemontest.Servers("s", other.Entry(), "web", moved.Entry(`"headers": {"X-Key": "${MCP_WEB_APIKEY}"}`)))
	d.Await("web", catalog.NeedsAuth)
	equal(t, calledAs(d.Client), "")
	connectKey(d.Client, "web", "key-of-admin")
	fails(t, d.Modern("/mcp"), "web__do", "{}", "redirects to "+other.URL)
}
