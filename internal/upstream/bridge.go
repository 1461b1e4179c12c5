package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// maxRounds bounds how often a modern server may ask for input in one call.
const maxRounds = 32

// Call forwards a request, translating it if the server is of the other era.
// An error of type *wire.Error is the server's own answer. After any other,
// except ErrNotSent and a *RefusedError, the request may have run.
func (c *Conn) Call(ctx context.Context, r *Request) (wire.Object, error) {
	switch {
	case !c.modern():
		return c.callLegacy(ctx, r)
	case r.Client.Modern:
		return c.forward(ctx, r, r.Params)
	}
	return c.callModern(ctx, r)
}

// Notify forwards a notification to a legacy server. Modern ones take none.
func (c *Conn) Notify(method string, params wire.Object) {
	if !c.modern() {
		_ = c.transport.send(&wire.Message{Method: method, Params: params}, nil) // Nobody waits on it.
	}
}

// forward sends one request on a client's behalf and waits for its answer. It
// adapts params to the server's era, but leaves the result as it is.
func (c *Conn) forward(ctx context.Context, r *Request, params wire.Object) (wire.Object, error) {
	call := &call{client: r.Client, user: r.User, keeper: r.Keeper, modern: c.modern()}
	if token := params.Get("_meta", "progressToken"); wire.Present(token) {
		call.progressToken = token
	}
	switch {
	case call.modern:
		params, call.header = withClient(params, r.Client), mirrorHeaders(r)
	case r.Client.Modern:
		params = wire.LegacyParams(params)
	}
	if r.Method != wire.CallTool {
		call.task = wire.String(params.Get("taskId"))
	}
	if err := c.sendRequest(call, r.Method, params); err != nil {
		return nil, err
	}
	return c.await(ctx, call)
}

// withClient adds what a modern request says about its client.
func withClient(params wire.Object, client *Client) wire.Object {
	if client.Modern && params.Get("_meta", wire.MetaVersion) != nil {
		return params
	}
	meta := params.Meta().With(wire.MetaVersion, wire.Quote(wire.Modern)).
		With(wire.MetaCapabilities, wire.Split(client.Capabilities).Without("tasks").Raw())
	if client.Info != nil {
		meta = meta.With(wire.MetaClientInfo, client.Info)
	}
	if client.LogLevel != "" {
		meta = meta.With(wire.MetaLogLevel, wire.Quote(client.LogLevel))
	}
	return params.WithMeta(meta.WithDefault(wire.MetaClientInfo, Self()))
}

// mirrorHeaders returns the client's Mcp-Param headers, together with those
// that the tool's schema says to copy from the arguments.
func mirrorHeaders(r *Request) http.Header {
	if r.Tool == nil || len(r.Tool.Mirrors) == 0 {
		return r.Header
	}
	header := http.Header{}
	maps.Copy(header, r.Header)
	for _, m := range r.Tool.Mirrors {
		if value, ok := m.Value(r.Params.Get("arguments")); ok {
			header.Set(m.Header, wire.EncodeHeader(value))
		}
	}
	return header
}

// callLegacy forwards a request from a client of either era to a legacy server.
func (c *Conn) callLegacy(ctx context.Context, r *Request) (wire.Object, error) {
	if r.Client.Modern && wire.Present(r.Params.Get("requestState")) {
		// Dropping it would run the call a second time.
		return nil, wire.Errorf(wire.CodeInvalidParams, "the requestState is not one that this server gave")
	}
	if r.Client.LogLevel != "" {
		c.lowerLogLevel(ctx, r.Client.LogLevel)
	}
	if r.Tool != nil && r.Tool.NeedsTask && (r.Client.Modern || r.Params.Get("task") == nil) {
		return c.runLegacyTask(ctx, r)
	}
	return c.forward(ctx, r, r.Params)
}

