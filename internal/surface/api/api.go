// Package api is the REST surface under /api/v1, and its stream of events. Each
// route and event is a view of one operation: it translates a request into the
// operation's input and its output into a body, and decides nothing.
package api

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/version"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store/replica"
	"github.com/patchbay/patchbay/internal/upstream/oauth"
)

// Prefix is the path under which every route lies.
const Prefix = "/api/v1"

// Options are what the API is built on.
type Options struct {
	Operations *operation.Set
	Auth       *auth.Service
	// Peers are the other replicas, or nil.
	Peers *replica.Peers
}

// An API is the routes and events of a daemon.
type API struct {
	ops   *operation.Set
	auth  *auth.Service
	peers *replica.Peers
	huma  huma.API
	// closing ends when streams must.
	closing context.Context
	events  []event
}

// Mount adds the routes to a mux. Streams end when closing does. The routes'
// schemas take megabytes, and a daemon that serves only MCP never needs them,
// so they are built on first use.
func Mount(closing context.Context, mux *http.ServeMux, o Options) {
	a := &API{ops: o.Operations, auth: o.Auth, peers: o.Peers, closing: closing}
	routes := sync.OnceValue(a.buildRoutes)
	mux.HandleFunc(Prefix+"/", func(w http.ResponseWriter, r *http.Request) { routes().ServeHTTP(w, r) })
	mux.HandleFunc("GET /metrics", a.serveMetrics)
	mux.HandleFunc("GET "+oauth.CallbackPath, a.serveOAuthCallback)
	mux.HandleFunc("GET "+oauth.MetadataPath, a.serveOAuthMetadata)
}

func (a *API) buildRoutes() http.Handler {
	cfg := huma.DefaultConfig("Patchbay", version.String())
	// huma would serve these without asking for a token.
	cfg.OpenAPIPath = ""
	cfg.DocsPath = ""
	cfg.SchemasPath = ""
	cfg.CreateHooks = nil
	cfg.Servers = []*huma.Server{{URL: Prefix}}
	cfg.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	cfg.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[config.Harness](), reflect.TypeFor[harnessSchema]())
	cfg.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	cfg.Security = []map[string][]string{{"token": {}}}

	mux := http.NewServeMux()
	a.huma = humago.NewWithPrefix(mux, Prefix, cfg)
	mux.HandleFunc(Prefix+"/", func(w http.ResponseWriter, r *http.Request) {
		_, err := a.auth.Identify(r)
		WriteProblem(w, cmp.Or(err, fault.NotFound.Errorf("there is no route %s %s; see %s/openapi.json", r.Method, r.URL.Path, Prefix)))
	})
	a.daemonRoutes()
	a.backupRoutes()
	a.eventRoutes()
	a.serverRoutes()
	a.reviewRoutes()
	a.importRoutes()
	a.approvalRoutes()
	a.toolRoutes()
	a.tokenRoutes()
	a.userRoutes()
	a.organizationRoutes()
	a.linkRoutes()
	a.accessRoutes()
	a.usageRoutes()
	a.credentialRoutes()
	a.oauthRoutes()
	a.chatRoutes()
	a.modelRoutes()
	a.workspaceRoutes()
	a.templateRoutes()
	a.processRoutes()
	a.fileRoutes()
	a.contextRoutes()
	// Events open in the order of these calls, and the one that everyone gets marks the end.
	a.activityRoutes()
	return mux
}
