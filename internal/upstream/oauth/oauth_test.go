package oauth_test

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/store/vault/vaulttest"
	"github.com/patchbay/patchbay/internal/upstream"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/upstream/oauth"
	"github.com/patchbay/patchbay/internal/upstream/oauth/oauthtest"
)

var key = vault.Key{Subject: "srv_test", UserID: "usr_test", Kind: oauth.Kind}

// A fixture is a service, and an MCP server that demands a provider's tokens.
type fixture struct {
	*testing.T
	service  *oauth.Service
	vault    *vault.Vault
	provider *oauthtest.Provider
	url      string
}

func newFixture(t *testing.T, settings oauthtest.Settings) *fixture {
	server := fake.Script{Modern: true}.Serve(t)
	f := &fixture{T: t, vault: vaulttest.Open(t, storetest.Open(t)), provider: oauthtest.Guard(t, server, settings), url: server.URL}
	f.service = oauth.New(f.vault, "http://127.0.0.1:1", http.DefaultTransport)
	t.Cleanup(f.service.Close)
	f.expectStatus(f.transport(), http.StatusUnauthorized) // This is where the service learns the challenge.
	return f
}

func (f *fixture) grant() vault.Record {
	record, err := f.vault.Get(f.Context(), key)
	if err != nil {
		f.Fatal(err)
	}
	return record
}

func (f *fixture) transport() http.RoundTripper {
	return f.service.Transport(http.DefaultTransport, key, f.grant())
}

