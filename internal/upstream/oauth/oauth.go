// Package oauth signs users in to the servers that demand OAuth, keeps their
// tokens in the vault, and puts them on requests. The SDK does discovery,
// registration and PKCE.
package oauth

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"

	"github.com/patchbay/patchbay/internal/store/vault"
)

const (
	// Kind is the kind of the vault's records that hold a grant.
	Kind = "oauth"
	// CallbackPath is where every authorization server sends the browser back.
	CallbackPath = "/oauth/callback"
	// MetadataPath serves the document that Metadata describes.
	MetadataPath = "/oauth/client.json"

	requestTimeout = 30 * time.Second
)

// A Service runs sign-ins and refreshes tokens.
type Service struct {
	vault     *vault.Vault
	url       string
	transport http.RoundTripper
	refreshes singleflight.Group
	wg        sync.WaitGroup

	mu         sync.Mutex
	closed     bool
	attempts   map[vault.Key]*attempt
	challenges map[vault.Key][]string // the latest WWW-Authenticate
}

// New returns a service for the daemon that browsers reach at url.
func New(v *vault.Vault, url string, transport http.RoundTripper) *Service {
	return &Service{vault: v, url: url, transport: transport, attempts: map[vault.Key]*attempt{}, challenges: map[vault.Key][]string{}}
}

// Close ends the sign-ins that are under way.
func (s *Service) Close() {
	s.mu.Lock()
	s.closed = true
	for _, a := range s.attempts {
		a.cancel(errShutdown)
	}
	s.mu.Unlock()
	s.wg.Wait()
}

// A ClientDocument is a client ID metadata document.
type ClientDocument struct {
	ClientID string `json:"client_id"`
	oauthex.ClientRegistrationMetadata
}

// Metadata describes Patchbay to an authorization server.
func (s *Service) Metadata() ClientDocument {
	return ClientDocument{ClientID: s.url + MetadataPath, ClientRegistrationMetadata: oauthex.ClientRegistrationMetadata{
		ClientName: "Patchbay", RedirectURIs: []string{s.url + CallbackPath}, TokenEndpointAuthMethod: "none",
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}}
}

// A grant is a sign-in, with all that it takes to renew it. It includes its
// client, so it outlives a change of Patchbay's address or the entry's settings.
type grant struct {
	// These are the record's fields, which the vault keeps out of logs.
	access, refresh, clientSecret string

	ClientID  string           `json:"client_id"`
	TokenURL  string           `json:"token_url"`
	AuthStyle oauth2.AuthStyle `json:"auth_style"`
	Resource  string           `json:"resource"`
	Scopes    []string         `json:"scopes"`
	RenewAt   time.Time        `json:"renew_at,omitzero"`
	// OmitResource is set for a provider that refuses the resource parameter.
	OmitResource bool `json:"omit_resource,omitzero"`
}

// grantOf reads the grant in a record of the vault.
func grantOf(r vault.Record) *grant {
	g := &grant{access: r.Fields["access_token"], refresh: r.Fields["refresh_token"], clientSecret: r.Fields["client_secret"]}
	_ = json.Unmarshal(r.Details, g) // A record that does not exist is a grant of nothing.
	return g
}

// toRecord returns r with the grant as its content.
func (g *grant) toRecord(r vault.Record) vault.Record {
	r.Fields = map[string]string{"access_token": g.access, "refresh_token": g.refresh, "client_secret": g.clientSecret}
	r.Details, _ = json.Marshal(g) // Every field encodes.
	return r
}

// setToken puts a new token in the grant, to be renewed a little before it expires.
func (g *grant) setToken(t *oauth2.Token) {
	g.access, g.RenewAt = t.AccessToken, (time.Time{})
	if !t.Expiry.IsZero() {
		g.RenewAt = t.Expiry.Add(-min(time.Until(t.Expiry)/10, time.Minute))
	}
	if t.RefreshToken != "" {
		g.refresh = t.RefreshToken
	}
}

// Challenged reports whether a server has asked for a bearer token.
func (s *Service) Challenged(key vault.Key) bool { return s.challenge(key) != nil }

// challenge returns the WWW-Authenticate headers that the server last sent to a
// user. If it sent that user none, they are those of the connection that
// everyone shared before the first sign-in.
func (s *Service) challenge(key vault.Key) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if own := s.challenges[key]; own != nil {
		return own
	}
	key.UserID = vault.Everyone
	return s.challenges[key]
}

// SignOut deletes a grant, and ends a sign-in that is under way.
func (s *Service) SignOut(ctx context.Context, key vault.Key) error {
	s.mu.Lock()
	if a := s.attempts[key]; a != nil {
		a.cancel(errReplaced)
	}
	delete(s.challenges, key)
	s.mu.Unlock()
	return s.vault.Delete(ctx, key)
}

// refreshParameters returns the parameters of the request that renews the grant.
func (g *grant) refreshParameters() url.Values {
	parameters := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.refresh}}
	if !g.OmitResource {
		parameters.Set("resource", g.Resource)
	} else if len(g.Scopes) > 0 {
		parameters.Set("scope", strings.Join(g.Scopes, " ")) // Only the scopes then say what the token is for.
	}
	return parameters
}
