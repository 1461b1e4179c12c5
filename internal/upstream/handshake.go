package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/version"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
)

// A Hello is what a server says about itself.
type Hello struct {
	Version      string   `json:"version"`
	Info         wire.Raw `json:"info,omitzero"`
	Capabilities wire.Raw `json:"capabilities,omitzero"`
	Instructions string   `json:"instructions,omitzero"`
}

// Self returns how Patchbay names itself to its peers.
var Self = sync.OnceValue(func() wire.Raw {
	return wire.Marshal(wire.Implementation{Name: "patchbay", Version: version.String()})
})

// A handshakeKind is a way to open a connection: with server/discover, with
// initialize, with initialize over HTTP+SSE, or by trying them in turn.
type handshakeKind int

const (
	detectHandshake handshakeKind = iota
	modernHandshake
	legacyHandshake
	sseHandshake
)

// A retryHandshake is a failed handshake after which connect should try a new
// connection with another kind.
type retryHandshake struct {
	error
	next handshakeKind
}

func (r retryHandshake) Unwrap() error { return r.error }

// discoverTimeout is how long server/discover gets before initialize follows
// it. Some servers ignore methods that they do not know.
const discoverTimeout = time.Second

// getStreamWait is how long a handshake waits for a legacy server's GET stream.
const getStreamWait = 500 * time.Millisecond

// connect opens a connection, and tries the other kinds of handshake if the
// server does not take the first. It returns the kind that worked, which the
// instance uses for its next connection.
func connect(ctx context.Context, spec *Spec, kind handshakeKind) (*Conn, handshakeKind, error) {
	if spec.Entry.Type == "sse" && spec.Entry.URL != "" && kind == detectHandshake {
		if c, kind, err := connect(ctx, spec, sseHandshake); err == nil {
			return c, kind, nil
		}
	}
	if spec.Entry.Protocol == config.ProtocolLegacy && kind == detectHandshake {
		kind = legacyHandshake
	}
	var first error
	for {
		c, err := dial(ctx, spec, kind)
		if err == nil {
			kind, err = c.handshake(ctx, kind)
			if err == nil {
				return c, kind, nil
			}
			retry, again := errors.AsType[retryHandshake](err)
			err = c.close(err)
			if again && ctx.Err() == nil {
				first, kind = err, retry.next
				continue
			}
		}
		if kind == sseHandshake && first != nil && !errors.Is(err, ErrUnauthorized) {
			err = first // The old transport was only a guess.
		}
		return nil, detectHandshake, err
	}
}

// dial starts the process or prepares the HTTP transport, without sending a
// message.
func dial(ctx context.Context, spec *Spec, kind handshakeKind) (*Conn, error) {
	c := newConn(spec)
	switch {
	case spec.Entry.Command != "":
		t, err := startStdio(ctx, c)
		if err != nil {
			return nil, err
		}
		c.transport = t
		t.wg.Go(t.receive)
	case kind == sseHandshake:
		t, receive, err := openSSE(ctx, c)
		if err != nil {
			return nil, err
		}
		c.transport = t
		t.wg.Go(receive)
	default:
		c.transport = newStreamable(c)
	}
	return c, nil
}

// whileOpen returns a context that also ends when the connection is lost.
func (c *Conn) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.ctx, func() { cancel(context.Cause(c.ctx)) })
	return ctx, func() { stop(); cancel(nil) }
}

// handshake agrees on a revision with the server, and returns the kind of
// handshake that did so. It fails with a retryHandshake if another kind may
// work on a new connection.
func (c *Conn) handshake(ctx context.Context, kind handshakeKind) (handshakeKind, error) {
	ctx, cancel := c.whileOpen(ctx)
	defer cancel()
	overHTTP := c.spec.Entry.URL != ""
	var discover *call
	if kind == detectHandshake || kind == modernHandshake {
		// A server may refuse the revision and yet list it as supported, as when
		// its replicas are being upgraded. It is then asked once more.
		discover = c.discover(ctx, kind == detectHandshake && !overHTTP)
		if c.finished(discover) && suggestsModern(discover.err) {
			discover = c.discover(ctx, false)
		}
		if hello := c.helloFromDiscover(discover); hello != nil {
			c.finishHandshake(hello)
			return modernHandshake, nil
		}
	}
	hello, err := c.initialize(ctx)
	refused := errors.As(err, new(*statusError)) || errors.As(err, new(*wire.Error))
	switch {
	case kind == detectHandshake && c.helloFromDiscover(discover) != nil:
		// The server was only slow to start, and has now had both handshakes.
		return kind, retryHandshake{error: ErrStopped, next: modernHandshake}
	case kind == detectHandshake && errors.Is(err, errExited):
		return kind, retryHandshake{error: err, next: legacyHandshake} // Some exit on a first message that they do not know.
	case (kind == detectHandshake || kind == legacyHandshake) && overHTTP && !errors.Is(err, ErrUnauthorized) && refused:
		return kind, retryHandshake{error: err, next: sseHandshake}
	case err != nil:
		return kind, err
	}
	c.hello.Store(hello)
	if err := c.transport.send(&wire.Message{Method: wire.NotifyInitialized}, nil); err != nil {
		c.spec.Log.Printf("%s: %v", wire.NotifyInitialized, err)
	}
	c.finishHandshake(hello)
	return max(kind, legacyHandshake), nil
}

