package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/upstream/oauth"
)

// A LoginAddress is a step of an OAuth sign-in.
type LoginAddress struct {
	URL string `json:"url,omitempty"`
}

func (a *API) oauthRoutes(mux *http.ServeMux) {
	route(a, op{pattern: "POST /auth/mcp/{server}/login", right: auth.Own, summary: "Start an OAuth sign-in, and give the address to open"},
		func(ctx context.Context, by *auth.Identity, in *AccountPath) (LoginAddress, error) {
			url, err := a.Accounts.BeginLogin(ctx, by, in.account())
			return LoginAddress{url}, err
		})
	route(a, op{pattern: "POST /auth/mcp/{server}/login/finish", right: auth.Own,
		claim: func(r *http.Request, by *auth.Identity) string {
			return oauth.OwnerClaim(by.UserID, r.PathValue("server"))
		},
		summary: "Wait for a sign-in to end, or end it with the address that the browser was sent to"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			AccountPath
			Body LoginAddress
		}) (credentials.Status, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(a.closing, cancel)()
			return a.statusAfter(ctx, by, in.account(), a.Accounts.FinishLogin(ctx, by, in.account(), in.Body.URL))
		})

	// These two are for browsers and providers, which have no token.
	mux.HandleFunc("GET "+oauth.CallbackPath, func(w http.ResponseWriter, r *http.Request) {
		if a.Peers.ForwardClaimed(w, r, oauth.StateClaim(r.URL.Query().Get("state"))) {
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		label, err := a.Credentials.OAuth().Callback(r.Context(), r.URL.Query())
		if err != nil {
			p := problem(r.Context(), err)
			a.Auth.Tell(w, r, p.GetStatus(), p.Error())
			return
		}
		a.Auth.Tell(w, r, http.StatusOK, label+". You can close this page.")
	})
	mux.HandleFunc("GET "+oauth.MetadataPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(a.Credentials.OAuth().Metadata()) // The client has gone.
	})
}
