package api

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/patchbay/patchbay/internal/operation"
)

// DaemonStatus is the body of GET /status.
type DaemonStatus = operation.DaemonStatus

func (a *API) daemonRoutes() {
	ops := a.ops.Daemon
	route(a, endpoint{pattern: "GET /status", summary: "Describe the daemon"}, ops.Status, noInput)
	action(a, endpoint{pattern: "POST /shutdown", summary: "Stop the daemon"}, ops.Stop, noInput)
	// The document is part of the daemon's description.
	jsonRoute(a, endpoint{pattern: "GET /openapi.json", summary: "Get this document"}, ops.Status.Declaration,
		func(context.Context, operation.Caller, *none) (json.RawMessage, error) {
			return json.Marshal(a.huma.OpenAPI())
		})
}

// serveMetrics is outside Prefix, at the path where Prometheus looks.
func (a *API) serveMetrics(w http.ResponseWriter, r *http.Request) {
	identity, err := a.auth.Identify(r)
	if err != nil {
		WriteProblem(w, err)
		return
	}
	metrics, err := a.ops.Daemon.Metrics.Do(r.Context(), operation.By(identity), none{})
	if err != nil {
		WriteProblem(w, err)
		return
	}
	metrics.ServeHTTP(w, r)
}
