package endpoint

import (
	"context"
	"net/http"

	"github.com/patchbay/patchbay/internal/gateway"
)

// Private serves /mcp to one caller, whom it does not authenticate: that is up to
// whoever serves the handler. end cuts the calls short and ends the sessions.
func Private(o Options, caller func(context.Context) (*gateway.Caller, error)) (_ http.Handler, end func()) {
	e := New(o)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, err := caller(r.Context())
		if err != nil {
			refuse(w, nil, err)
			return
		}
		e.serveCaller(w, r, *c)
	})
	return handler, func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		e.Close(ended)
	}
}
