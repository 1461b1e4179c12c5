package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// The pauses before subscribing again: after a connection has ended, and after
// an attempt has failed.
const (
	resubscribeDelay = 100 * time.Millisecond
	subscribeRetry   = time.Second
)

// Subscribe calls updated, which must not block, with the params of each update
// to a resource until ctx ends. It subscribes again after a reconnect, and
// then reports an update, since one may have been missed.
func (g *Gateway) Subscribe(ctx context.Context, caller *Caller, uri string, updated func(wire.Object)) error {
	waitUntilOver, err := g.subscribeOnce(ctx, caller, uri, updated)
	if err != nil {
		return err
	}
	g.subscriptions.Go(func() {
		waitUntilOver()
		for wake.Sleep(ctx, resubscribeDelay) {
			waitUntilOver, err := g.subscribeOnce(ctx, caller, uri, updated)
			if err != nil {
				wake.Sleep(ctx, subscribeRetry)
				continue
			}
			updated(wire.Object{wire.Field("uri", wire.Quote(uri))})
			waitUntilOver()
		}
	})
	return nil
}

// subscribeOnce subscribes on one connection. The function that it returns must
// be called: it waits until that connection or ctx has ended, and cleans up.
func (g *Gateway) subscribeOnce(ctx context.Context, caller *Caller, uri string, updated func(wire.Object)) (waitUntilOver func(), err error) {
	view, t, err := g.awaitURI(ctx, caller, uri)
	if err != nil {
		return nil, err
	}
	instance, err := view.connect(ctx, t.server)
	if err != nil {
		return nil, err
	}
	unsubscribe, err := instance.conn.Subscribe(ctx, t.name, func(params wire.Object) {
		if !isMember(caller.Identity, t.server) {
			return // The caller has left the server's organizations since subscribing.
		}
		if t.name != t.calledAs {
			params = params.With("uri", wire.Quote(catalog.Qualify(t.server.Name, wire.String(params.Get("uri")))))
		}
		updated(params)
	})
	if err != nil {
		instance.Release()
		if !errors.As(err, new(*wire.Error)) {
			err = unavailable(t.server, err)
		}
		return nil, err
	}
	return func() {
		defer instance.Release()
		defer unsubscribe()
		select {
		case <-ctx.Done():
		case <-instance.conn.Done():
		}
	}, nil
}

// awaitURI resolves a URI, with a short wait for servers that are still
// starting. A client that comes back with the daemon may be ahead of them.
func (g *Gateway) awaitURI(ctx context.Context, caller *Caller, uri string) (view *View, t target, err error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryWait)
	defer cancel()
	for range g.Changed().Changes(ctx, 0) {
		settled := g.Settled()
		view = g.View(caller)
		t, err = view.resolveURI(uri)
		if err == nil || settled {
			break
		}
	}
	return view, t, err
}
