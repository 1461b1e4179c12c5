package gateway

import (
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/telemetry"
)

// Traceparent is the member of _meta, and the HTTP header, that carries a trace.
const Traceparent = "traceparent"

// Traces reports whether calls get spans.
func (g *Gateway) Traces() bool { return g.Tracer != nil }

// startSpan puts a span between the client's and the server's.
func (g *Gateway) startSpan(r *Request) *telemetry.Span {
	meta := r.Params.Meta()
	span := g.Tracer.Start(wire.String(meta.Get(Traceparent)))
	r.Params = r.Params.WithMeta(meta.With(Traceparent, wire.Quote(span.Traceparent())))
	return span
}
