package gateway

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// maxLinkLen bounds the URIs that are remembered. Longer ones carry their data.
const maxLinkLen = 2048

func (g *Gateway) resolveURI(v *View, uri string) (target, error) {
	t := target{kind: catalog.Resource, asked: uri, name: uri, member: "uri"}
	if uri == "" {
		return t, fault.Invalid.Errorf("params.uri must be the URI of a resource")
	}
	if name, own, qualified := catalog.Unqualify(uri); v.caller.Route.Server != "" {
		t.server = v.snapshot.Server(v.caller.Route.Server)
	} else if qualified {
		t.server, t.name = v.snapshot.Server(name), own
	} else if t.server = g.claimant(v, uri); t.server == nil {
		// With one candidate there is no doubt, and nobody else learns the URI.
		if candidates := v.reachable(v.snapshot.Candidates(uri)); len(candidates) == 1 {
			t.server = candidates[0]
		}
	}
	if t.server == nil || !v.reaches(t.server) {
		return t, &wire.Error{Code: wire.CodeResourceNotFound, Message: "resource not found",
			Data: wire.Object{wire.Field("uri", wire.Quote(uri))}.Raw()}
	}
	return t, nil
}

func (v *View) reachable(servers []*catalog.Server) []*catalog.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s *catalog.Server) bool { return !v.reaches(s) })
}

// claimant returns the server that a bare URI is known to belong to, or nil.
func (g *Gateway) claimant(v *View, uri string) *catalog.Server {
	if claimants := v.reachable(v.snapshot.Claimants(uri)); len(claimants) > 0 {
		return claimants[0]
	}
	name, _ := g.links.get(ownedKey{v.caller.UserID, uri})
	return v.snapshot.Server(name)
}

// exposeLink returns a URI under which a server's link can be read.
func (g *Gateway) exposeLink(v *View, s *catalog.Server, uri string) string {
	claimant := g.claimant(v, uri)
	if claimant != nil && (claimant.Name != s.Name || len(v.snapshot.Claimants(uri)) > 1) {
		return catalog.Qualify(s.Name, uri)
	}
	if claimant == nil && len(uri) <= maxLinkLen {
		g.links.put(ownedKey{v.caller.UserID, uri}, s.Name)
	}
	return v.snapshot.ExposedURI(s, uri)
}

// adaptLinks makes the URIs in a result readable on a merged route.
func (g *Gateway) adaptLinks(v *View, t *target, method string, result wire.Object) wire.Object {
	expose := func(holder wire.Raw) wire.Raw {
		uri := wire.String(wire.Get(holder, "uri"))
		exposed := t.asked
		if method != wire.ReadResource || uri != t.name {
			exposed = g.exposeLink(v, t.server, uri)
		}
		if uri == "" || exposed == uri {
			return holder
		}
		return wire.Split(holder).With("uri", wire.Quote(exposed)).Raw()
	}
	block := func(block wire.Raw) wire.Raw {
		switch wire.String(wire.Get(block, "type")) {
		case "resource_link":
			return expose(block)
		case "resource":
			return editMember(block, "resource", expose)
		}
		return block
	}
	switch method {
	case wire.ReadResource:
		return editElements(result, "contents", expose)
	case wire.GetPrompt:
		return editElements(result, "messages", func(message wire.Raw) wire.Raw { return editMember(message, "content", block) })
	}
	if !bytes.Contains(result.Get("content"), []byte(`"uri"`)) {
		return result
	}
	return editElements(result, "content", block)
}

// editMember and editElements leave the bytes alone where edit changes nothing.

func editMember(object wire.Raw, name string, edit func(wire.Raw) wire.Raw) wire.Raw {
	value := wire.Get(object, name)
	if edited := edit(value); len(edited) != len(value) {
		return wire.Split(object).With(name, edited).Raw()
	}
	return object
}

func editElements(o wire.Object, name string, edit func(wire.Raw) wire.Raw) wire.Object {
	elements, changed := slices.Collect(wire.Elements(o.Get(name))), false
	for i, element := range elements {
		elements[i] = edit(element)
		changed = changed || len(elements[i]) != len(element)
	}
	if !changed {
		return o
	}
	return o.With(name, wire.Array(elements...))
}

// Subscribe calls updated, which must not block, with the params of each update
// to a resource until ctx ends. It subscribes again after a reconnect, and
// then reports an update, since one may have been missed.
func (g *Gateway) Subscribe(ctx context.Context, c *Caller, uri string, updated func(wire.Object)) error {
	held, err := g.subscribe(ctx, c, uri, updated)
	if err != nil {
		return err
	}
	g.wg.Go(func() {
		for held(); wake.Sleep(ctx, 100*time.Millisecond); {
			if held, err = g.subscribe(ctx, c, uri, updated); err == nil {
				updated(wire.Object{wire.Field("uri", wire.Quote(uri))})
				held()
			} else {
				wake.Sleep(ctx, time.Second)
			}
		}
	})
	return nil
}

// subscribe subscribes on one connection. held returns when that is over.
func (g *Gateway) subscribe(ctx context.Context, c *Caller, uri string, updated func(wire.Object)) (held func(), err error) {
	// A client that comes back with the daemon may be ahead of the server.
	var v *View
	var t target
	starting, cancel := context.WithTimeout(ctx, discoveryWait)
	defer cancel()
	for range g.changed.Changes(starting, 0) {
		settled := g.Settled()
		v = g.View(c)
		if t, err = g.resolveURI(v, uri); err == nil || settled {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	sl, state, err := v.connect(ctx, t.server)
	if err != nil {
		return nil, err
	}
	stop, err := state.Conn.Subscribe(ctx, t.name, func(params wire.Object) {
		if t.name != t.asked {
			params = params.With("uri", wire.Quote(catalog.Qualify(t.server.Name, wire.String(params.Get("uri")))))
		}
		updated(params)
	})
	if err != nil {
		if sl.release(); !errors.As(err, new(*wire.Error)) {
			err = unavailable(t.server, err)
		}
		return nil, err
	}
	return func() {
		defer sl.release()
		defer stop()
		select {
		case <-ctx.Done():
		case <-state.Conn.Done():
		}
	}, nil
}
