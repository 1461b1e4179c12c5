package upstream

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// A watch is the one subscription to a resource that its subscribers share.
type watch struct {
	subscribers map[*func(wire.Object)]struct{} // guarded by Conn.mu
	end         context.CancelFunc
	ready       chan struct{} // closed once err is set
	err         error
	ended       chan struct{}
}

// Done is closed when the connection is lost.
func (c *Conn) Done() <-chan struct{} { return c.ctx.Done() }

// Subscribe calls updated, which must not block, with the params of each
// update to a resource until stop is called or the connection is lost.
func (c *Conn) Subscribe(ctx context.Context, uri string, updated func(wire.Object)) (stop func(), err error) {
	c.mu.Lock()
	if c.closed {
		c.mu.Unlock()
		return nil, notSent{error: context.Cause(c.ctx)}
	}
	w := c.watches[uri]
	if w == nil || len(w.subscribers) == 0 {
		w = c.startWatch(uri, w)
	}
	w.subscribers[&updated] = struct{}{}
	c.mu.Unlock()
	stop = func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(w.subscribers, &updated)
		if len(w.subscribers) == 0 {
			w.end()
		}
	}
	select {
	case <-w.ready:
		err = w.err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// startWatch subscribes once the previous watch, if any, has unsubscribed.
func (c *Conn) startWatch(uri string, previous *watch) *watch {
	ctx, end := context.WithCancel(c.ctx)
	w := &watch{subscribers: map[*func(wire.Object)]struct{}{}, end: end, ready: make(chan struct{}), ended: make(chan struct{})}
	c.watches[uri] = w
	var once sync.Once
	settle := func(err error) { once.Do(func() { w.err = err; close(w.ready) }) }
	c.wg.Go(func() {
		defer close(w.ended)
		if previous != nil {
			<-previous.ended
		}
		if c.modern() {
			filter := wire.Object{wire.Field("resourceSubscriptions", wire.Array(wire.Quote(uri)))}
			settle(c.listen(ctx, filter, func() { settle(nil) }))
		} else {
			c.subscribeLegacy(ctx, wire.Object{wire.Field("uri", wire.Quote(uri))}, settle)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.watches[uri] == w {
			delete(c.watches, uri)
		}
	})
	return w
}

// subscribeLegacy subscribes to a resource, reports the outcome to settle, and
// unsubscribes when ctx ends.
func (c *Conn) subscribeLegacy(ctx context.Context, params wire.Object, settle func(error)) {
	request := func(method string) error {
		ctx, cancel := context.WithTimeout(c.ctx, c.spec.connectTimeout())
		defer cancel()
		_, err := c.request(ctx, method, params)
		return err
	}
	err := request(wire.Subscribe)
	settle(err)
	if err == nil {
		<-ctx.Done()
		_ = request(wire.Unsubscribe) // Updates that nobody wants are dropped anyway.
	}
}

// listen holds a subscriptions/listen open until ctx ends or the server
// refuses it, and calls accepted each time that it is acknowledged.
func (c *Conn) listen(ctx context.Context, filter wire.Object, accepted func()) error {
	params := wire.Object{wire.Field("notifications", filter.Raw())}
	for failures := 1; ; failures++ {
		began := time.Now()
		_, err := c.exchange(ctx, &call{modern: true, onAcknowledged: accepted}, wire.Listen, params)
		if errors.As(err, new(*wire.Error)) {
			return err
		}
		if time.Since(began) > stableAfter {
			failures = 1
		}
		if !wake.Sleep(ctx, backoff(failures)) {
			return context.Cause(ctx)
		}
	}
}

// notifySubscribers passes on an update, which may name a part of the resource
// that was subscribed to.
func (c *Conn) notifySubscribers(params wire.Object) {
	params = params.WithMeta(params.Meta().Without(wire.MetaSubscription))
	uri := wire.String(params.Get("uri"))
	c.mu.Lock()
	defer c.mu.Unlock()
	for watched, w := range c.watches {
		if uri == watched || strings.HasPrefix(uri, strings.TrimSuffix(watched, "/")+"/") {
			for updated := range w.subscribers {
				(*updated)(params)
			}
		}
	}
}
