// Package oauthtest is a strict OAuth provider for tests: it checks PKCE, the
// redirect address and the resource, and its refresh tokens work only once.
package oauthtest

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// The client that was registered by hand, which may redirect anywhere.
const (
	ClientID     = "preset-client"
	ClientSecret = "preset-client-secret"
)

// Settings say how a provider behaves.
type Settings struct {
	NoRegistration bool
	// ExpiresIn is what tokens claim, in seconds. Only Expire ends them.
	ExpiresIn int
	// RefreshStatus, if set, is the answer to a refresh, with a Location of Elsewhere.
	RefreshStatus int
	Elsewhere     string
	// Scope, if set, is what the server demands.
	Scope string
}

// A Provider is an authorization server that guards one MCP server. It agrees
// to every sign-in at once, as whoever is named in the parameter "as".
type Provider struct {
	URL string

	resource  string
	mu        sync.Mutex
	settings  Settings
	redirects map[string]string     // by client
	codes     map[string]url.Values // each of these three has its authorization request
	access    map[string]url.Values
	refresh   map[string]url.Values
	refreshes int
}

// Guard makes a server demand the tokens of a new provider. A request that it
// lets in gets the headers X-As and X-Scope.
func Guard(t testing.TB, server *fake.HTTP, s Settings) *Provider {
	p := &Provider{resource: server.URL, settings: s, redirects: map[string]string{},
		codes: map[string]url.Values{}, access: map[string]url.Values{}, refresh: map[string]url.Values{}}
	listener := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(listener.Close)
	p.URL = listener.URL
	server.Gate(p.checkToken)
	return p
}

// Set changes how the provider behaves.
func (p *Provider) Set(s Settings) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settings = s
}

// Expire ends every access token, and with revoke every refresh token too.
func (p *Provider) Expire(revoke bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.access)
	if revoke {
		clear(p.refresh)
	}
}

// Refreshes counts the refresh tokens that were presented.
func (p *Provider) Refreshes() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.refreshes
}

// Agree plays the browser, and returns the address that it is sent back to.
func Agree(t testing.TB, address, as string) string {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address+"&as="+as, nil)
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusFound {
		t.Fatalf("%s: %v, %v", address, resp, err)
	}
	resp.Body.Close()
	return resp.Header.Get("Location")
}

type jsonObject map[string]any

func answer(w http.ResponseWriter, status int, body jsonObject) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The test notices.
}

func (p *Provider) checkToken(w http.ResponseWriter, r *http.Request) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	challenge := `Bearer resource_metadata="` + p.resource + `/metadata"`
	switch grant := p.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]; {
	case r.URL.Path == "/metadata":
		answer(w, http.StatusOK, jsonObject{"resource": p.resource, "authorization_servers": []string{p.URL}, "scopes_supported": []string{"read"}})
	case grant == nil:
		w.Header().Set("WWW-Authenticate", challenge)
		w.WriteHeader(http.StatusUnauthorized)
	case !strings.Contains(grant.Get("scope"), p.settings.Scope):
		w.Header().Set("WWW-Authenticate", challenge+`, error="insufficient_scope", scope="`+p.settings.Scope+`"`)
		w.WriteHeader(http.StatusForbidden)
	default:
		r.Header.Set("X-As", grant.Get("as"))
		r.Header.Set("X-Scope", grant.Get("scope"))
		return true
	}
	return false
}

func (p *Provider) serve(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch query := r.URL.Query(); r.URL.Path {
	case "/.well-known/oauth-authorization-server":
		metadata := jsonObject{"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token",
			"response_types_supported": []string{"code"}, "code_challenge_methods_supported": []string{"S256"},
			"token_endpoint_auth_methods_supported": []string{"none", "client_secret_post"}}
		if !p.settings.NoRegistration {
			metadata["registration_endpoint"] = p.URL + "/register"
		}
		answer(w, http.StatusOK, metadata)
	case "/register":
		var client struct {
			Redirects []string `json:"redirect_uris"`
		}
		_ = json.NewDecoder(r.Body).Decode(&client) // Then no redirect matches.
		id := rand.Text()
		p.redirects[id] = strings.Join(client.Redirects, " ")
		answer(w, http.StatusCreated, jsonObject{"client_id": id, "redirect_uris": client.Redirects, "token_endpoint_auth_method": "none"})
	case "/authorize":
		if client := query.Get("client_id"); client != ClientID && p.redirects[client] != query.Get("redirect_uri") {
			answer(w, http.StatusBadRequest, jsonObject{"error": "invalid_request"})
			return
		}
		code := rand.Text()
		p.codes[code] = query
		http.Redirect(w, r, query.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": query["state"]}.Encode(), http.StatusFound)
	case "/token":
		p.issue(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (p *Provider) issue(w http.ResponseWriter, r *http.Request) {
	from, presented := p.codes, r.FormValue("code")
	refreshing := r.FormValue("grant_type") == "refresh_token"
	if refreshing {
		from, presented = p.refresh, r.FormValue("refresh_token")
		p.refreshes++
		if p.settings.RefreshStatus != 0 {
			w.Header().Set("Location", p.settings.Elsewhere)
			w.WriteHeader(p.settings.RefreshStatus)
			return
		}
	}
	grant, client := from[presented], r.FormValue("client_id")
	delete(from, presented)
	if grant == nil || client != grant.Get("client_id") || client == ClientID && r.FormValue("client_secret") != ClientSecret ||
		r.FormValue("resource") != p.resource ||
		!refreshing && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != grant.Get("code_challenge") {
		answer(w, http.StatusBadRequest, jsonObject{"error": "invalid_grant"})
		return
	}
	access, refresh := "marker-access-"+rand.Text(), "marker-refresh-"+rand.Text()
	p.access[access], p.refresh[refresh] = grant, grant
	answer(w, http.StatusOK, jsonObject{"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": p.settings.ExpiresIn})
}
