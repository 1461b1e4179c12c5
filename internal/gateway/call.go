package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/telemetry"
	"github.com/patchbay/patchbay/internal/upstream"
)

// maxSends bounds how often a request that never left is sent again.
const maxSends = 4

// A Request is an MCP request for a server to answer.
type Request struct {
	Method string
	Params wire.Object
	// Header has the Mcp-Param headers of a modern HTTP request, which must
	// agree with the arguments. It is nil for any other.
	Header http.Header

	// standIn, if set, runs in place of the built-in tool.
	standIn func(context.Context, *Invocation) (wire.Object, error)

	maxRisk  catalog.Risk // of the tool, or 0 for any
	approved string       // the tool for which a person approved the call
}

// A failure is an error in carrying out a valid request. For a tool it becomes
// a result, so that the model reads it.
type failure struct{ error }

func (f *failure) Unwrap() error { return f.error }

// CallTool calls a tool by the name that it has on the caller's route.
// arguments is one line of valid JSON, or nil.
func (g *Gateway) CallTool(ctx context.Context, c *Caller, name string, arguments wire.Raw) (wire.Object, error) {
	return g.Do(ctx, c, Request{Method: wire.CallTool, Params: callParams(name, arguments)})
}

func callParams(name string, arguments wire.Raw) wire.Object {
	if !wire.Present(arguments) {
		arguments = nothing
	}
	return wire.Object{wire.Field("name", wire.Quote(name)), wire.Field("arguments", arguments)}
}

// Do takes a request through every step, and returns a result in the caller's
// era. An error is a *wire.Error, or is marked by package fault, or is the
// cause with which ctx ended.
func (g *Gateway) Do(ctx context.Context, c *Caller, r Request) (wire.Object, error) {
	if err := g.activity.WaitForRoom(ctx); err != nil {
		return nil, err
	}
	began := time.Now()
	var t target
	var span *telemetry.Span
	if g.Traces() {
		span = g.startSpan(&r)
	}
	result, err := g.do(ctx, c, r, &t)
	if q, asks := errors.AsType[*question](err); asks {
		result, err = g.ask(ctx, c, r, &t, q)
	}
	result, err = g.conceal(result, err)
	g.record(ctx, c, r, &t, began, result, err)
	if span != nil {
		g.finishSpan(span, c, r, &t, result, err)
	}
	if c.Denied != nil && fault.KindOf(err) == fault.Forbidden {
		c.Denied()
	}
	if _, failed := errors.AsType[*failure](err); failed && r.Method == wire.CallTool {
		return wire.ErrorResult(err.Error()), nil
	}
	if err == nil && !c.Client.Modern {
		result = wire.ForLegacy(result, t.entry != nil && t.entry.WrapsOutput())
	}
	return result, err
}

func (g *Gateway) do(ctx context.Context, c *Caller, r Request, t *target) (wire.Object, error) {
	for sends := 1; ; sends++ {
		v := g.View(c)
		var err error
		if *t, err = g.resolve(v, r); err != nil {
			return nil, err
		}
		if err := v.screen(t, &r); err != nil {
			return nil, err
		}
		if t.server.IsBuiltin() {
			if r.Method == wire.Complete {
				return noCompletions, nil
			}
			return v.roster.builtin.run(ctx, c, *t, r)
		}
		result, err := g.forward(ctx, v, t, r)
		switch {
		case err == nil:
			return g.adapt(v, t, r, result), nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case !errors.Is(err, upstream.ErrNotSent):
			return nil, err
		case sends == maxSends:
			return nil, unavailable(t.server, err)
		}
		if errors.Is(err, upstream.ErrStopped) {
			g.reconciling.Lock()   // Wait for the server's successor.
			g.reconciling.Unlock() //nolint:staticcheck // See above.
		}
	}
}

// forward sends a request to the caller's instance of the target's server.
func (g *Gateway) forward(ctx context.Context, v *View, t *target, r Request) (wire.Object, error) {
	sl, state, err := v.connect(ctx, t.server)
	if err != nil {
		return nil, err
	}
	defer sl.release()
	// The connection that serves the call has the last word on what it offers.
	if offer := sl.offerOf(state.Listing); offer != t.server.Offer {
		current := *t.server
		current.Offer, current.State = offer, catalog.Ready
		if err := v.rebind(t, &current); err != nil {
			return nil, err
		}
		if err := v.screen(t, &r); err != nil {
			return nil, err
		}
	}
	request := &upstream.Request{Method: r.Method, Params: t.rename(r), Client: &v.caller.Client, Header: r.Header}
	if r.Method == wire.CallTool {
		request.Tool = t.entry.Item
		for _, mirror := range request.Tool.Mirrors {
			if r.Header == nil {
				break
			} else if err := mirror.Check(r.Header, r.Params.Get("arguments")); err != nil {
				return nil, err
			}
		}
	}
	result, err := state.Conn.Call(ctx, request)
	if refusal := sl.judgeCall(err); refusal != nil {
		return nil, refusal
	}
	switch {
	case err == nil, errors.Is(err, upstream.ErrNotSent):
		return result, err
	case errors.As(err, new(*upstream.RefusedError)):
		return nil, unavailable(t.server, err)
	}
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		if r.Method == wire.Complete && refusal.Code == wire.CodeMethodNotFound && v.caller.Route.Server == "" {
			return noCompletions, nil // Another server made the route advertise them.
		}
		return nil, refusal
	}
	return nil, &failure{fault.Unavailable.Errorf(
		"The server %q did not complete the call: %v. The call may have run; check its effect before repeating it.", t.server.Name, err)}
}

var noCompletions = wire.Object{wire.Field("completion", wire.Raw(`{"values":[]}`))}

// connect returns the caller's instance of a server, leased and ready.
func (v *View) connect(ctx context.Context, listed *catalog.Server) (*slot, *upstream.State, error) {
	if err := v.caller.Require(auth.Use); err != nil {
		return nil, nil, err
	}
	s := v.running(listed)
	if s.disabled {
		return nil, nil, fault.Conflict.Errorf("the server %q is disabled", s.name)
	}
	if s.quarantined {
		return nil, nil, forbid("The server %q is quarantined until an admin approves it.\n%s", s.name, listed.ReviewAction())
	}
	sl, err := s.lease(ctx, s.scopeOf(v.caller.scope()), v.caller.owner())
	if err == nil {
		var state *upstream.State
		if state, err = sl.instance.Await(ctx); err == nil {
			return sl, state, nil
		}
		sl.release()
	}
	if errors.Is(err, upstream.ErrStopped) {
		return nil, nil, errReplaced
	}
	return nil, nil, unavailable(s.describe(v.caller.scope()), err)
}

// errReplaced says that a server was stopped before a request was sent to it.
var errReplaced = fmt.Errorf("%w, so %w", upstream.ErrStopped, upstream.ErrNotSent)

func unavailable(s *catalog.Server, cause error) error {
	next := s.Health().Action
	if next != "" {
		next = "\n" + next
	}
	return &failure{fault.Unavailable.Errorf("The server %q is not available, so the call did not run: %v%s", s.Name, cause, next)}
}
