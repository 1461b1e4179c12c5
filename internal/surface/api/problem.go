package api

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// problem returns what a caller may be told of an error.
func problem(ctx context.Context, err error) huma.StatusError {
	scrubErrors()
	if ready, ok := errors.AsType[huma.StatusError](err); ok {
		return ready
	}
	kind := fault.KindOf(err)
	switch {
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
	_ = json.NewEncoder(w).Encode(p) // It fails only if the client has gone.
}

// scrubErrors has huma report a bad request as 400, naming the member and never
// its value, which may be a secret. The hook that huma offers for this is a
// global, so it is set once, before the first use.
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
