// Package ssotest is an OpenID Connect provider for tests. It signs in whoever
// the test names, without a form, and checks codes, PKCE and redirect addresses.
package ssotest

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
)

// A Person is the claims about someone.
type Person struct {
	Subject  string   `json:"sub"`
	Email    string   `json:"email,omitempty"`
	Verified bool     `json:"email_verified"`
	Username string   `json:"preferred_username,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	Nonce    string   `json:"nonce,omitempty"`
	IssuedAt int64    `json:"iat,omitempty"`
}

// A Provider serves until its test ends.
type Provider struct {
	URL string
	// AtKeyboard is who the next sign-in is for.
	AtKeyboard atomic.Pointer[Person]
	// Thin leaves all but the subject out of ID tokens, as the specification allows.
	Thin atomic.Bool

	t     testing.TB
	key   *ecdsa.PrivateKey
	codes sync.Map // to the url.Values of the authorization request
	users sync.Map // from an Authorization header to a Person
}

// New starts a provider.
func New(t testing.TB) *Provider {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p := &Provider{URL: server.URL, t: t, key: key}
	mux.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w,
			`{"issuer": "%s", "authorization_endpoint": "%[1]s/authorize", "token_endpoint": "%[1]s/token",
			"jwks_uri": "%[1]s/keys", "userinfo_endpoint": "%[1]s/me",
			"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"], "id_token_signing_alg_values_supported": ["ES256"]}`, p.URL)
	})
	mux.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), Use: "sig"}}}) // The client has gone.
	})
	mux.HandleFunc("GET /authorize", func(w http.ResponseWriter, r *http.Request) {
		code, asked := rand.Text(), r.URL.Query()
		p.codes.Store(code, asked)
		http.Redirect(w, r, asked.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": asked["state"]}.Encode(), http.StatusFound)
	})
	mux.HandleFunc("GET /me", func(w http.ResponseWriter, r *http.Request) {
		if who, ok := p.users.Load(r.Header.Get("Authorization")); ok {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(who) // The client has gone.
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	mux.HandleFunc("POST /token", p.exchange)
	return p
}

func (p *Provider) exchange(w http.ResponseWriter, r *http.Request) {
	stored, _ := p.codes.LoadAndDelete(r.FormValue("code"))
	asked, _ := stored.(url.Values)
	w.Header().Set("Content-Type", "application/json")
	if asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) ||
		asked.Get("redirect_uri") != r.FormValue("redirect_uri") {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error": "invalid_grant"}`)
		return
	}
	who := *p.AtKeyboard.Load()
	access := p.Token(who, cmp.Or(asked.Get("resource"), p.URL), time.Hour)
	p.users.Store("Bearer "+access, who)
	who.Nonce = asked.Get("nonce")
	id := p.Token(who, asked.Get("client_id"), time.Hour)
	if p.Thin.Load() {
		id = p.sign(map[string]any{"sub": who.Subject, "nonce": who.Nonce}, asked.Get("client_id"), time.Hour)
	}
	fmt.Fprintf(w, `{"token_type": "Bearer", "expires_in": 3600, "access_token": %q, "id_token": %q}`, access, id)
}

// Token returns a signed token.
func (p *Provider) Token(who Person, audience string, lifetime time.Duration) string {
	return p.sign(who, audience, lifetime)
}

func (p *Provider) sign(who any, audience string, lifetime time.Duration) (token string) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: p.key}, nil)
	if err == nil {
		token, err = jwt.Signed(signer).Claims(jwt.Claims{Issuer: p.URL, Audience: jwt.Audience{audience},
			Expiry: jwt.NewNumericDate(time.Now().Add(lifetime))}).Claims(who).Serialize()
	}
	if err != nil {
		p.t.Error(err)
	}
	return token
}