// lowerLogLevel has a legacy server log at the most detailed level that any of
// its clients has asked for. Each client's own level is applied when a message
// is passed on.
func (c *Conn) lowerLogLevel(ctx context.Context, level string) {
	c.mu.Lock()
	enough := c.logLevel != "" && wire.Severity(c.logLevel) <= wire.Severity(level)
	if !enough {
		c.logLevel = level
	}
	c.mu.Unlock()
	if enough || wire.Get(c.hello.Load().Capabilities, "logging") == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := c.request(ctx, wire.SetLevel, wire.Object{wire.Field("level", wire.Quote(level))}); err != nil {
		c.spec.Log.Printf("%s: %v", wire.SetLevel, err)
	}
}

// callModern serves a client that knows nothing of input_required: it turns
// each input request into a real one, and repeats the call with the answers.
func (c *Conn) callModern(ctx context.Context, r *Request) (wire.Object, error) {
	r = c.withRootsCapability(r)
	original := r.Params.Without("task")
	params := original
	for round := range maxRounds {
		result, err := c.forward(ctx, r, params)
		switch {
		case needsTasks(err) && wire.Get(r.Client.Capabilities, "extensions", wire.TasksExtension) == nil:
			extensions := wire.Split(wire.Get(r.Client.Capabilities, "extensions"))
			r = withCapability(r, "extensions", extensions.With(wire.TasksExtension, wire.Raw("{}")).Raw())
			continue
		case err != nil && round > 0:
			return nil, mayHaveRun(err)
		case err != nil:
			return nil, err
		}
		switch wire.ResultType(result) {
		case wire.ResultTask:
			return c.awaitModernTask(ctx, r, result)
		case wire.ResultInputRequired:
		default:
			return result, nil
		}
		params = original
		if state := result.Get("requestState"); wire.Present(state) {
			params = params.With("requestState", state)
		}
		if requests := wire.Split(result.Get("inputRequests")); len(requests) > 0 {
			responses, err := c.collectInput(ctx, r.Client, requests)
			if err != nil {
				return nil, err
			}
			params = params.With("inputResponses", responses.Raw())
		} else if !wake.Sleep(ctx, backoff(round)) {
			return nil, context.Cause(ctx)
		}
	}
	return nil, fmt.Errorf("the server was still asking for input after %d rounds", maxRounds)
}

// withRootsCapability declares the roots capability for a client if Patchbay
// answers roots/list in its place.
func (c *Conn) withRootsCapability(r *Request) *Request {
	if c.spec.Root == "" {
		return r
	}
	return withCapability(r, "roots", wire.Raw("{}"))
}

func withCapability(r *Request, name string, value wire.Raw) *Request {
	request, client := *r, *r.Client
	client.Capabilities, request.Client = wire.Split(client.Capabilities).With(name, value).Raw(), &client
	return &request
}

// needsTasks reports whether a server refused a call because its client did not
// declare the tasks extension.
func needsTasks(err error) bool {
	e, ok := errors.AsType[*wire.Error](err)
	return ok && e.Code == wire.CodeMissingCapability && wire.Get(e.Data, "requiredCapabilities", "extensions", wire.TasksExtension) != nil
}

// mayHaveRun strips from err the marks that say a request never reached the
// server. It is for a call of which an earlier request did reach it, so that
// nobody repeats the call.
func mayHaveRun(err error) error {
	if errors.Is(err, ErrNotSent) || errors.As(err, new(*RefusedError)) {
		return errors.New(err.Error())
	}
	return err
}

// collectInput puts each of a modern server's input requests to the client, and
// returns the answers under the requests' names.
func (c *Conn) collectInput(ctx context.Context, client *Client, requests wire.Object) (wire.Object, error) {
	var responses wire.Object
	for _, request := range requests {
		response, err := c.ask(ctx, client, wire.String(wire.Get(request.Value, "method")), wire.Split(wire.Get(request.Value, "params")))
		if err != nil {
			// The cause is not wrapped, or a *wire.Error in it would pass for the server's own.
			return nil, errors.New("the server needs input that the client did not give: " + err.Error())
		}
		responses = append(responses, wire.Field(request.Name(), response.Raw()))
	}
	return responses, nil
}
