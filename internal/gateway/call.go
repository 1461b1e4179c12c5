package gateway

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/telemetry"
	"github.com/patchbay/patchbay/internal/upstream"
)

// maxAttempts bounds how often a request that never left is sent again.
const maxAttempts = 4

// A Request is an MCP request for a server to answer.
type Request struct {
	Method string
	Params wire.Object
	// Header has the Mcp-Param headers of a modern HTTP request, which must
	// agree with the arguments. It is nil for any other request.
	Header http.Header
	// Keeper, if set, holds the room of a large result until it has been written.
	Keeper upstream.Keeper

	// maxRisk is the highest risk that the tool may have, or 0 for any.
	maxRisk catalog.Risk
	// isScripted says that maxRisk is that of a script.
	isScripted bool
}

// A call is one request on its way through the gateway.
type call struct {
	Request
	gateway *Gateway
	caller  *Caller
	// view is what the caller saw at the start of the latest attempt, and target
	// is what the request was then found to be about.
	view   *View
	target target
	// decision is the authorizer's latest on the call.
	decision access.Decision
	// approvedTool identifies the tool for which a person approved the call.
	approvedTool string
	// isBudgeted says that the call has been counted against the caller's budgets.
	isBudgeted bool
}

// CallTool calls a tool by the name that it has on the caller's route.
// arguments is one line of valid JSON, or nil.
func (g *Gateway) CallTool(ctx context.Context, caller *Caller, name string, arguments wire.Raw) (wire.Object, error) {
	return g.Do(ctx, caller, Request{Method: wire.CallTool, Params: callParams(name, arguments)})
}

func callParams(name string, arguments wire.Raw) wire.Object {
	if !wire.Present(arguments) {
		arguments = emptyObject
	}
	return wire.Object{wire.Field("name", wire.Quote(name)), wire.Field("arguments", arguments)}
}

// Do takes a request through every step, and returns a result in the caller's
// era. An error is a *wire.Error, or is marked by package fault, or is the
// cause with which ctx ended.
func (g *Gateway) Do(ctx context.Context, caller *Caller, request Request) (wire.Object, error) {
	if err := g.Activity.WaitForRoom(ctx); err != nil {
		return nil, err
	}
	c := call{Request: request, gateway: g, caller: caller}
	began := time.Now()
	var span *telemetry.Span
	if g.Traces() {
		span = g.startSpan(&c.Request)
	}

	result, err := c.run(ctx)
	if errors.Is(err, errNeedsApproval) {
		result, err = c.runOnceApproved(ctx)
	}
	result, err = hideSecrets(g.Secrets, result, err)
	if err == nil {
		c.teach(result)
	}

	c.refundIfDenied(err)
	finished := c.finished(began, result, err)
	if c.isWorthLogging(err) {
		g.Activity.RecordRequest(ctx, finished)
	}
	if span != nil {
		finished.FinishSpan(g.Tracer, span)
	}
	return c.answer(result, err)
}

// run makes attempts until one has an outcome. It repeats only a request that
// is known not to have left, as when its server was replaced just then.
func (c *call) run(ctx context.Context) (wire.Object, error) {
	for attempt := 1; ; attempt++ {
		if err := c.resolve(); err != nil {
			return c.runProjectPrompt(ctx, err)
		}
		if err := c.authorize(); err != nil {
			return nil, err
		}
		if err := c.admitToBudget(); err != nil {
			return nil, err
		}
		if c.target.server.IsBuiltin() {
			return c.runBuiltin(ctx)
		}
		result, err := c.forward(ctx)
		switch {
		case err == nil:
			return c.rewriteNames(result), nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case !errors.Is(err, upstream.ErrNotSent):
			return nil, err
		case attempt == maxAttempts:
			return nil, unavailable(c.target.server, err)
		}
	}
}