// discover sends server/discover. With mayGiveUp it returns after
// discoverTimeout even if no answer has come, and the call stays open.
func (c *Conn) discover(ctx context.Context, mayGiveUp bool) *call {
	discover := &call{modern: true}
	_ = c.sendRequest(discover, wire.Discover, withClient(nil, &Client{Capabilities: c.capabilities()})) // A failure finishes the call.
	var timeout <-chan time.Time
	if mayGiveUp {
		timeout = time.After(discoverTimeout)
	}
	select {
	case <-discover.wake:
	case <-timeout:
	case <-ctx.Done():
	}
	return discover
}

func suggestsModern(err error) bool {
	e, ok := errors.AsType[*wire.Error](err)
	return ok && e.Code == wire.CodeUnsupportedVersion && hasModern(wire.Get(e.Data, "supported"))
}

func hasModern(versions wire.Raw) bool {
	return slices.ContainsFunc(slices.Collect(wire.Elements(versions)), func(v wire.Raw) bool { return wire.String(v) == wire.Modern })
}

// helloFromDiscover returns what the server said in answer to server/discover,
// or nil if it has not answered as a modern server.
func (c *Conn) helloFromDiscover(discover *call) *Hello {
	if !c.finished(discover) || !hasModern(discover.result.Get("supportedVersions")) {
		return nil
	}
	result := discover.result
	return newHello(wire.Modern, result.Get("_meta", wire.MetaServerInfo), result)
}

// initialize makes the legacy era's handshake request, and returns what the
// server answered.
func (c *Conn) initialize(ctx context.Context) (*Hello, error) {
	result, err := c.exchange(ctx, &call{}, wire.Initialize, wire.Object{
		wire.Field("protocolVersion", wire.Quote(wire.LatestLegacy)),
		wire.Field("capabilities", c.capabilities()),
		wire.Field("clientInfo", Self()),
	})
	if err != nil {
		return nil, err
	}
	agreed := wire.String(result.Get("protocolVersion"))
	if !wire.IsLegacy(agreed) {
		if result.Get("capabilities") == nil {
			return nil, fmt.Errorf("its answer to %s is not MCP", wire.Initialize)
		}
		agreed = wire.LatestLegacy // It took the handshake, so it is of that era.
	}
	return newHello(agreed, result.Get("serverInfo"), result), nil
}

func newHello(version string, info wire.Raw, result wire.Object) *Hello {
	if wire.Get(info, "name") == nil {
		info = nil
	}
	return &Hello{
		Version:      version,
		Info:         info,
		Capabilities: wire.Split(result.Get("capabilities")).Raw(),
		Instructions: wire.String(result.Get("instructions")),
	}
}

// capabilities returns the client capabilities to declare. An instance with one
// client declares that client's. A shared one declares all that any client may
// turn out to have.
func (c *Conn) capabilities() wire.Raw {
	if owner := c.spec.Owner; owner != nil {
		return wire.Split(owner.Capabilities).Without("tasks").Raw()
	}
	return wire.Raw(`{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{},` +
		`"extensions":{"` + wire.AppsExtension + `":{"mimeTypes":["` + wire.AppMIMEType + `"]}}}`)
}

// finishHandshake records the server's answer, and opens the stream on which it
// announces changes.
func (c *Conn) finishHandshake(hello *Hello) {
	c.hello.Store(hello)
	if hello.Version != wire.Modern {
		if t, ok := c.transport.(*streamableTransport); ok {
			// A request that the server sends before the stream is open is lost.
			// Some hold back its headers until their first event.
			tried := wake.NewFlag()
			c.goUnlessClosed(func() { t.keepGETStreamOpen(tried.Raise) })
			select {
			case <-tried:
			case <-time.After(getStreamWait):
			case <-c.ctx.Done():
			}
		}
		return
	}
	var filter wire.Object
	for _, list := range []string{"tools", "prompts", "resources"} {
		if wire.IsTrue(wire.Get(hello.Capabilities, list, "listChanged")) {
			filter = append(filter, wire.Field(list+"ListChanged", wire.Raw("true")))
		}
	}
	if filter != nil {
		c.goUnlessClosed(func() {
			err := c.listen(c.ctx, filter, c.listChanged.Raise)
			if c.ctx.Err() == nil {
				c.spec.Log.Printf("list changes will be missed: %s: %v", wire.Listen, err)
			}
		})
	}
}
