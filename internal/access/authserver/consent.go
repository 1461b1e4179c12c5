package authserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	codeLifetime   = 5 * time.Minute
	accessLifetime = time.Hour
	// grantLifetime is how long a client stays signed in, unless the person's own sign-in ends sooner.
	grantLifetime = 90 * 24 * time.Hour
)

// A Request is a client's request for a person's consent.
type Request struct {
	// Issuer is what [Server.IssuerOf] gives, and Query has the parameters that the client sent.
	Issuer string
	Query  url.Values
}

// A Consent is a request from a known client, with an address of that client's to return to.
type Consent struct {
	Client      store.OAuthClient
	RedirectURI string
	// Profile or Server is set if the client asks only for that part of Patchbay.
	Profile, Server string
	// Refusal, if set, is where to send the browser without asking, to tell the client of its mistake.
	Refusal string

	request Request
}

// Review checks a request. An error is for the person to read, since it leaves no safe way back to the client.
func (s *Server) Review(ctx context.Context, request Request) (Consent, error) {
	query := request.Query
	client, err := s.findClient(ctx, query.Get("client_id"))
	if err != nil {
		return Consent{}, err
	}
	consent := Consent{Client: client, RedirectURI: query.Get("redirect_uri"), request: request}
	if consent.RedirectURI == "" && len(client.RedirectURIs) == 1 {
		consent.RedirectURI = client.RedirectURIs[0]
	}
	unregistered := op.ValidateAuthReqRedirectURI(libraryClient{stored: client}, consent.RedirectURI, oidc.ResponseTypeCode)
	if unregistered != nil || !isSafeRedirect(consent.RedirectURI) {
		return Consent{}, fault.Invalid.Errorf("the client asks to return to an address that it has not registered")
	}
	challenge, notBase64 := base64.RawURLEncoding.DecodeString(query.Get("code_challenge"))
	switch {
	case query.Get("response_type") != string(oidc.ResponseTypeCode):
		consent.Refusal = consent.refuse("unsupported_response_type", "response_type must be code")
	case query.Get("code_challenge_method") != string(oidc.CodeChallengeMethodS256) || notBase64 != nil || len(challenge) != sha256.Size:
		consent.Refusal = consent.refuse("invalid_request", "PKCE is required, with the method S256")
	case len(query["resource"]) > 1 || !consent.readResource():
		consent.Refusal = consent.refuse("invalid_target", "resource must be "+request.Issuer+"/mcp, or a route under it")
	}
	return consent, nil
}

// readResource notes the part of Patchbay that the client asks for, and reports
// false if it asks for something else. A client that names nothing asks for all.
func (c *Consent) readResource() bool {
	resource := cmp.Or(c.request.Query.Get("resource"), c.request.Issuer)
	route, _, _ := strings.Cut(resource, "?")
	path, isOurs := strings.CutPrefix(route, c.request.Issuer)
	switch segments := strings.Split(path, "/"); {
	case !isOurs || !isSafeResource(resource):
		return false
	case !isMCP(path):
		return path == "" || path == "/"
	case len(segments) > 3 && segments[2] == "profiles":
		c.Profile, _ = url.PathUnescape(segments[3]) // isSafeResource has parsed it.
		return c.Profile != ""
	case len(segments) > 3 && segments[2] == "servers":
		c.Server = segments[3]
		slug, err := config.Slug(c.Server)
		return err == nil && slug == c.Server
	}
	return true
}

func isSafeResource(resource string) bool {
	_, err := url.Parse(resource)
	return err == nil && len(resource) <= maxURILength && utf8.ValidString(resource) && !strings.Contains(resource, "#")
}

// answer returns the client's address with an answer in it. "iss" lets the client
// tell that the answer is from the server that it asked (RFC 9207).
func (c Consent) answer(parameters url.Values) string {
	parameters.Set("iss", c.request.Issuer)
	if state := c.request.Query.Get("state"); state != "" {
		parameters.Set("state", state)
	}
	if strings.Contains(c.RedirectURI, "?") {
		return c.RedirectURI + "&" + parameters.Encode()
	}
	return c.RedirectURI + "?" + parameters.Encode()
}

func (c Consent) refuse(code, description string) string {
	return c.answer(url.Values{"error": {code}, "error_description": {description}})
}

// Decline returns where to send the browser of someone who says no.
func (c Consent) Decline() string { return c.refuse("access_denied", "the user declined") }

// Grant gives a client an agent's rights for the person who has agreed, within that
// person's own limits. It returns where to send their browser, and the new token's id.
func (s *Server) Grant(ctx context.Context, by *auth.Identity, c Consent) (address, tokenID string, err error) {
	scope := store.Scope{Agent: true}
	if c.Profile != "" {
		scope.Profiles = []string{c.Profile}
	}
	if c.Server != "" {
		scope.Tools = [][]string{{c.Server + "/*"}}
	}
	family := rand.Text()
	code := newSecret(family)
	grant := store.Grant{
		FamilyHash:  hashOf(family),
		SecretHash:  hashOf(code),
		RedirectURI: c.RedirectURI,
		Challenge:   c.request.Query.Get("code_challenge"),
		Resource:    cmp.Or(c.request.Query.Get("resource"), c.request.Issuer),
		UserID:      by.UserID,
		ExpiresAt:   time.Now().Add(codeLifetime),
	}
	scope, grant.EndsAt = by.LimitNewToken(scope, time.Now().Add(grantLifetime))
	if err := s.DB.PruneSessions(ctx); err != nil {
		return "", "", err
	}
	tokenID, err = s.DB.CreateGrant(ctx, grant, c.Client, scope)
	return c.answer(url.Values{"code": {code}}), tokenID, err
}
