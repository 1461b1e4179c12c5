package api

import (
	"context"
	"net/http"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// A NewToken is a token to make.
type NewToken struct {
	User      string `json:"user,omitempty" doc:"Defaults to the caller."`
	Name      string `json:"name,omitempty" maxLength:"100" doc:"What the token is for."`
	Agent     bool   `json:"agent,omitempty" doc:"Give it an agent's rights."`
	Profile   string `json:"profile,omitempty" doc:"Bind it to a profile, and shut it out if that is deleted."`
	ExpiresIn string `json:"expires_in,omitempty" example:"30d"`
}

// A CreatedToken is the only answer that has the token itself.
type CreatedToken struct {
	store.Token
	Secret string `json:"token"`
}

// A TokenList is a page of tokens.
type TokenList struct {
	Tokens []store.Token `json:"tokens"`
	Page
}

// A SignInLink signs a browser in to the dashboard, once.
type SignInLink struct {
	Path string `json:"path" doc:"The link, without the daemon's address."`
}

func (a *API) tokenRoutes() {
	route(a, op{pattern: "POST /sign-in-links", right: auth.Read, summary: "Make a one-time link to the dashboard", status: http.StatusCreated},
		func(ctx context.Context, by *auth.Identity, _ *none) (SignInLink, error) {
			code, err := a.Auth.CreateLink(ctx, by)
			return SignInLink{"/login?code=" + code}, err
		})
	route(a, op{pattern: "POST /tokens", right: auth.Own, summary: "Make a token", status: http.StatusCreated},
		func(ctx context.Context, by *auth.Identity, in *body[NewToken]) (created CreatedToken, err error) {
			r := auth.TokenRequest{User: in.Body.User, Name: in.Body.Name, Scope: store.Scope{Agent: in.Body.Agent}}
			if profile := in.Body.Profile; profile != "" {
				if err := a.Gateway.Fleet.Roster().Policy.CheckProfile(profile); err != nil {
					return created, err
				}
				r.Scope.Profiles = []string{profile}
			}
			if in.Body.ExpiresIn != "" {
				lifetime, err := config.ParseDuration(in.Body.ExpiresIn)
				if err != nil {
					return created, fault.Invalid.Errorf("expires_in: %w", err)
				}
				r.Lifetime = time.Duration(lifetime)
			}
			created.Secret, created.Token, err = a.Auth.CreateToken(ctx, by, r)
			return created, err
		})
	route(a, op{pattern: "GET /tokens", right: auth.Read, summary: "List tokens"},
		func(ctx context.Context, by *auth.Identity, in *Paging) (list TokenList, err error) {
			if list.Tokens, err = a.Auth.Tokens(ctx, by); err == nil {
				list.Tokens, list.Page, err = page(list.Tokens, *in, func(t store.Token) string { return t.ID })
			}
			return list, err
		})
	action(a, op{pattern: "DELETE /tokens/{id}", right: auth.Own, summary: "Revoke a token"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ID string `path:"id"`
		}) error {
			return a.Auth.RevokeToken(ctx, by, in.ID)
		})
}
