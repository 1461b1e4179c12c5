package gateway

import (
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/telemetry"
)

// Traceparent is the member of _meta, and the HTTP header, that carries a trace.
const Traceparent = "traceparent"

// Traces reports whether calls get spans.
func (g *Gateway) Traces() bool { return g.tracer != nil }

// startSpan puts a span between the client's and the server's.
func (g *Gateway) startSpan(r *Request) *telemetry.Span {
	meta := r.Params.Meta()
	span := g.tracer.Start(wire.String(meta.Get(Traceparent)))
	r.Params = r.Params.WithMeta(meta.With(Traceparent, wire.Quote(span.Traceparent())))
	return span
}

// finishSpan says what was called and how it went, but nothing that was said.
func (g *Gateway) finishSpan(span *telemetry.Span, c *Caller, r Request, t *target, result wire.Object, err error) {
	span.Name = r.Method
	span.Set("mcp.method.name", r.Method)
	span.Set("user.name", c.UserName)
	if t.server != nil {
		span.Set("patchbay.server", t.server.Name)
	}
	if r.Method == wire.CallTool && t.entry != nil {
		span.Name = r.Method + " " + t.entry.Name
		span.Set("gen_ai.tool.name", t.entry.Name)
	}
	var errorType string
	switch {
	case fault.KindOf(err) == fault.Forbidden:
		errorType = "denied"
	case err != nil:
		errorType = "failed"
	case wire.IsTrue(result.Get("isError")):
		errorType = "tool_error"
	}
	g.tracer.Finish(span, errorType)
}