func (f *fixture) send(transport http.RoundTripper) (status int, err error) {
	resp, err := (&http.Client{Transport: transport}).Post(f.url, "application/json", strings.NewReader(`{"id":1,"method":"ping"}`))
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func (f *fixture) expectStatus(transport http.RoundTripper, want int) {
	f.Helper()
	if status, err := f.send(transport); status != want {
		f.Errorf("got %d and %v, want %d", status, err, want)
	}
}

// begin starts a sign-in, and returns the query with which the browser comes back.
func (f *fixture) begin(settings config.OAuth) (url.Values, error) {
	address, err := f.service.Begin(f.Context(), oauth.Login{
		Key:    key,
		Entry:  config.Server{URL: f.url + "?key=marker-in-url", OAuth: settings},
		Stored: func(context.Context) error { return nil },
	})
	if err != nil {
		return nil, err
	}
	if strings.Contains(address, "marker-in-url") {
		f.Errorf("the provider is sent the key in the server's URL: %s", address)
	}
	redirect, err := url.Parse(oauthtest.Agree(f, address, "ada"))
	if err != nil {
		return nil, err
	}
	return redirect.Query(), nil
}

func (f *fixture) signIn(settings config.OAuth) error {
	query, err := f.begin(settings)
	if err == nil {
		_, err = f.service.Callback(f.Context(), query)
	}
	return err
}

func (f *fixture) mustSignIn(settings config.OAuth) {
	f.Helper()
	if err := f.signIn(settings); err != nil {
		f.Fatal(err)
	}
}

func TestAProviderThatDepartsFromTheSpecificationNeedsTheSettingThatTheErrorNames(t *testing.T) {
	for name, c := range map[string]struct {
		provider oauthtest.Settings
		cure     func(settings *config.OAuth, providerURL string)
		named    string
	}{
		"PKCE is not advertised": {
			provider: oauthtest.Settings{HidePKCE: true},
			cure:     func(o *config.OAuth, _ string) { o.AssumePKCE = true },
			named:    `"oauth": {"assumePkce": true}`,
		},
		"the resource is an application id": {
			provider: oauthtest.Settings{Resource: "api://1234"},
			cure:     func(o *config.OAuth, _ string) { o.Resource = "api://1234" },
			named:    `"oauth": {"resource": "api://1234"}`,
		},
		"the resource parameter is refused": {
			provider: oauthtest.Settings{RefuseResource: true},
			cure:     func(o *config.OAuth, _ string) { o.OmitResource = true },
			named:    `"oauth": {"omitResource": true}`,
		},
		"the issuer is a placeholder": {
			provider: oauthtest.Settings{MultiTenant: true},
			cure:     func(o *config.OAuth, providerURL string) { o.AuthorizationServer = providerURL },
			named:    `"oauth": {"authorizationServer"`,
		},
	} {
		for client, settings := range map[string]config.OAuth{
			"dynamic":    {},
			"registered": {ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret},
		} {
			t.Run(name+"/"+client, func(t *testing.T) {
				f := newFixture(t, c.provider)
				if err := f.signIn(settings); err == nil || !strings.Contains(err.Error(), c.named) || f.grant().Exists() {
					t.Fatalf("without the setting: got %v, want an error with %s", err, c.named)
				}
				c.cure(&settings, f.provider.URL)
				f.mustSignIn(settings)
				f.expectStatus(f.transport(), http.StatusOK)

				f.provider.Expire(false)
				f.expectStatus(f.transport(), http.StatusOK)
				if f.provider.Refreshes() != 1 {
					t.Errorf("there were %d refreshes", f.provider.Refreshes())
				}
			})
		}
	}
}

func TestTheResourceSettingAdmitsOnlyThatResource(t *testing.T) {
	f := newFixture(t, oauthtest.Settings{Resource: "https://bank.example/mcp"})
	if err := f.signIn(config.OAuth{Resource: "api://1234"}); err == nil || !strings.Contains(err.Error(), "https://bank.example/mcp") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyTheLatestSignInCanBeFinishedAndOnlyOnce(t *testing.T) {
	f := newFixture(t, oauthtest.Settings{})
	first, firstErr := f.begin(config.OAuth{})
	second, secondErr := f.begin(config.OAuth{})
	if err := errors.Join(firstErr, secondErr); err != nil {
		t.Fatal(err)
	}
	for i, c := range []struct {
		query url.Values
		works bool
	}{{first, false}, {second, true}, {second, false}} {
		if _, err := f.service.Callback(t.Context(), c.query); (err == nil) != c.works {
			t.Errorf("callback %d: got %v", i, err)
		}
	}
}

func TestConnectionsShareOneRefresh(t *testing.T) {
	f := newFixture(t, oauthtest.Settings{})
	f.mustSignIn(config.OAuth{})
	transports := []http.RoundTripper{f.transport(), f.transport(), f.transport()}
	f.provider.Expire(false)
	var wg sync.WaitGroup
	for _, transport := range transports {
		wg.Go(func() { f.expectStatus(transport, http.StatusOK) })
	}
	wg.Wait()
	if f.provider.Refreshes() != 1 {
		t.Errorf("there were %d refreshes", f.provider.Refreshes())
	}
}

func TestARevokedRefreshTokenIsPresentedOnce(t *testing.T) {
	f := newFixture(t, oauthtest.Settings{})
	f.mustSignIn(config.OAuth{})
	f.provider.Expire(true)
	f.expectStatus(f.transport(), http.StatusUnauthorized)
	f.expectStatus(f.transport(), http.StatusUnauthorized)
	if f.provider.Refreshes() != 1 {
		t.Errorf("there were %d refreshes", f.provider.Refreshes())
	}
}

func TestARefreshDoesNotUndoASignOut(t *testing.T) {
	f := newFixture(t, oauthtest.Settings{})
	f.mustSignIn(config.OAuth{})
	open := f.transport()
	if err := f.service.SignOut(t.Context(), key); err != nil {
		t.Fatal(err)
	}
	f.provider.Expire(false)
	f.expectStatus(open, http.StatusUnauthorized)
	if f.grant().Exists() || f.provider.Refreshes() != 0 {
		t.Error("the grant was renewed")
	}
}

func TestAMissingScopeIsAskedForAtTheNextSignIn(t *testing.T) {
	f := newFixture(t, oauthtest.Settings{})
	f.mustSignIn(config.OAuth{})
	f.provider.Set(oauthtest.Settings{Scope: "write"})
	if _, err := f.send(f.transport()); !errors.Is(err, upstream.ErrUnauthorized) {
		t.Fatalf("got %v", err)
	}
	f.mustSignIn(config.OAuth{})
	for _, scope := range []string{"read", "write"} {
		f.provider.Set(oauthtest.Settings{Scope: scope})
		f.expectStatus(f.transport(), http.StatusOK)
	}
}
