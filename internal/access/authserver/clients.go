package authserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/store"
)

// Anyone can register, so these bound what that can cost.
const (
	registrationsPerSecond = 1
	registrationBurst      = 200
	maxUnauthorizedClients = 2000
	maxRedirectURIs        = 10
	maxURILength           = 1000
	maxNameLength          = 100
)

var grantTypes = []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeRefreshToken}

// metadata is what a client says of itself, in a registration (RFC 7591) or in the document at its id.
type metadata struct {
	ID           string          `json:"client_id"`
	Name         string          `json:"client_name,omitempty"`
	RedirectURIs []string        `json:"redirect_uris"`
	AuthMethod   oidc.AuthMethod `json:"token_endpoint_auth_method"`
}

// check reports what is wrong with a client's redirect addresses.
func (m metadata) check() error {
	if len(m.RedirectURIs) == 0 || len(m.RedirectURIs) > maxRedirectURIs {
		return fmt.Errorf("redirect_uris must have 1 to %d addresses", maxRedirectURIs)
	}
	for _, uri := range m.RedirectURIs {
		if !isSafeRedirect(uri) {
			return fmt.Errorf("the redirect address %.100q must use https, http on loopback, or an app's own scheme, and have no fragment", uri)
		}
	}
	return nil
}

// browserSchemes are those that a browser handles itself, and does not hand to an app.
var browserSchemes = []string{"", "javascript", "vbscript", "data", "blob", "file", "filesystem", "about", "view-source", "ftp", "ws", "wss"}

// isSafeRedirect admits only ASCII, so that the consent page cannot be made to show a look-alike.
func isSafeRedirect(uri string) bool {
	u, err := url.Parse(uri)
	isUnusual := func(r rune) bool { return r <= ' ' || r > '~' || r == '#' || r == '\\' }
	switch {
	case err != nil || len(uri) > maxURILength || u.User != nil || strings.ContainsFunc(uri, isUnusual):
		return false
	case u.Scheme == "https":
		return u.Hostname() != ""
	case u.Scheme == "http":
		return auth.IsLoopback(u.Host)
	}
	return !slices.Contains(browserSchemes, u.Scheme)
}

// stored returns the client as it is kept, with a name that is safe to show.
func (m metadata) stored() store.OAuthClient {
	name := strings.Join(strings.FieldsFunc(m.Name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	return store.OAuthClient{ID: m.ID, Name: cmp.Or(textfile.Clip(name, maxNameLength), "An unnamed client"), RedirectURIs: m.RedirectURIs}
}

// A registration is the answer to a client that has registered.
type registration struct {
	metadata
	IssuedAt        int64               `json:"client_id_issued_at"`
	Secret          string              `json:"client_secret,omitempty"`
	SecretExpiresAt *int64              `json:"client_secret_expires_at,omitempty"`
	GrantTypes      []oidc.GrantType    `json:"grant_types"`
	ResponseTypes   []oidc.ResponseType `json:"response_types"`
}

func (s *Server) serveRegistration(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code, description string) {
		writeJSON(w, status, map[string]string{"error": code, "error_description": description})
	}
	var asked metadata
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		refuse(http.StatusBadRequest, "invalid_client_metadata", fmt.Sprintf("the body must be a JSON object of at most %d KiB", maxDocument>>10))
		return
	}
	if err := asked.check(); err != nil {
		refuse(http.StatusBadRequest, "invalid_redirect_uri", err.Error())
		return
	}
	if !s.registrations.Allow() {
		w.Header().Set("Retry-After", "1")
		refuse(http.StatusTooManyRequests, "temporarily_unavailable", "too many clients are registering; try again in a moment")
		return
	}

	asked.ID = store.NewID("cli")
	client := asked.stored()
	asked.Name = client.Name
	answer := registration{
		metadata:      asked,
		IssuedAt:      time.Now().Unix(),
		GrantTypes:    grantTypes,
		ResponseTypes: []oidc.ResponseType{oidc.ResponseTypeCode},
	}
	if asked.AuthMethod == oidc.AuthMethodBasic || asked.AuthMethod == oidc.AuthMethodPost {
		answer.Secret, answer.SecretExpiresAt = rand.Text(), new(int64) // Zero means never.
		client.SecretHash = auth.HashOf(answer.Secret)
	} else {
		// A server may replace what was asked for, or left out, if its answer says so (RFC 7591, section 3.2.1).
		answer.AuthMethod = oidc.AuthMethodNone
	}
	if err := s.DB.RegisterOAuthClient(r.Context(), client, maxUnauthorizedClients); err != nil {
		op.WriteError(w, r, errUnavailable(err), nil)
		return
	}
	writeJSON(w, http.StatusCreated, answer)
}

// findClient returns the client that a browser has been sent by.
func (s *Server) findClient(ctx context.Context, id string) (store.OAuthClient, error) {
	if strings.Contains(id, "://") {
		return s.fetchClient(ctx, id)
	}
	client, err := s.DB.OAuthClient(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		err = fault.Invalid.Errorf("the client is not registered here, or no longer is; clear its sign-in for this server and try again")
	}
	return client, err
}

// hasRedirect reports whether a client has registered a redirect address. On loopback the port may differ
// (RFC 8252, section 7.3). The library would let the scheme and the host differ there too, so it is shown only those that agree.
func hasRedirect(client store.OAuthClient, uri string) bool {
	asked, err := url.Parse(uri)
	if err != nil || !isSafeRedirect(uri) {
		return false
	}
	client.RedirectURIs = slices.DeleteFunc(slices.Clone(client.RedirectURIs), func(other string) bool {
		registered, err := url.Parse(other)
		return err != nil || registered.Scheme != asked.Scheme || registered.Hostname() != asked.Hostname()
	})
	return op.ValidateAuthReqRedirectURI(libraryClient{stored: client}, uri, oidc.ResponseTypeCode) == nil
}

// A libraryClient is a client as package op asks about it. The endpoints and checks
// in use here call only the methods below, and the rest are for OpenID Connect.
type libraryClient struct {
	op.Client
	stored store.OAuthClient
}

func (c libraryClient) GetID() string                { return c.stored.ID }
func (c libraryClient) RedirectURIs() []string       { return c.stored.RedirectURIs }
func (c libraryClient) GrantTypes() []oidc.GrantType { return grantTypes }
func (c libraryClient) DevMode() bool                { return false }

// ApplicationType lets a client on loopback use any port, and an app its own scheme.
func (c libraryClient) ApplicationType() op.ApplicationType { return op.ApplicationTypeNative }