// forward sends the request to the caller's instance of the target's server.
func (c *call) forward(ctx context.Context) (wire.Object, error) {
	instance, err := c.view.connect(ctx, c.target.server)
	if err != nil {
		return nil, err
	}
	defer instance.Release()

	// The connection that serves the call has the last word on what it offers.
	if instance.offer != c.target.server.Offer {
		current := *c.target.server
		current.Offer = instance.offer
		current.State = catalog.Ready
		if err := c.view.lookUpEntry(&c.target, &current); err != nil {
			return nil, err
		}
		if err := c.authorize(); err != nil {
			return nil, err
		}
	}

	request := &upstream.Request{
		Method: c.Method,
		Params: c.paramsForServer(),
		Client: &c.caller.Client,
		Header: c.Header,
		User:   c.caller.UserID,
		Keeper: c.Keeper,
	}
	if c.Method == wire.CallTool {
		request.Tool = c.target.entry.Item
		if err := c.checkParamHeaders(request.Tool); err != nil {
			return nil, err
		}
	}
	result, err := instance.conn.Call(ctx, request)
	if refused := instance.NoteCall(err); refused {
		return nil, unavailable(instance.DescribeRefusal(err), err)
	}
	if err != nil {
		return c.explainFailure(err)
	}
	return result, nil
}

// checkParamHeaders makes sure that a request's Mcp-Param headers say the same as its arguments.
func (c *call) checkParamHeaders(tool *upstream.Item) error {
	if c.Header == nil {
		return nil
	}
	for _, mirror := range tool.Mirrors {
		if err := mirror.Check(c.Header, c.Params.Get("arguments")); err != nil {
			return err
		}
	}
	return nil
}

// explainFailure turns a connection's error into what the caller should hear.
func (c *call) explainFailure(err error) (wire.Object, error) {
	answered, isAnswer := errors.AsType[*wire.Error](err)
	switch {
	case errors.Is(err, upstream.ErrNotSent):
		return nil, err
	case errors.As(err, new(*upstream.RefusedError)):
		return nil, unavailable(c.target.server, err)
	case !isAnswer:
		return nil, &toolFailure{fault.Unavailable.Errorf(
			"The server %q did not complete the call: %v. The call may have run; check its effect before repeating it.", c.target.server.Name, err)}
	case c.Method == wire.Complete && answered.Code == wire.CodeMethodNotFound && c.caller.Route.isMerged():
		return noCompletions, nil // It was another server that made the route advertise completions.
	}
	return nil, answered
}

var noCompletions = wire.Object{wire.Field("completion", wire.Raw(`{"values":[]}`))}

// finished describes the call for the activity log and for its span.
func (c *call) finished(began time.Time, result wire.Object, err error) activity.Request {
	t := &c.target
	finished := activity.Request{
		By:           c.caller.Identity,
		Began:        began,
		Method:       c.Method,
		Tool:         t.ownName(),
		ToolExists:   c.Method == wire.CallTool && t.entry != nil,
		PromptExists: c.Method == wire.GetPrompt && t.entry != nil,
		Arguments:    c.Params.Get("arguments"),
		Decision:     c.decision.Note,
		ClientInfo:   c.caller.Client.Info,
		Project:      c.caller.Project,
		IsToolCall:   c.Method == wire.CallTool,
		Result:       result,
		Err:          err,
	}
	if t.server != nil {
		finished.Server = t.server.Name
	}
	if t.server == nil || t.server.IsBuiltin() {
		finished.Keys = c.gateway.keysIn(finished.Tool, finished.Arguments)
	}
	return finished
}

// isWorthLogging leaves out completions and polls of a task, which come with
// every keystroke or second, and a call that was logged as the one it relayed to.
func (c *call) isWorthLogging(err error) bool {
	t := &c.target
	isNoise := c.Method == wire.Complete || c.Method == wire.GetTask
	namedNothing := t.server == nil && t.calledAs == ""
	wasRelayed := err == nil && t.entry != nil && t.server.IsBuiltin() && c.view.cache.builtins.tools[t.name].Relays
	return !isNoise && !namedNothing && !wasRelayed
}

// answer puts the outcome into the form that the caller expects.
func (c *call) answer(result wire.Object, err error) (wire.Object, error) {
	if err == nil {
		if !c.caller.Client.Modern {
			result = wire.ForLegacy(result, c.target.entry != nil && c.target.entry.WrapsOutput())
		}
		return result, nil
	}
	if c.caller.Denied != nil && fault.KindOf(err) == fault.Forbidden {
		c.caller.Denied()
	}
	if _, isFailure := errors.AsType[*toolFailure](err); isFailure && c.Method == wire.CallTool {
		return wire.ErrorResult(err.Error()), nil
	}
	return nil, err
}
