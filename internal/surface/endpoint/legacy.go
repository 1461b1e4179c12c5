package endpoint

import (
	"context"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/activity"
)

const (
	// maxSubscriptions bounds the resources that one session or listen follows.
	maxSubscriptions = 1024
	// maxKeptSize bounds each thing that a session keeps of its client's messages:
	// its capabilities, what it says of itself, and the URI of a subscription.
	maxKeptSize = 8 << 10
)

// handleLegacy answers the methods that only the legacy era has, and passes on
// the rest.
func (x *exchange) handleLegacy() (wire.Object, error) {
	s, params := x.session, x.request.Params
	switch x.request.Method {
	case wire.Initialize:
		return x.initialize()
	case wire.Ping:
		return nil, nil
	case wire.SetLevel:
		level := wire.String(params.Get("level"))
		if wire.Severity(level) < 0 {
			return nil, fault.Invalid.Errorf("%.40q is not a log level", level)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.caller.Client.LogLevel = level
		return nil, nil
	case wire.Subscribe:
		return nil, x.subscribe(wire.String(params.Get("uri")))
	case wire.Unsubscribe:
		s.unsubscribe(wire.String(params.Get("uri")))
		return nil, nil
	case wire.ListTasks:
		return s.endpoint.Gateway.Tasks(x.ctx, &x.caller), nil
	case wire.Listen:
		return nil, notFound(wire.Listen)
	}
	return x.handleShared(x.ctx, &x.caller, x.request)
}

// initialize records what the client says about itself, and agrees on a
// revision.
func (x *exchange) initialize() (wire.Object, error) {
	s, g, params := x.session, x.session.endpoint.Gateway, x.request.Params
	if len(params.Get("capabilities")) > maxKeptSize {
		return nil, fault.Invalid.Errorf("params.capabilities is longer than %d bytes", maxKeptSize)
	}
	s.mu.Lock()
	s.caller.Client.Capabilities = wire.Split(params.Get("capabilities")).Raw()
	if info := params.Get("clientInfo"); info.Kind() == '{' {
		s.caller.Client.Info = keptClientInfo(info)
	}
	if s.ID != "" {
		s.caller.Session = &gateway.Session{ID: s.ID, Client: s.caller.Client}
	}
	caller := s.caller
	s.mu.Unlock()

	view := g.Discover(x.ctx, &caller)
	greeting := x.greeting(view)
	lists := watchLists(g, caller, view, s.resumed, func(list string) bool { return greeting.Get("capabilities", list) != nil })
	s.mu.Lock()
	s.lists = lists
	s.mu.Unlock()
	version := wire.String(params.Get("protocolVersion"))
	if !wire.IsLegacy(version) {
		version = wire.LatestLegacy
	}
	return append(wire.Object{wire.Field("protocolVersion", wire.Quote(version)), wire.Field("serverInfo", view.Info())}, greeting...), nil
}

// keptClientInfo returns a copy of what a client says of itself, so that the
// session does not keep the whole request. Of a long one it keeps the name and the version.
func keptClientInfo(info wire.Raw) wire.Raw {
	if len(info) <= maxKeptSize {
		return info.Clone()
	}
	clipped := func(name string) wire.Member {
		return wire.Field(name, wire.Quote(activity.ClipName(wire.String(wire.Get(info, name)))))
	}
	return wire.Object{clipped("name"), clipped("version")}.Raw()
}

// subscribe sends the session a resource's updates until it unsubscribes or
// ends.
func (x *exchange) subscribe(uri string) error {
	s := x.session
	if s.ID == "" {
		return fault.Invalid.Errorf("a subscription needs a session; send initialize first")
	}
	if len(uri) > maxKeptSize {
		return fault.Invalid.Errorf("the URI of a subscription may be at most %d bytes long", maxKeptSize)
	}
	s.mu.Lock()
	caller, again, full := s.caller, s.subscriptions[uri] != nil, len(s.subscriptions) >= maxSubscriptions
	var ctx context.Context
	if !again && !full {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(s.ctx)
		put(&s.subscriptions, uri, cancel)
	}
	s.mu.Unlock()
	if again {
		return nil
	} else if full {
		return fault.Exhausted.Errorf("this session already has %d subscriptions", maxSubscriptions)
	}
	err := s.endpoint.Gateway.Subscribe(ctx, &caller, uri, func(params wire.Object) {
		s.outbox.send(&wire.Message{Method: wire.NotifyResourceUpdated, Params: params})
	})
	if err != nil {
		s.unsubscribe(uri)
	}
	return err
}

func (s *session) unsubscribe(uri string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.subscriptions[uri]; cancel != nil {
		cancel()
		delete(s.subscriptions, uri)
	}
}
