// Package oauthtest is a strict OAuth provider for tests: it checks PKCE, the
// redirect address and the resource, and its refresh tokens work only once.
package oauthtest

import (
	"cmp"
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

	// The rest make it depart from the specification as real providers do.

	// HidePKCE leaves PKCE out of the metadata, as Entra ID and Cognito do. It is still checked.
	HidePKCE bool
	// Resource, if set, is what the server calls itself in place of its URL.
	Resource string
	// RefuseResource refuses any request that has the resource parameter, as Entra ID can.
	RefuseResource bool
	// MultiTenant has the server name a common address, whose metadata has a placeholder for an issuer.
	MultiTenant bool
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
		issuer := p.URL
		if p.settings.MultiTenant {
			issuer += "/common"
		}
		answer(w, http.StatusOK, jsonObject{
			"resource":              cmp.Or(p.settings.Resource, p.resource),
			"authorization_servers": []string{issuer},
			"scopes_supported":      []string{"read"},
		})
	case strings.HasPrefix(r.URL.Path, "/.well-known/"):
		http.NotFound(w, r)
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
	case "/common/.well-known/openid-configuration":
		answer(w, http.StatusOK, jsonObject{"issuer": p.URL + "/{tenantid}", "authorization_endpoint": p.URL + "/authorize"})
	case "/.well-known/oauth-authorization-server":
		metadata := jsonObject{"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token",
			"response_types_supported": []string{"code"}, "code_challenge_methods_supported": []string{"S256"},
			"token_endpoint_auth_methods_supported": []string{"none", "client_secret_post"}}
		if p.settings.HidePKCE {
			delete(metadata, "code_challenge_methods_supported")
		}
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
		outcome := url.Values{"state": query["state"]}
		if p.acceptsResource(query) {
			outcome.Set("code", rand.Text())
			p.codes[outcome.Get("code")] = query
		} else {
			outcome.Set("error", "invalid_target")
		}
		http.Redirect(w, r, query.Get("redirect_uri")+"?"+outcome.Encode(), http.StatusFound)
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
		!p.acceptsResource(r.Form) ||
		!refreshing && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != grant.Get("code_challenge") {
		answer(w, http.StatusBadRequest, jsonObject{"error": "invalid_grant"})
		return
	}
	access, refresh := "marker-access-"+rand.Text(), "marker-refresh-"+rand.Text()
	p.access[access], p.refresh[refresh] = grant, grant
	answer(w, http.StatusOK, jsonObject{"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": p.settings.ExpiresIn})
}

// acceptsResource checks what a request says that its token is for.
func (p *Provider) acceptsResource(parameters url.Values) bool {
	if p.settings.RefuseResource {
		return !parameters.Has("resource") && (parameters.Has("scope") || parameters.Has("code"))
	}
	return parameters.Get("resource") == cmp.Or(p.settings.Resource, p.resource)
}
