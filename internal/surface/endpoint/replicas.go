package endpoint

import (
	"cmp"
	"net/http"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
)

// sessionHandle returns the id of the session that a request belongs to, if any.
func sessionHandle(r *http.Request) string {
	return cmp.Or(r.Header.Get(wire.HeaderSession), r.URL.Query().Get(paramSession))
}

// stateHandle returns the handle of the parked call or the cut result that a
// request outside a session asks for, if any.
func stateHandle(m *wire.Message) string {
	if m.Method == wire.CallTool && wire.String(m.Params.Get("name")) == "read_result" {
		return wire.String(m.Params.Get("arguments", "handle"))
	}
	return wire.String(m.Params.Get("requestState"))
}

// adoptTrace moves a traceparent from its HTTP header to where MCP carries it.
func adoptTrace(r *http.Request, m *wire.Message) {
	if parent := r.Header.Get(gateway.Traceparent); parent != "" && m.IsRequest() {
		m.Params = m.Params.WithMeta(m.Params.Meta().WithDefault(gateway.Traceparent, wire.Quote(parent)))
	}
}
