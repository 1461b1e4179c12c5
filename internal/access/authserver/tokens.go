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

// newSecret returns a code or a refresh token. All those of one grant begin with
// its family, so a spent one is recognised without having been kept.
func newSecret(family string) string { return family + "." + rand.Text() }

func familyOf(secret string) string {
	family, _, _ := strings.Cut(secret, ".")
	return family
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
	case err != nil, client.SecretHash != "" && client.SecretHash != hashOf(r.Data.ClientSecret):
		return nil, op.NewStatusError(oidc.ErrInvalidClient().WithDescription("the client is unknown, or its secret is wrong"), http.StatusUnauthorized)
	}
	return libraryClient{stored: client}, nil
}

func errInvalidGrant() error {
	return oidc.ErrInvalidGrant().WithDescription("it is unknown, spent, expired or revoked; sign in again")
}

// findGrant returns the grant that a client's code or refresh token is the next one of.
func (e tokenEndpoint) findGrant(ctx context.Context, client op.Client, secret string, form url.Values) (store.Grant, error) {
	grant, err := e.DB.Grant(ctx, hashOf(familyOf(secret)))
	switch {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return grant, errUnavailable(err)
	case err != nil, grant.ClientID != client.GetID(), time.Now().After(grant.ExpiresAt), time.Now().After(grant.EndsAt):
		return grant, errInvalidGrant()
	case grant.SecretHash != hashOf(secret):
		return grant, e.refuseReplay(ctx, grant)
	case form.Has("resource") && !coversResource(grant.Resource, form.Get("resource")):
		return grant, oidc.ErrInvalidTarget().WithDescription("the grant is for %s", grant.Resource)
	}
	return grant, nil
}

// coversResource reports whether asked is the resource that was granted, or lies under it.
func coversResource(granted, asked string) bool {
	return strings.HasPrefix(asked+"/", strings.TrimSuffix(granted, "/")+"/")
}

// refuseReplay ends a grant whose code or refresh token has come a second time.
// One of the two who presented it has stolen it, and there is no telling which.
func (e tokenEndpoint) refuseReplay(ctx context.Context, grant store.Grant) error {
	return cmp.Or(e.revoke(ctx, grant.TokenID, store.User{ID: grant.UserID, Name: grant.UserName}, "a code or a refresh token was used twice"),
		errInvalidGrant())
}

func (e tokenEndpoint) revoke(ctx context.Context, tokenID string, owner store.User, reason string) error {
	err := e.DB.DeleteToken(ctx, tokenID, "")
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return errUnavailable(err)
	}
	e.Auth.NoteChange(owner, "tokens/revoke", tokenID+", because "+reason)
	return nil
}

// CodeExchange implements op.Server.
func (e tokenEndpoint) CodeExchange(ctx context.Context, r *op.ClientRequest[oidc.AccessTokenRequest]) (*op.Response, error) {
	grant, err := e.findGrant(ctx, r.Client, r.Data.Code, r.Form)
	if err != nil {
		return nil, err
	}
	if grant.Challenge == "" || grant.RedirectURI != r.Data.RedirectURI {
		return nil, errInvalidGrant()
	}
	challenge := &oidc.CodeChallenge{Challenge: grant.Challenge, Method: oidc.CodeChallengeMethodS256}
	if err := op.AuthorizeCodeChallenge(r.Data.CodeVerifier, challenge); err != nil {
		return nil, err
	}
	return e.issue(ctx, grant, familyOf(r.Data.Code))
}

// RefreshToken implements op.Server.
func (e tokenEndpoint) RefreshToken(ctx context.Context, r *op.ClientRequest[oidc.RefreshTokenRequest]) (*op.Response, error) {
	grant, err := e.findGrant(ctx, r.Client, r.Data.RefreshToken, r.Form)
	if err != nil {
		return nil, err
	}
	if grant.Challenge != "" { // It is the code, which is worth nothing without its verifier.
		return nil, errInvalidGrant()
	}
	return e.issue(ctx, grant, familyOf(r.Data.RefreshToken))
}

// issue spends the grant's secret on an access token and the next refresh token.
func (e tokenEndpoint) issue(ctx context.Context, grant store.Grant, family string) (*op.Response, error) {
	lifetime := min(accessLifetime, time.Until(grant.EndsAt))
	issued := oidc.AccessTokenResponse{
		TokenType:    oidc.BearerToken,
		AccessToken:  auth.AccessTokenPrefix + strings.ToLower(rand.Text()),
		RefreshToken: newSecret(family),
		ExpiresIn:    uint64(max(lifetime/time.Second, 1)),
	}
	err := e.DB.RotateGrant(ctx, grant, hashOf(issued.RefreshToken), hashOf(issued.AccessToken), time.Now().Add(lifetime))
	if errors.Is(err, store.ErrNotFound) {
		return nil, e.refuseReplay(ctx, grant)
	} else if err != nil {
		return nil, errUnavailable(err)
	}
	return op.NewResponse(issued), nil
}

// Revocation implements op.Server. Either kind of token ends the whole grant, and
// one that is unknown, or another client's, is no error (RFC 7009).
func (e tokenEndpoint) Revocation(ctx context.Context, r *op.ClientRequest[oidc.RevocationRequest]) (*op.Response, error) {
	grant, err := e.DB.Grant(ctx, hashOf(familyOf(r.Data.Token)))
	if errors.Is(err, store.ErrNotFound) {
		var token store.Token
		token, err = e.DB.TokenByHash(ctx, hashOf(r.Data.Token))
		grant = store.Grant{TokenID: token.ID, ClientID: token.ClientID, UserID: token.UserID, UserName: token.UserName}
	}
	switch {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return nil, errUnavailable(err)
	case grant.ClientID != r.Client.GetID():
		return op.NewResponse(nil), nil
	}
	return op.NewResponse(nil), e.revoke(ctx, grant.TokenID, store.User{ID: grant.UserID, Name: grant.UserName}, "its client signed out")
}
