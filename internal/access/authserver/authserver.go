// Package authserver is the OAuth authorization server with which an MCP client
// signs in, given only Patchbay's URL, as the MCP specification describes.
//
// Package op of zitadel/oidc reads and answers the token and revocation requests,
// and checks redirect addresses and PKCE. This package adds what MCP needs beyond
// that, and stores the result as one of Patchbay's own tokens. The dashboard shows
// the consent page. No state is in memory, so any replica can take any step.
package authserver

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"sync"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
	"golang.org/x/time/rate"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	// AuthorizePath is where a browser is asked for consent.
	AuthorizePath = "/oauth/authorize"

	tokenPath    = "/oauth/token"
	registerPath = "/oauth/register"
	revokePath   = "/oauth/revoke"
	// RFC 8414 describes an authorization server, and RFC 9728 what its tokens are for.
	serverMetadataPath   = "/.well-known/oauth-authorization-server"
	resourceMetadataPath = "/.well-known/oauth-protected-resource"

	// maxDocument bounds a request's body, and a client's metadata document.
	maxDocument = 16 << 10
)

// Options are what a server is built on.
type Options struct {
	DB   *store.DB
	Auth *auth.Service
	// PublicURL is where clients reach Patchbay. If it is empty, each request says.
	PublicURL string
	// Provider, if set, is where clients are sent instead. That is for an installation whose
	// provider does not sign people in to the dashboard, so that they could not consent there.
	Provider *Provider
}

// A Provider is another authorization server, with the scopes to ask it for.
type Provider struct {
	Issuer string
	Scopes []string
}

// A Server signs MCP clients in.
type Server struct {
	Options
	registrations *rate.Limiter
	// documents fetches clients' metadata, from public addresses only.
	documents *http.Client
}

// New returns a server.
func New(o Options) *Server {
	return &Server{Options: o, registrations: rate.NewLimiter(registrationsPerSecond, registrationBurst), documents: newPublicClient()}
}

// Mount adds the routes that need no token. The dashboard has AuthorizePath.
func (s *Server) Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET "+serverMetadataPath, s.serveServerMetadata)
	for _, resource := range []string{"", "/mcp", "/mcp/"} {
		mux.HandleFunc("GET "+resourceMetadataPath+resource, s.serveResourceMetadata)
	}
	// The library's router is built on first use, since most daemons never need it.
	endpoints := sync.OnceValue(func() http.Handler {
		return op.RegisterServer(tokenEndpoint{Server: s}, op.Endpoints{Token: op.NewEndpoint(tokenPath), Revocation: op.NewEndpoint(revokePath)},
			op.WithServerCORSOptions(nil))
	})
	serveByLibrary := func(w http.ResponseWriter, r *http.Request) {
		adaptToLibrary(w, r)
		endpoints().ServeHTTP(w, r)
	}
	for path, serve := range map[string]http.HandlerFunc{registerPath: s.serveRegistration, tokenPath: serveByLibrary, revokePath: serveByLibrary} {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			r.Body = http.MaxBytesReader(w, r.Body, maxDocument)
			serve(w, r)
		})
	}
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client has gone.
}

// errUnavailable hides a failure of the database from a caller who has no token.
func errUnavailable(cause error) error {
	slog.Error("a client's sign-in failed", "error", cause)
	return op.NewStatusError(oidc.ErrServerError().WithDescription("Patchbay's log has the cause"), http.StatusServiceUnavailable)
}
