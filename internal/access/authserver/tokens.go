package authserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/store"
)

// All the refresh tokens of one grant begin with its family, so a spent one is recognised without having been kept.
func newRefreshToken(family string) string { return family + "." + rand.Text() }

func familyOf(refreshToken string) string {
	family, _, _ := strings.Cut(refreshToken, ".")
	return family
}

// familyFor returns the family that a code is traded for. A code passes through a browser, where others may see it.
// The family needs the verifier too, so that the code alone cannot end a sign-in by being used again.
func familyFor(code, verifier string) string { return auth.HashOf(code + " " + verifier) }

// noRedirect stands for the redirect_uri of a token request that has none.
const noRedirect = "(none)"

// adaptToLibrary makes up for two ways in which the library differs from OAuth 2.1.
func adaptToLibrary(w http.ResponseWriter, r *http.Request) {
	// It demands a redirect_uri, which a token request need no longer have. It also reports a form that cannot be read.
	if r.ParseForm() == nil && r.Form.Get("redirect_uri") == "" {
		r.Form.Set("redirect_uri", noRedirect)
	}
	// It refuses a secret that came in this header without the challenge that has to go with that.
	if _, _, hasBasic := r.BasicAuth(); hasBasic {
		w.Header().Set("WWW-Authenticate", `Basic realm="patchbay"`)
	}
}

// A tokenEndpoint is the part of an op.Server that trades codes and refresh tokens.
type tokenEndpoint struct {
	op.UnimplementedServer
	*Server
}

// VerifyClient implements op.Server. It fetches nothing, because a client with a
// metadata document was stored when someone agreed to it.
func (e tokenEndpoint) VerifyClient(ctx context.Context, r *op.Request[op.ClientCredentials]) (op.Client, error) {
	client, err := e.DB.OAuthClient(ctx, r.Data.ClientID)
	switch {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return nil, errUnavailable(err)
	case err != nil, client.SecretHash != "" && client.SecretHash != auth.HashOf(r.Data.ClientSecret):
		return nil, op.NewStatusError(oidc.ErrInvalidClient().WithDescription("the client is unknown, or its secret is wrong"), http.StatusUnauthorized)
	}
	return libraryClient{stored: client}, nil
}

func errInvalidGrant() error {
	return oidc.ErrInvalidGrant().WithDescription("it is unknown, spent, expired or revoked; sign in again")
}

// findGrant returns a client's grant by its family or its unspent code, or reports that there is none in force.
func (e tokenEndpoint) findGrant(ctx context.Context, client op.Client, familyOrCode string) (grant store.Grant, found bool, err error) {
	grant, err = e.DB.Grant(ctx, auth.HashOf(familyOrCode))
	if errors.Is(err, store.ErrNotFound) {
		return grant, false, nil
	} else if err != nil {
		return grant, false, errUnavailable(err)
	}
	now := time.Now()
	return grant, grant.ClientID == client.GetID() && now.Before(grant.ExpiresAt) && now.Before(grant.EndsAt), nil
}

// refuseReplay ends a grant whose code or refresh token has come a second time.
// One of the two who presented it has stolen it, and there is no telling which.
func (e tokenEndpoint) refuseReplay(ctx context.Context, grant store.Grant) error {
	return cmp.Or(e.revoke(ctx, grant, "a code or a refresh token was used twice"), errInvalidGrant())
}

func (e tokenEndpoint) revoke(ctx context.Context, grant store.Grant, reason string) error {
	err := e.DB.DeleteToken(ctx, grant.TokenID, "")
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return errUnavailable(err)
	}
	e.Auth.NoteChange(store.User{ID: grant.UserID, Name: grant.UserName}, "tokens/revoke", grant.TokenID+", because "+reason)
	return nil
}

