package endpoint

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
)

// A legacy server asks for input in the middle of a call, while a modern client
// expects the call to end with input_required, and to make it again. So the
// call is parked, and the client's retry picks it up.

// statePrefix marks a requestState as ours. The rest is a random handle, good
// for one use, so there is nothing in it to forge.
const statePrefix = "patchbay."

// foreignPrefix goes before a server's own state if that could be taken for
// ours, as when the server is another Patchbay. No handle starts with a dot.
const foreignPrefix = statePrefix + "."

var errAbandoned = errors.New("the client did not come back with its input (limits.sessionTimeout)")

// A parkableCall is a modern client's call that can outlast the request that
// made it, while a legacy server waits for the client's input.
type parkableCall struct {
	first  *exchange
	cancel context.CancelCauseFunc
	asked  wake.Flag
	done   chan struct{} // closed once result and err are set
	result wire.Object
	err    error

	// Guarded by parking.mu.
	requestDigest [sha256.Size]byte
	expiry        *time.Timer

	mu        sync.Mutex
	current   *exchange // nil while parked
	questions map[string]*question
	asks      int
}

type question struct {
	request  wire.InputRequest
	answered chan wire.Object
}

// parking holds the calls that wait for their client.
type parking struct {
	mu      sync.Mutex
	byState map[string]*parkableCall
	byUser  share.Tally
}

// callOrResume makes a modern client's call, or resumes the parked call that
// its requestState names. It returns when the call ends or needs input.
func (x *exchange) callOrResume() (wire.Object, error) {
	e, m, capabilities := x.session.endpoint, x.request, wire.Split(x.caller.Client.Capabilities)
	var c *parkableCall
	switch state := wire.String(m.Params.Get("requestState")); {
	case isParked(state):
		c = e.parking.take(state, x.requestDigest())
		if c == nil {
			return nil, fault.Invalid.Errorf(
				"the requestState has expired, was used already, or belongs to another request; the call that it came from may have run")
		}
		c.resume(x)
	case wire.TakesInput(m.Method) && len(capabilities.Without("elicitation", "sampling", "roots")) < len(capabilities):
		c = x.startParkableCall()
	default:
		return x.relayState(x.ctx, &x.caller)
	}
	for {
		if requests := c.suspend(); requests != nil {
			state, err := e.parking.park(c, e.Gateway.Config().Limits)
			if err != nil {
				c.cancel(err)
				return nil, err
			}
			return wire.Object{wire.Field("resultType", wire.Quote(wire.ResultInputRequired)),
				wire.Field("inputRequests", requests), wire.Field("requestState", wire.Quote(state))}, nil
		}
		select {
		case <-c.asked:
		case <-c.done:
			return c.result, c.err
		case <-x.ctx.Done():
			c.cancel(context.Cause(x.ctx))
			<-c.done
			return c.result, c.err
		}
	}
}

func isParked(state string) bool {
	return strings.HasPrefix(state, statePrefix) && !strings.HasPrefix(state, foreignPrefix)
}

// relayState makes the call, and keeps a server's requestState apart from ours.
func (x *exchange) relayState(ctx context.Context, caller *gateway.Caller) (wire.Object, error) {
	m := *x.request
	if state, marked := strings.CutPrefix(wire.String(m.Params.Get("requestState")), foreignPrefix); marked {
		m.Params = m.Params.With("requestState", wire.Quote(state))
	}
	result, err := x.handleShared(ctx, caller, &m)
	if state := wire.String(result.Get("requestState")); strings.HasPrefix(state, statePrefix) {
		result = result.With("requestState", wire.Quote(foreignPrefix+state))
	}
	return result, err
}

// requestDigest identifies the caller and the request, so that a parked call is
// resumed only by a repetition of the request that started it.
func (x *exchange) requestDigest() [sha256.Size]byte {
	name, _ := wire.RoutingName(x.request.Method, x.request.Params)
	arguments := x.request.Params.Get("arguments")
	if wire.CheckValues("arguments", arguments) == nil {
		arguments = arguments.Clone()
		_ = arguments.Canonicalize() // If it cannot be, its bytes have to match.
	}
	argumentsDigest := sha256.Sum256(arguments)
	return sha256.Sum256(wire.Marshal([]string{x.caller.UserID, x.caller.TokenID, x.caller.Route.Server, x.request.Method, name,
		hex.EncodeToString(argumentsDigest[:])}))
}

