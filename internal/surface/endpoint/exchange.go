package endpoint

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// maxExchanges bounds the requests that one session has open.
const maxExchanges = 4096

// An exchange is one request from a client, until it is answered.
type exchange struct {
	session   *session
	request   *wire.Message
	header    http.Header // the Mcp-Param headers of a modern HTTP request
	out       messageSink
	caller    gateway.Caller
	ctx       context.Context
	cancel    context.CancelCauseFunc
	overLimit bool
	// isUncounted says that the rate limit has not counted the request, as it does one that came alone over HTTP.
	isUncounted bool
	// requestRoom and answerRoom are what the two messages take of limits.bufferedBytes.
	requestRoom *share.Lease
	answerRoom  heldRoom
}

// beginExchange registers a request, so that a cancellation that follows finds it.
func (s *session) beginExchange(m *wire.Message, out messageSink) *exchange {
	x := &exchange{session: s, request: m, out: out, isUncounted: s.socket}
	x.ctx, x.cancel = context.WithCancelCause(s.ctx)
	if m.Method != wire.Listen {
		s.endpoint.active.Add(1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy++
	x.caller, x.overLimit = s.caller, s.busy > maxExchanges
	x.caller.Client.Link = x
	if s.ID != "" {
		put(&s.exchanges, string(m.ID), x)
	}
	return x
}

// end releases what beginExchange registered. It is called once the answer has
// been written.
func (x *exchange) end() {
	s := x.session
	x.cancel(nil)
	x.requestRoom.Release()
	x.answerRoom.release()
	if x.request.Method != wire.Listen {
		s.endpoint.active.Add(-1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.exchanges[string(x.request.ID)] == x {
		delete(s.exchanges, string(x.request.ID))
	}
	s.busy, s.lastUsed = s.busy-1, time.Now()
}

// Notify sends the client a notification about this request.
func (x *exchange) Notify(method string, params wire.Object) {
	if method != wire.NotifyLog || !x.caller.Client.Modern || x.caller.Client.LogLevel != "" {
		x.out.send(&wire.Message{Method: method, Params: params})
	}
}

// Ask puts a server's request to a legacy client. A modern client that can be
// asked anything is reached through a parked call instead.
func (x *exchange) Ask(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
	if x.caller.Client.Modern {
		return nil, wire.Errorf(wire.CodeMethodNotFound, "the client does not support %s", method)
	}
	return x.session.ask(ctx, x.out, method, params)
}

// answer handles the request. It returns nil if the client cancelled it.
func (x *exchange) answer() *wire.Message {
	result, err := x.handle()
	cause := context.Cause(x.ctx)
	switch {
	case errors.Is(err, errCancelled), errors.Is(cause, errCancelled), errors.Is(cause, context.Canceled):
		return nil
	case err == nil:
		return &wire.Message{ID: x.request.ID, Result: result}
	case cause != nil:
		err = fault.Unavailable.Errorf("%w; the call may have run", cause)
	}
	return &wire.Message{ID: x.request.ID, Error: x.toRPCError(err)}
}

// handle makes the checks that both eras share, and passes the request to its
// own era's handler.
func (x *exchange) handle() (wire.Object, error) {
	e := x.session.endpoint
	switch refusal := x.request.CheckRouting(); {
	case refusal != nil:
		return nil, refusal
	case e.draining.Load() && !isParked(wire.String(x.request.Params.Get("requestState"))): // That call has begun.
		return nil, fault.Unavailable.Errorf("the gateway is shutting down, so the request did not run")
	case x.overLimit:
		return nil, fault.Exhausted.Errorf("this session already has %d requests open", maxExchanges)
	case x.isUncounted:
		if err := e.Auth.Throttle(x.caller.Identity); err != nil {
			return nil, err
		}
	}
	if x.session.ID == "" { // A lasting session is itself ended by a revocation or a shutdown.
		defer x.caller.OnRevoke(func() { x.cancel(auth.ErrRevoked) })()
		defer context.AfterFunc(e.ctx, func() { x.cancel(errShuttingDown) })()
	}
	if isModern(x.request) {
		return x.handleModern()
	}
	return x.handleLegacy()
}

// toRPCError turns an error into what a client of this era expects.
func (x *exchange) toRPCError(err error) *wire.Error {
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		code := refusal.Code
		switch modern := x.caller.Client.Modern; {
		case modern && code == wire.CodeResourceNotFound:
			code = wire.CodeInvalidParams
		case !modern && code == wire.CodeInvalidParams && x.request.Method == wire.ReadResource && wire.Get(refusal.Data, "uri") != nil:
			code = wire.CodeResourceNotFound
		}
		return &wire.Error{Code: code, Message: refusal.Message, Data: refusal.Data}
	}
	switch fault.KindOf(err) {
	case fault.Internal:
		slog.Error("a request failed", "method", x.request.Method, "error", err)
		return wire.Errorf(wire.CodeInternal, "the request failed inside Patchbay; its log has the cause")
	case fault.Invalid, fault.NotFound, fault.Forbidden, fault.Conflict:
		return wire.Errorf(wire.CodeInvalidParams, "%v", err)
	default:
		return wire.Errorf(wire.CodeInternal, "%v", err)
	}
}

// listMethods says what each list method returns.
var listMethods = map[string]struct {
	kind   catalog.Kind
	member string
}{
	wire.ListTools:     {kind: catalog.Tool, member: "tools"},
	wire.ListPrompts:   {kind: catalog.Prompt, member: "prompts"},
	wire.ListResources: {kind: catalog.Resource, member: "resources"},
	wire.ListTemplates: {kind: catalog.Template, member: "resourceTemplates"},
}

// handleShared handles the methods that both eras share.
func (x *exchange) handleShared(ctx context.Context, caller *gateway.Caller, m *wire.Message) (wire.Object, error) {
	g := x.session.endpoint.Gateway
	list, isList := listMethods[m.Method]
	if !isList {
		return g.Do(ctx, caller, gateway.Request{Method: m.Method, Params: m.Params, Header: x.header, Keeper: &x.answerRoom})
	}
	// Many clients read only the first page, so there is only one.
	if wire.String(m.Params.Get("cursor")) != "" {
		return nil, fault.Invalid.Errorf("unknown cursor: every list has a single page")
	}
	g.NoteClient(caller)
	view := g.Discover(ctx, caller)
	if caller.Route.Server != "" && caller.Client.Modern && wire.Get(view.Capabilities(), strings.Split(m.Method, "/")[0]) == nil {
		return nil, notFound(m.Method)
	}
	x.session.listWatch().served(view, list.kind)
	if list.kind == catalog.Prompt {
		return wire.Object{wire.Field(list.member, view.ListPrompts(ctx))}, nil
	}
	return wire.Object{wire.Field(list.member, view.List(list.kind))}, nil
}

func notFound(method string) error {
	return wire.Errorf(wire.CodeMethodNotFound, "method not found: %.100s", method)
}

// greeting returns what initialize and server/discover have in common.
func (x *exchange) greeting(view *gateway.View) wire.Object {
	greeting := wire.Object{wire.Field("capabilities", view.Capabilities())}
	text := view.Instructions(x.session.instructions, int(x.session.endpoint.Gateway.Config().Limits.InstructionsSize))
	if text != "" {
		greeting = greeting.With("instructions", wire.Quote(text))
	}
	return greeting
}
