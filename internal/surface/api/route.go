package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/operation"
)

const (
	// maxBody bounds a request's body, unless the route carries a message.
	maxBody     = 4 << 20
	bodyTimeout = time.Minute
)

// An endpoint is the HTTP side of a route.
type endpoint struct {
	// pattern is a method and a path, as in "GET /servers".
	pattern string
	summary string
	// status defaults to 200, or to 204 for a route that gives nothing.
	status int
	// carriesMessage bounds the body as an MCP message is, by limits.messageSize.
	carriesMessage bool
	// isOpaque says that the body passes on as bytes, so its Go type checks it and huma does not.
	isOpaque bool
	// claim, if set, names state that the request needs and another replica may hold.
	claim func(*http.Request, *auth.Identity) string
}

// none is the parameters of a route that takes nothing.
type none = operation.None

// body is a request or a response that is only a JSON body.
type body[T any] struct{ Body T }

// noInput translates the request of a route that takes nothing.
func noInput(*none) none { return none{} }

// wholeBody translates the request of a route whose body is the operation's input.
func wholeBody[In any](request *body[In]) In { return request.Body }

// route shows an operation as a route that answers with its output. input
// translates the request, whose parameters and body huma has read into a Request.
func route[Request, In, Out any](a *API, e endpoint, op operation.Op[In, Out], input func(*Request) In) {
	routeGiving(a, e, op, input, func(out Out) Out { return out })
}

// routeGiving is route for a body that is made from the operation's output.
func routeGiving[Request, In, Out, Body any](a *API, e endpoint, op operation.Op[In, Out], input func(*Request) In, render func(Out) Body) {
	jsonRoute(a, e, op.Declaration, func(ctx context.Context, c operation.Caller, request *Request) (rendered Body, err error) {
		out, err := op.Do(ctx, c, input(request))
		if err != nil {
			return rendered, err
		}
		return render(out), nil
	})
}

// action shows an operation as a route that answers 204.
func action[Request, In any](a *API, e endpoint, op operation.Op[In, none], input func(*Request) In) {
	register(a, e, op.Declaration, func(ctx context.Context, c operation.Caller, request *Request) (*none, error) {
		_, err := op.Do(ctx, c, input(request))
		return nil, err
	})
}

// listRoute shows an operation that gives a list as a route with pages. key
// gives an item's cursor, and render makes the body.
func listRoute[Item, List any](a *API, e endpoint, op operation.Op[none, []Item], key func(Item) string, render func([]Item, Page) List) {
	jsonRoute(a, e, op.Declaration, func(ctx context.Context, c operation.Caller, paging *Paging) (list List, err error) {
		items, err := op.Do(ctx, c, none{})
		if err != nil {
			return list, err
		}
		items, next, err := page(items, *paging, key)
		return render(items, next), err
	})
}

// jsonRoute adds a route whose handler calls the operation itself, because
// translating the request can fail, or the body depends on the request.
func jsonRoute[Request, Body any](
	a *API, e endpoint, op *operation.Declaration, handle func(context.Context, operation.Caller, *Request) (Body, error),
) {
	register(a, e, op, func(ctx context.Context, c operation.Caller, request *Request) (*body[Body], error) {
		rendered, err := handle(ctx, c, request)
		return &body[Body]{Body: rendered}, err
	})
}

type callerKey struct{}

// register adds a route for an operation. Its Response is in huma's terms.
func register[Request, Response any](
	a *API, e endpoint, op *operation.Declaration, handle func(context.Context, operation.Caller, *Request) (*Response, error),
) {
	scrubErrors()
	method, path, _ := strings.Cut(e.pattern, " ")
	described := huma.Operation{
		OperationID:     huma.GenerateOperationID(method, path, new(none)),
		Method:          method,
		Path:            path,
		Summary:         e.summary,
		Tags:            strings.Split(path, "/")[1:2],
		DefaultStatus:   e.status,
		MaxBodyBytes:    maxBody,
		BodyReadTimeout: bodyTimeout,
		Middlewares:     huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) { a.admit(ctx, e, op, next) }},
	}
	if e.carriesMessage {
		described.MaxBodyBytes = -1 // huma's limit is fixed, so admit applies the one in force.
		described.SkipValidateBody = e.isOpaque
	}
	huma.Register(a.huma, described, func(ctx context.Context, request *Request) (*Response, error) {
		response, err := handle(ctx, ctx.Value(callerKey{}).(operation.Caller), request)
		if err != nil {
			return nil, problem(ctx, err)
		}
		return response, nil
	})
}

// admit runs before a request is read. It identifies the caller, turns away one
// who could never use the operation, and ties the request's context to their token.
func (a *API) admit(ctx huma.Context, e endpoint, op *operation.Declaration, next func(huma.Context)) {
	r, w := humago.Unwrap(ctx)
	identity, err := a.auth.Identify(r)
	if err == nil {
		err = op.Admit(operation.By(identity))
	}
	if err != nil {
		WriteProblem(w, err)
		return
	}
	if e.claim != nil && a.peers.ForwardClaimed(w, r, e.claim(r, identity)) {
		return
	}
	if e.carriesMessage {
		room, err := a.admitMessage(w, r, e, identity)
		defer room.Release()
		if err != nil {
			WriteProblem(w, err)
			return
		}
	}
	bound, cancel := identity.Bind(ctx.Context())
	defer cancel()
	next(huma.WithContext(ctx, context.WithValue(bound, callerKey{}, operation.By(identity))))
}

// admitMessage holds a request's body to the limits on a message, and waits for
// room for it. The caller releases the lease, even after an error.
func (a *API) admitMessage(w http.ResponseWriter, r *http.Request, e endpoint, by *auth.Identity) (*share.Lease, error) {
	limit := a.ops.Limits().MessageSize
	tooLarge := huma.NewError(http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is larger than %s (limits.messageSize)", limit))
	if r.ContentLength > int64(limit) {
		return nil, tooLarge
	}
	size := int(r.ContentLength)
	if size < 0 {
		size = int(limit)
	}
	room, err := a.ops.Sender(by).Reserve(r.Context(), size)
	if err != nil {
		return nil, err
	}
	r.Body = http.MaxBytesReader(w, r.Body, int64(limit))
	if e.isOpaque {
		return room, nil
	}

	// huma decodes every value in order to check it.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // Every real writer has one.
	body, err := io.ReadAll(r.Body)
	if errors.As(err, new(*http.MaxBytesError)) {
		return room, tooLarge
	} else if err != nil {
		return room, fault.Invalid.Errorf("the request's body was cut short")
	}
	_ = control.SetReadDeadline(time.Time{})
	if refusal := wire.CheckValues("the request", body); refusal != nil {
		return room, fault.Invalid.Errorf("%w", refusal)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return room, nil
}
