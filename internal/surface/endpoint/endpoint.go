// Package endpoint speaks MCP towards clients, of both eras and on the same
// routes: Streamable HTTP, HTTP+SSE, and the socket behind `patchbay mcp`.
package endpoint

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/store/replica"
)

// refusalTimeout is how long a client that is turned away has to read why.
const refusalTimeout = 30 * time.Second

var errShuttingDown = errors.New("the gateway shut down")

// Options are what an endpoint is built on.
type Options struct {
	Gateway *gateway.Gateway
	Auth    *auth.Service
	// Peers are the other replicas, or nil.
	Peers *replica.Peers
	// ReplicaHandle marks a handle to something in this replica's memory.
	ReplicaHandle func(handle string) string
	// NoAuth lets in callers without a token.
	NoAuth bool
	// Private says that only this machine can reach the listener.
	Private bool
	// Home is the daemon's, as an absolute path.
	Home string
}

// An Endpoint serves the MCP routes.
type Endpoint struct {
	Options
	ctx        context.Context // ends at Close
	cancel     context.CancelCauseFunc
	wg         sync.WaitGroup
	draining   atomic.Bool
	active     atomic.Int64 // requests that Close waits for
	sessions   sessions
	parking    parking
	keepAlives keepAliveSender
}

// New returns an endpoint, which must be closed.
func New(o Options) *Endpoint {
	e := &Endpoint{Options: o}
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	e.wg.Go(func() { e.keepAlives.run(e.ctx) })
	return e
}

// Mount adds the MCP routes to a mux.
func (e *Endpoint) Mount(mux *http.ServeMux) {
	handle := func(pattern string, route func(*http.Request) gateway.Route) {
		serve := func(w http.ResponseWriter, r *http.Request) { e.serveHTTP(w, r, route(r)) }
		mux.HandleFunc(pattern, serve)
		mux.HandleFunc(pattern+"/{$}", serve)
	}
	for suffix, mode := range map[string]gateway.Mode{"": "", "/all": gateway.ModeAll, "/search": gateway.ModeSearch, "/lean": gateway.ModeLean} {
		handle("/mcp"+suffix, func(*http.Request) gateway.Route { return gateway.Route{Mode: mode} })
		handle("/mcp/profiles/{name}"+suffix, func(r *http.Request) gateway.Route { return gateway.Route{Profile: r.PathValue("name"), Mode: mode} })
	}
	handle("/mcp/servers/{name}", func(r *http.Request) gateway.Route { return gateway.Route{Server: r.PathValue("name")} })
}

// Close lets the calls in flight finish until ctx ends, and then ends them and
// every stream and session.
func (e *Endpoint) Close(ctx context.Context) {
	e.draining.Store(true)
	for e.active.Load() > 0 {
		if !wake.Sleep(ctx, 10*time.Millisecond) {
			break
		}
	}
	e.cancel(errShuttingDown)
	e.sessions.close()
	e.parking.close()
	e.wg.Wait()
}

// serveHTTP identifies the caller of a request that is for this replica, and serves it.
func (e *Endpoint) serveHTTP(w http.ResponseWriter, r *http.Request, route gateway.Route) {
	if e.Peers != nil {
		forwarded := e.Peers.Forward(w, r, nil, sessionHandle(r))
		if forwarded {
			return
		}
	}
	caller, err := e.identify(r, route)
	if err != nil {
		refuse(w, nil, err)
		return
	}
	e.serveCaller(w, r, caller)
}

// serveCaller hands a request to the transport that its method and headers ask for.
func (e *Endpoint) serveCaller(w http.ResponseWriter, r *http.Request, caller gateway.Caller) {
	switch {
	case r.Method == http.MethodPost:
		e.post(w, r, caller)
	case r.Method == http.MethodGet && strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		e.serveSocket(w, r, caller)
	case r.Method == http.MethodGet && r.Header.Get(wire.HeaderSession) != "":
		e.serveStream(w, r, caller)
	case r.Method == http.MethodGet && r.Header.Get(wire.HeaderVersion) == "" && strings.Contains(r.Header.Get("Accept"), eventStream):
		e.serveSSE(w, r, caller)
	case r.Method == http.MethodDelete && r.Header.Get(wire.HeaderSession) != "":
		e.endSession(w, r, caller)
	default:
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "This is an MCP endpoint: give its address to an MCP client.", http.StatusMethodNotAllowed)
	}
}

func (e *Endpoint) identify(r *http.Request, route gateway.Route) (caller gateway.Caller, err error) {
	caller.Route = route
	caller.Route.MaxTools, err = maxToolsOf(r)
	if err != nil {
		return caller, err
	}
	caller.Identity, err = e.Auth.Identify(r)
	if errors.Is(err, auth.ErrNoToken) && e.NoAuth {
		caller.Identity, err = auth.Anonymous(), nil
	}
	if err != nil {
		return caller, err
	}
	if r.Header[auth.AgentHeader] != nil {
		caller.Identity = caller.AsAgent()
	}
	if route.Profile != "" {
		caller.Identity = caller.InProfile(route.Profile)
	}
	caller.Project, caller.MayClone = e.projectOf(r, caller.Identity)
	return caller, e.Gateway.View(&caller).Check()
}

// refuse turns a request away at the level of HTTP.
func refuse(w http.ResponseWriter, id wire.Raw, err error) {
	status := fault.KindOf(err).Status()
	refusal, ok := errors.AsType[*wire.Error](err)
	switch {
	case ok:
		status = http.StatusBadRequest
	case errors.As(err, new(*wire.TooLargeError)):
		status = http.StatusRequestEntityTooLarge
	}
	auth.SetHeaders(w.Header(), err)
	if !ok {
		refusal = wire.Errorf(wire.CodeInvalidRequest, "%v", err)
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(refusalTimeout)) // Every real writer has one.
	w.Header()["Content-Type"] = jsonType
	w.WriteHeader(status)
	_, _ = w.Write((&wire.Message{ID: id, Error: refusal}).Encode()) // The client has gone, and nobody else needs to know.
}

var jsonType = []string{"application/json"}
