package authserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	codeLifetime   = 5 * time.Minute
	accessLifetime = time.Hour
	// grantLifetime is how long a client stays signed in, unless the token with which the person signed in ends sooner.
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
	Part
	// Mistake says what is wrong with the request, if anything is. It can then only be refused.
	Mistake *oidc.Error

	request Request
}

// Review checks a request. An error is for the person to read, since it leaves no safe way back to the client.
func (s *Server) Review(ctx context.Context, request Request) (Consent, error) {
	query := request.Query
	if len(query["client_id"]) > 1 || len(query["redirect_uri"]) > 1 {
		return Consent{}, fault.Invalid.Errorf("the request names more than one client, or more than one address to return to")
	}
	client, err := s.findClient(ctx, query.Get("client_id"))
	if err != nil {
		return Consent{}, err
	}
	consent := Consent{Client: client, RedirectURI: query.Get("redirect_uri"), request: request}
	if consent.RedirectURI == "" && len(client.RedirectURIs) == 1 {
		consent.RedirectURI = client.RedirectURIs[0]
	}
	if !hasRedirect(client, consent.RedirectURI) {
		return Consent{}, fault.Invalid.Errorf("the client asks to return to an address that it has not registered")
	}
	consent.Part, consent.Mistake = readParameters(request)
	return consent, nil
}

// singleParameters are those that a request may have only once, beside the client and its address.
var singleParameters = []string{"response_type", "code_challenge", "code_challenge_method", "scope", "state"}

// readParameters returns what a request asks for, or else its mistake.
func readParameters(request Request) (Part, *oidc.Error) {
	query := request.Query
	for _, name := range singleParameters {
		if len(query[name]) > 1 {
			return Part{}, oidc.ErrInvalidRequest().WithDescription("%s is given more than once", name)
		}
	}
	challenge, notBase64 := base64.RawURLEncoding.DecodeString(query.Get("code_challenge"))
	part, isOurs := partOf(request.Issuer, query.Get("resource"))
	switch {
	case query.Get("response_type") == "":
		return Part{}, oidc.ErrInvalidRequest().WithDescription("response_type is missing")
	case query.Get("response_type") != string(oidc.ResponseTypeCode):
		return Part{}, &oidc.Error{ErrorType: "unsupported_response_type", Description: "response_type must be code"}
	case query.Get("code_challenge_method") != string(oidc.CodeChallengeMethodS256) || notBase64 != nil || len(challenge) != sha256.Size:
		return Part{}, oidc.ErrInvalidRequest().WithDescription("PKCE is required, with the method S256")
	case len(query["resource"]) > 1 || !isOurs:
		return Part{}, oidc.ErrInvalidTarget().WithDescription("resource must be %s/mcp, or one route under it", request.Issuer)
	}
	return part, nil
}

// IsLocal reports whether the client is a program on the same computer as the browser.
func (c Consent) IsLocal() bool {
	address, err := url.Parse(c.RedirectURI)
	return err == nil && (address.Scheme == "http" || address.Scheme == "https") && auth.IsLoopback(address.Host)
}

// FormAction returns where the person's answer is sent. It spells out the address that they were shown,
// so that a metadata document which changes meanwhile cannot send the code elsewhere.
func (c Consent) FormAction() string {
	query := maps.Clone(c.request.Query)
	query.Set("redirect_uri", c.RedirectURI)
	return AuthorizePath + "?" + query.Encode()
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

// Refusal returns where to send the browser to tell the client of its mistake, or else that the person said no.
func (c Consent) Refusal() string {
	reason := cmp.Or(c.Mistake, oidc.ErrAccessDenied().WithDescription("the user declined"))
	return c.answer(url.Values{"error": {string(reason.ErrorType)}, "error_description": {reason.Description}})
}

// Grant gives a client an agent's rights for the person who has agreed, within that
// person's own limits. It returns where to send their browser, and the new token's id.
func (s *Server) Grant(ctx context.Context, by *auth.Identity, c Consent) (address, tokenID string, err error) {
	code := rand.Text()
	grant := store.Grant{
		FamilyHash:  auth.HashOf(code),
		SecretHash:  auth.HashOf(code),
		RedirectURI: c.RedirectURI,
		Challenge:   c.request.Query.Get("code_challenge"),
		Resource:    cmp.Or(c.request.Query.Get("resource"), c.request.Issuer),
		UserID:      by.UserID,
		ExpiresAt:   time.Now().Add(codeLifetime),
	}
	scope, endsAt := by.LimitNewToken(c.scope(), time.Now().Add(grantLifetime))
	grant.EndsAt = endsAt
	if err := s.DB.PruneSessions(ctx); err != nil {
		return "", "", err
	}
	tokenID, err = s.DB.CreateGrant(ctx, grant, c.Client, scope)
	return c.answer(url.Values{"code": {code}}), tokenID, err
}