// startParkableCall makes the call on a goroutine of its own, which does not
// end with the request.
func (x *exchange) startParkableCall() *parkableCall {
	e := x.session.endpoint
	ctx, cancel := context.WithCancelCause(e.ctx)
	c := &parkableCall{cancel: cancel, asked: wake.NewFlag(), done: make(chan struct{}), current: x, first: x}
	caller := x.caller
	caller.Client.Link = c
	room := x.requestRoom
	x.requestRoom = nil
	e.wg.Go(func() {
		defer close(c.done)
		defer room.Release()
		defer cancel(nil)
		defer caller.OnRevoke(func() { cancel(auth.ErrRevoked) })()
		if s := x.session; s.ID != "" { // Its client cannot come back once that has ended.
			defer context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })()
		}
		c.result, c.err = x.relayState(ctx, &caller)
		if c.err != nil && ctx.Err() != nil {
			c.err = fault.Unavailable.Errorf("%w; the call may have run", context.Cause(ctx))
		}
	})
	return c
}

// Notify reaches the client while it has a request open, under that request's
// own progress token.
func (c *parkableCall) Notify(method string, params wire.Object) {
	c.mu.Lock()
	x := c.current
	c.mu.Unlock()
	if x == nil {
		return
	}
	if token := x.request.Params.Get("_meta", "progressToken"); method != wire.NotifyProgress {
		x.Notify(method, params)
	} else if wire.Present(token) {
		x.Notify(method, params.With("progressToken", token))
	}
}

// Ask waits until a retry brings the answer.
func (c *parkableCall) Ask(ctx context.Context, method string, params wire.Object) (wire.Object, error) {
	if wire.CapabilityFor(method) == "" {
		return nil, notFound(method)
	}
	q := &question{request: wire.InputRequest{Method: method, Params: params.Without("task").Raw()}, answered: make(chan wire.Object, 1)}
	c.mu.Lock()
	c.asks++
	key := strconv.Itoa(c.asks)
	put(&c.questions, key, q)
	c.mu.Unlock()
	c.asked.Raise()
	select {
	case answer := <-q.answered:
		return answer, nil
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.questions, key)
		return nil, context.Cause(ctx)
	}
}

// suspend returns the questions that wait for the client, or nil. If there are
// any, it detaches the call from the current request, which is about to be
// answered.
func (c *parkableCall) suspend() wire.Raw {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.questions) == 0 {
		return nil
	}
	requests := map[string]wire.InputRequest{}
	for key, q := range c.questions {
		requests[key] = q.request
	}
	c.current = nil
	return wire.Marshal(requests)
}

// resume attaches the call to the client's repeated request, and delivers the
// answers in it.
func (c *parkableCall) resume(x *exchange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = x
	for key, q := range c.questions {
		if answer := wire.Split(x.request.Params.Get("inputResponses", key)); answer != nil {
			q.answered <- answer
			delete(c.questions, key)
		}
	}
}

// park keeps a call until its client comes back or the session timeout passes,
// and returns the requestState that names it.
func (p *parking) park(c *parkableCall, limits config.Limits) (state string, err error) {
	state, digest := c.first.session.endpoint.ReplicaHandle(statePrefix+rand.Text()), c.first.requestDigest()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.byUser.Admits(c.first.caller.UserID, limits.Sessions) {
		return "", fault.Exhausted.Errorf("%d calls already wait for input (limits.sessions); this one may have run in part", limits.Sessions)
	}
	put(&p.byState, state, c)
	p.byUser.Add(c.first.caller.UserID, 1)
	c.requestDigest, c.expiry = digest, time.AfterFunc(time.Duration(limits.SessionTimeout), func() {
		expired := p.take(state, digest)
		if expired != nil {
			c.cancel(errAbandoned)
		}
	})
	return state, nil
}

// take removes and returns a parked call, or nil if state names none or another
// request started it.
func (p *parking) take(state string, digest [sha256.Size]byte) *parkableCall {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.byState[state]
	if c == nil || c.requestDigest != digest {
		return nil
	}
	delete(p.byState, state)
	p.byUser.Add(c.first.caller.UserID, -1)
	c.expiry.Stop()
	return c
}

func (p *parking) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.byState {
		c.expiry.Stop()
	}
	clear(p.byState)
}