// CodeExchange implements op.Server.
func (e tokenEndpoint) CodeExchange(ctx context.Context, r *op.ClientRequest[oidc.AccessTokenRequest]) (*op.Response, error) {
	family := familyFor(r.Data.Code, r.Data.CodeVerifier)
	grant, found, err := e.findGrant(ctx, r.Client, r.Data.Code)
	if err != nil {
		return nil, err
	}
	if !found || !grant.AwaitsCode() {
		return nil, e.refuseUnknownCode(ctx, r.Client, family)
	}
	if r.Data.RedirectURI != noRedirect && r.Data.RedirectURI != grant.RedirectURI {
		return nil, oidc.ErrInvalidGrant().WithDescription("redirect_uri is not the one that the code was sent to")
	}
	challenge := &oidc.CodeChallenge{Challenge: grant.Challenge, Method: oidc.CodeChallengeMethodS256}
	if err := op.AuthorizeCodeChallenge(r.Data.CodeVerifier, challenge); err != nil {
		return nil, err
	}
	return e.issue(ctx, grant, family, r.Form)
}

// refuseUnknownCode also ends the sign-in that the code gave, if it has been traded before with the same verifier.
func (e tokenEndpoint) refuseUnknownCode(ctx context.Context, client op.Client, family string) error {
	grant, found, err := e.findGrant(ctx, client, family)
	if found {
		return e.refuseReplay(ctx, grant)
	}
	return cmp.Or(err, errInvalidGrant())
}

// RefreshToken implements op.Server.
func (e tokenEndpoint) RefreshToken(ctx context.Context, r *op.ClientRequest[oidc.RefreshTokenRequest]) (*op.Response, error) {
	family := familyOf(r.Data.RefreshToken)
	grant, found, err := e.findGrant(ctx, r.Client, family)
	switch {
	case !found || grant.AwaitsCode():
		return nil, cmp.Or(err, errInvalidGrant())
	case grant.SecretHash != auth.HashOf(r.Data.RefreshToken):
		return nil, e.refuseReplay(ctx, grant)
	}
	return e.issue(ctx, grant, family, r.Form)
}

// issue spends the grant's secret on an access token and the next refresh token.
func (e tokenEndpoint) issue(ctx context.Context, grant store.Grant, family string, form url.Values) (*op.Response, error) {
	for _, resource := range form["resource"] {
		if !coversResource(grant.Resource, resource) {
			return nil, oidc.ErrInvalidTarget().WithDescription("the grant is for %s", grant.Resource)
		}
	}
	lifetime := min(accessLifetime, time.Until(grant.EndsAt))
	issued := oidc.AccessTokenResponse{
		TokenType:    oidc.BearerToken,
		AccessToken:  auth.AccessTokenPrefix + strings.ToLower(rand.Text()),
		RefreshToken: newRefreshToken(family),
		ExpiresIn:    uint64(max(lifetime/time.Second, 1)),
	}
	err := e.DB.RotateGrant(ctx, grant, store.Rotation{
		FamilyHash:   auth.HashOf(family),
		RefreshHash:  auth.HashOf(issued.RefreshToken),
		AccessHash:   auth.HashOf(issued.AccessToken),
		AccessExpiry: time.Now().Add(lifetime),
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil, e.refuseReplay(ctx, grant)
	} else if err != nil {
		return nil, errUnavailable(err)
	}
	return op.NewResponse(issued), nil
}

// Revocation implements op.Server. Either kind of token ends the whole grant. An
// unknown token is no error, and another client's is one (RFC 7009, sections 2.1 and 2.2).
func (e tokenEndpoint) Revocation(ctx context.Context, r *op.ClientRequest[oidc.RevocationRequest]) (*op.Response, error) {
	grant, err := e.DB.Grant(ctx, auth.HashOf(familyOf(r.Data.Token)))
	if errors.Is(err, store.ErrNotFound) {
		var token store.Token
		token, err = e.DB.TokenByHash(ctx, auth.HashOf(r.Data.Token))
		grant = store.Grant{TokenID: token.ID, ClientID: token.ClientID, UserID: token.UserID, UserName: token.UserName}
	}
	switch {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return nil, errUnavailable(err)
	case grant.ClientID == "" || grant.AwaitsCode():
		return op.NewResponse(nil), nil
	case grant.ClientID != r.Client.GetID():
		return nil, oidc.ErrInvalidGrant().WithDescription("the token was issued to another client")
	}
	return op.NewResponse(nil), e.revoke(ctx, grant, "its client signed out")
}
