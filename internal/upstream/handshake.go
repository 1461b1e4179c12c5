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

// A dialect is the way in which a server is greeted.
type dialect int

const (
	detect dialect = iota
	modern
	legacy
	legacySSE
)

// A retryAs asks for a fresh connection in another dialect.
type retryAs struct {
	error
	dialect dialect
}

func (r retryAs) Unwrap() error { return r.error }

// patience is how long server/discover gets before initialize follows it, for
// the sake of servers that ignore methods they do not know.
const patience = time.Second

// connect opens a connection, trying the other dialects if the server does not
// speak the first. It returns the dialect that worked.
func connect(ctx context.Context, spec *Spec, d dialect) (*Conn, dialect, error) {
	if spec.Entry.Type == "sse" && spec.Entry.URL != "" && d == detect {
		if c, d, err := connect(ctx, spec, legacySSE); err == nil {
			return c, d, nil
		}
	}
	if spec.Entry.Protocol == config.ProtocolLegacy && d == detect {
		d = legacy
	}
	var first error
	for {
		c, err := dial(ctx, spec, d)
		if err == nil {
			if d, err = c.greet(ctx, d); err == nil {
				return c, d, nil
			}
			retry, again := errors.AsType[retryAs](err)
			if err = c.close(err); again && ctx.Err() == nil {
				first, d = err, retry.dialect
				continue
			}
		}
		if d == legacySSE && first != nil && !errors.Is(err, ErrUnauthorized) {
			err = first // The old transport was only a guess.
		}
		return nil, detect, err
	}
}

func dial(ctx context.Context, spec *Spec, d dialect) (*Conn, error) {
	c := newConn(spec)
	switch {
	case spec.Entry.Command != "":
		t, err := startStdio(ctx, c)
		if err != nil {
			return nil, err
		}
		c.transport = t
		t.wg.Go(t.receive)
	case d == legacySSE:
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

func (c *Conn) greet(ctx context.Context, d dialect) (dialect, error) {
	ctx, cancel := c.whileOpen(ctx)
	defer cancel()
	overHTTP := c.spec.Entry.URL != ""
	var discover *call
	if d == detect || d == modern {
		// A server may refuse the revision and name it as supported in one
		// breath, as when its replicas are being upgraded.
		if discover = c.discover(ctx, d == detect && !overHTTP); c.finished(discover) && suggestsModern(discover.err) {
			discover = c.discover(ctx, false)
		}
		if hello := c.discovered(discover); hello != nil {
			c.greeted(hello)
			return modern, nil
		}
	}
	hello, err := c.initialize(ctx)
	switch _, refused := errors.AsType[*statusError](err); {
	case d == detect && c.discovered(discover) != nil:
		// It was only slow to start, and has now been greeted in both ways.
		return d, retryAs{ErrStopped, modern}
	case d == detect && errors.Is(err, errExited):
		return d, retryAs{err, legacy} // Some exit on a first message that they do not know.
	case (d == detect || d == legacy) && overHTTP && !errors.Is(err, ErrUnauthorized) && (refused || errors.As(err, new(*wire.Error))):
		return d, retryAs{err, legacySSE}
	case err != nil:
		return d, err
	}
	c.hello.Store(hello)
	if err := c.transport.send(&wire.Message{Method: wire.NotifyInitialized}, nil); err != nil {
		c.spec.Log.Printf("%s: %v", wire.NotifyInitialized, err)
	}
	c.greeted(hello)
	return max(d, legacy), nil
}

// discover sends server/discover. If impatient, it may return before the answer.
func (c *Conn) discover(ctx context.Context, impatient bool) *call {
	discover := &call{modern: true}
	_ = c.open(discover, wire.Discover, withClient(nil, &Client{Capabilities: c.capabilities()})) // A failure finishes the call.
	var timeout <-chan time.Time
	if impatient {
		timeout = time.After(patience)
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

// discovered returns the answer to server/discover, if that was a modern one.
func (c *Conn) discovered(discover *call) *Hello {
	if !c.finished(discover) || !hasModern(discover.result.Get("supportedVersions")) {
		return nil
	}
	result := discover.result
	return newHello(wire.Modern, result.Get("_meta", wire.MetaServerInfo), result)
}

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
	return &Hello{version, info, wire.Split(result.Get("capabilities")).Raw(), wire.String(result.Get("instructions"))}
}

// capabilities are those of a sole client, or else all that some client may
// turn out to have.
func (c *Conn) capabilities() wire.Raw {
	if owner := c.spec.Owner; owner != nil {
		return wire.Split(owner.Capabilities).Without("tasks").Raw()
	}
	return wire.Raw(`{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{}}`)
}

// greeted opens the stream on which the server announces changes.
func (c *Conn) greeted(hello *Hello) {
	c.hello.Store(hello)
	if hello.Version != wire.Modern {
		if t, ok := c.transport.(*streamable); ok {
			// A request that the server sends before the stream is open is lost.
			// Some hold back its headers until their first event.
			tried := wake.NewFlag()
			c.start(func() { t.stand(tried.Raise) })
			select {
			case <-tried:
			case <-time.After(patience / 2):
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
		c.start(func() {
			if err := c.listen(c.ctx, filter, c.stale.Raise); c.ctx.Err() == nil {
				c.spec.Log.Printf("list changes will be missed: %s: %v", wire.Listen, err)
			}
		})
	}
}
