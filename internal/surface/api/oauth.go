package api

import (
	"context"
	"net/http"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/upstream/oauth"
)

// A LoginAddress is a step of an OAuth sign-in.
type LoginAddress struct {
	URL string `json:"url,omitempty"`
}

func (a *API) oauthRoutes() {
	ops := a.ops.Accounts
	routeGiving(a, endpoint{pattern: "POST /auth/mcp/{server}/login", summary: "Start an OAuth sign-in, and give the address to open"},
		ops.BeginLogin, (*AccountPath).account, func(address string) LoginAddress { return LoginAddress{URL: address} })

	finish := endpoint{
		pattern: "POST /auth/mcp/{server}/login/finish",
		summary: "Wait for a sign-in to end, or end it with the address that the browser was sent to",
		claim: func(r *http.Request, by *auth.Identity) string {
			return oauth.OwnerClaim(by.UserID, r.PathValue("server"))
		},
	}
	jsonRoute(a, finish, ops.FinishLogin.Declaration,
		func(ctx context.Context, c operation.Caller, r *onAccount[LoginAddress]) (credentials.Status, error) {
			// The wait is for a person, so a shutdown does not sit it out.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(a.closing, cancel)()
			return ops.FinishLogin.Do(ctx, c, operation.LoginEnd{Account: r.account(), Redirect: r.Body.URL})
		})
}

// serveOAuthCallback is where a provider sends the browser back to, without a token.
func (a *API) serveOAuthCallback(w http.ResponseWriter, r *http.Request) {
	if a.peers.ForwardClaimed(w, r, oauth.StateClaim(r.URL.Query().Get("state"))) {
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	label, err := a.ops.Tokenless.OAuthCallback(r.Context(), r.URL.Query())
	if err != nil {
		p := problem(r.Context(), err)
		a.auth.Tell(w, r, p.GetStatus(), p.Error())
		return
	}
	a.auth.Tell(w, r, http.StatusOK, label+". You can close this page.")
}

// serveOAuthMetadata is where a provider reads who Patchbay is, without a token.
func (a *API) serveOAuthMetadata(w http.ResponseWriter, _ *http.Request) {
	document, err := a.ops.Tokenless.OAuthClientMetadata()
	if err != nil {
		WriteProblem(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(document) // It fails only if the client has gone.
}
