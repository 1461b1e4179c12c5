package api

import (
	"net/http"

	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

// A NewToken is the body of POST /tokens.
type NewToken = operation.NewToken

// A CreatedToken is the answer to it.
type CreatedToken = operation.CreatedToken

// A TokenList is a page of tokens.
type TokenList struct {
	Tokens []store.Token `json:"tokens"`
	Page
}

// A SignInLink signs a browser in to the dashboard, once.
type SignInLink struct {
	Path string `json:"path" doc:"The link, without the daemon's address."`
}

type clientQuery struct {
	Client string `query:"client" required:"true" doc:"Its name or id. For an admin this covers every user."`
}

type tokenPath struct {
	ID string `path:"id"`
}

func (a *API) tokenRoutes() {
	ops := a.ops.Tokens
	routeGiving(a, endpoint{pattern: "POST /sign-in-links", summary: "Make a one-time link to the dashboard", status: http.StatusCreated},
		ops.CreateLink, noInput, func(code string) SignInLink { return SignInLink{Path: "/login?code=" + code} })
	route(a, endpoint{pattern: "POST /tokens", summary: "Make a token", status: http.StatusCreated}, ops.Create, wholeBody)
	listRoute(a, endpoint{pattern: "GET /tokens", summary: "List tokens"}, ops.List,
		func(t store.Token) string { return t.ID },
		func(tokens []store.Token, next Page) TokenList { return TokenList{Tokens: tokens, Page: next} })
	action(a, endpoint{pattern: "DELETE /tokens", summary: "Revoke the tokens of an MCP client that has signed in"}, a.ops.Clients.Revoke,
		func(q *clientQuery) operation.ClientName { return operation.ClientName{Client: q.Client} })
	action(a, endpoint{pattern: "DELETE /tokens/{id}", summary: "Revoke a token"}, ops.Revoke,
		func(p *tokenPath) operation.TokenID { return operation.TokenID{ID: p.ID} })
}
