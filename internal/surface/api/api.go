// Package api is the REST surface under /api/v1, and its stream of events. Its
// handlers translate to and from the services, and decide nothing themselves.
package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/version"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/project"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/replica"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/upstream/oauth"
	"github.com/patchbay/patchbay/internal/workspace"
)

// Prefix is the path under which every route lies.
const Prefix = "/api/v1"

// maxBody bounds a request's body, unless its route says otherwise.
const maxBody = 4 << 20

// Services are what the routes call.
type Services struct {
	Vault       *vault.Vault
	Auth        *auth.Service
	Gateway     *gateway.Gateway
	Registry    *servers.Registry
	Reviews     *servers.Reviews
	Accounts    *servers.Accounts
	Credentials *credentials.Service
	Approvals   *access.Approvals
	Activity    *activity.Log
	Chats       *chat.Service
	Daemon      Daemon
	// Peers are the other replicas, or nil.
	Peers *replica.Peers

	Workspaces *workspace.Service
	Projects   *project.Service
}

// ParkedCalls lists the calls that wait for a person.
func (s Services) ParkedCalls(by *auth.Identity) ([]policy.Request, error) {
	if err := by.Require(auth.Audit); err != nil {
		return nil, err
	}
	return s.Approvals.List()
}

// An API is the routes and events of a daemon.
type API struct {
	Services
	huma    huma.API
	closing context.Context // ends when streams must
	events  []event
}

// Mount adds the routes to a mux. Streams end when closing does. The routes'
// schemas take megabytes, and a daemon that serves only MCP never needs them,
// so they are built on first use.
func Mount(closing context.Context, mux *http.ServeMux, s Services) {
	routes := sync.OnceValue(func() http.Handler { return newRoutes(closing, s) })
	for _, pattern := range []string{Prefix + "/", oauth.CallbackPath, oauth.MetadataPath} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { routes().ServeHTTP(w, r) })
	}
}

func newRoutes(closing context.Context, s Services) http.Handler {
	scrubErrors()
	mux := http.NewServeMux()
	cfg := huma.DefaultConfig("Patchbay", version.String())
	cfg.OpenAPIPath, cfg.DocsPath, cfg.SchemasPath, cfg.CreateHooks = "", "", "", nil
	cfg.Servers = []*huma.Server{{URL: Prefix}}
	cfg.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	cfg.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	cfg.Security = []map[string][]string{{"token": {}}}
	a := &API{Services: s, huma: humago.NewWithPrefix(mux, Prefix, cfg), closing: closing}
	mux.HandleFunc(Prefix+"/", func(w http.ResponseWriter, r *http.Request) {
		_, err := s.Auth.Identify(r)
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
	a.activityRoutes()
	a.tokenRoutes()
	a.userRoutes()
	a.organizationRoutes()
	a.credentialRoutes()
	a.oauthRoutes(mux)
	a.chatRoutes()
	a.modelRoutes()
	a.workspaceRoutes()
	a.contextRoutes()
	return mux
}

// An op describes a route.
type op struct {
	// pattern is a method and a path, as in "GET /servers".
	pattern string
	// right is checked before the request is read. The service checks again.
	right   auth.Right
	summary string
	// status defaults to 200, or 204 for a route that gives nothing.
	status  int
	maxBody int64
	// claim, if set, names state that the request needs and another replica may hold.
	claim func(*http.Request, *auth.Identity) string
}

type identityKey struct{}

// none is the input of a route that takes nothing, and the output of one that
// gives nothing.
type none = struct{}

type body[T any] struct{ Body T }

// route adds a route that answers with JSON.
func route[In, Out any](a *API, o op, handle func(context.Context, *auth.Identity, *In) (Out, error)) {
	register(a, o, func(ctx context.Context, by *auth.Identity, in *In) (*body[Out], error) {
		out, err := handle(ctx, by, in)
		return &body[Out]{out}, err
	})
}

// action adds a route that answers 204.
func action[In any](a *API, o op, handle func(context.Context, *auth.Identity, *In) error) {
	register(a, o, func(ctx context.Context, by *auth.Identity, in *In) (*none, error) { return nil, handle(ctx, by, in) })
}

// register adds a route whose output is a response in huma's terms.
func register[In, Out any](a *API, o op, handle func(context.Context, *auth.Identity, *In) (*Out, error)) {
	method, path, _ := strings.Cut(o.pattern, " ")
	huma.Register(a.huma, huma.Operation{
		OperationID: huma.GenerateOperationID(method, path, new(none)), Method: method, Path: path, Summary: o.summary,
		Tags: strings.Split(path, "/")[1:2], DefaultStatus: o.status, MaxBodyBytes: cmp.Or(o.maxBody, maxBody), BodyReadTimeout: time.Minute,
		Middlewares: huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
			r, w := humago.Unwrap(ctx)
			by, err := a.Auth.Identify(r)
			if err == nil {
				err = cmp.Or(by.Require(o.right), a.Gateway.View(&gateway.Caller{Identity: by}).Check())
			}
			if err != nil {
				WriteProblem(w, err)
				return
			}
			if o.claim != nil && a.Peers.ForwardClaimed(w, r, o.claim(r, by)) {
				return
			}
			bound, cancel := by.Bind(ctx.Context())
			defer cancel()
			next(huma.WithContext(ctx, context.WithValue(bound, identityKey{}, by)))
		}},
	}, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, ctx.Value(identityKey{}).(*auth.Identity), in)
		if err != nil {
			return nil, problem(ctx, err)
		}
		return out, nil
	})
}

// problem returns what a caller may be told of an error.
func problem(ctx context.Context, err error) huma.StatusError {
	if own, ok := errors.AsType[huma.StatusError](err); ok {
		return own
	}
	switch kind := fault.KindOf(err); {
	case kind != fault.Internal:
		return huma.NewError(kind.Status(), err.Error())
	case store.IsOutage(err):
		return problem(ctx, store.ErrDown)
	case ctx.Err() != nil:
		return huma.NewError(http.StatusServiceUnavailable, "the request was cancelled")
	}
	slog.Error("a request failed", "error", err)
	return huma.NewError(http.StatusInternalServerError, "the request failed inside Patchbay; its log has the cause")
}

// WriteProblem answers with an RFC 9457 problem.
func WriteProblem(w http.ResponseWriter, err error) {
	p := problem(context.Background(), err)
	auth.SetHeaders(w.Header(), err)
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.GetStatus())
	_ = json.NewEncoder(w).Encode(p) // The client has gone.
}

// scrubErrors has huma report a bad request as 400, naming the member and never
// its value, which may be a secret. The hook that it offers is a global.
var scrubErrors = sync.OnceFunc(func() {
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		if status == http.StatusUnprocessableEntity {
			status = http.StatusBadRequest
		}
		var reasons []string
		for _, cause := range causes {
			if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
				reasons = append(reasons, detail.Location+": "+detail.Message)
			}
		}
		if len(reasons) > 0 {
			message = strings.Join(reasons, "; ")
		}
		return &huma.ErrorModel{Status: status, Title: http.StatusText(status), Detail: message}
	}
})
