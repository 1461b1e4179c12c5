package endpoint

import (
	"cmp"
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
)

func versionOf(m *wire.Message) string { return wire.String(m.Params.Get("_meta", wire.MetaVersion)) }

// isModern reports whether a message claims a revision after the legacy era.
func isModern(m *wire.Message) bool {
	version := versionOf(m)
	return m.Method == wire.Discover || version != "" && !wire.IsLegacy(version)
}

func checkEnvelope(m *wire.Message) *wire.Error {
	if versionOf(m) == "" || m.Params.Get("_meta", wire.MetaCapabilities).Kind() != '{' {
		return wire.Errorf(wire.CodeInvalidParams, "a request of revision %s needs %q and %q in params._meta; the legacy revisions are %v",
			wire.Modern, wire.MetaVersion, wire.MetaCapabilities, wire.Versions[1:])
	}
	return nil
}

func checkVersion(m *wire.Message) *wire.Error {
	if version := versionOf(m); version != wire.Modern {
		return &wire.Error{Code: wire.CodeUnsupportedVersion, Message: "unsupported protocol version",
			Data: wire.Object{wire.Field("supported", wire.Marshal(wire.Versions)), wire.Field("requested", wire.Quote(version))}.Raw()}
	}
	return nil
}

// handleModern reads what the request's _meta says about its client, and
// answers it in the modern era's form.
func (x *exchange) handleModern() (result wire.Object, err error) {
	m, g, client := x.request, x.session.endpoint.Gateway, &x.caller.Client
	meta := m.Params.Meta()
	client.Modern, client.Capabilities = true, meta.Get(wire.MetaCapabilities)
	client.Info, client.LogLevel = meta.Get(wire.MetaClientInfo), wire.String(meta.Get(wire.MetaLogLevel))
	if x.header == nil { // HTTP checked these, to answer with its own status.
		if refusal := cmp.Or(checkEnvelope(m), checkVersion(m)); refusal != nil {
			return nil, refusal
		}
	}
	if client.LogLevel != "" && wire.Severity(client.LogLevel) < 0 {
		return nil, fault.Invalid.Errorf("%.40q is not a log level", client.LogLevel)
	}
	switch m.Method {
	case wire.Initialize, wire.Ping, wire.SetLevel, wire.Subscribe, wire.Unsubscribe, wire.ListTasks, wire.TaskResult:
		err = notFound(m.Method)
	case wire.Discover:
		result = x.greeting(g.Discover(x.ctx, &x.caller)).With("supportedVersions", wire.Marshal(wire.Versions))
	case wire.Listen:
		result, err = x.listen()
	default:
		result, err = x.callOrResume()
	}
	if err != nil {
		return nil, err
	}
	return wire.ForModern(m.Method, result, g.View(&x.caller).Info()), nil
}

// listen sends the changes that a client asks for until it stops listening.
func (x *exchange) listen() (wire.Object, error) {
	g, filter := x.session.endpoint.Gateway, wire.Split(x.request.Params.Get("notifications"))
	if filter == nil {
		return nil, fault.Invalid.Errorf("params.notifications must say what to listen for")
	}
	var honoured wire.Object
	lists := watchLists(g, x.caller, g.Discover(x.ctx, &x.caller), x.session.resumed, func(list string) bool {
		wanted := wire.IsTrue(filter.Get(list + "ListChanged"))
		if wanted {
			honoured = honoured.With(list+"ListChanged", wire.Raw("true"))
		}
		return wanted
	})
	uris := slices.Collect(wire.Elements(filter.Get("resourceSubscriptions")))
	if len(uris) > maxSubscriptions {
		return nil, fault.Invalid.Errorf("one listen can follow at most %d resources", maxSubscriptions)
	}
	box := newOutbox()
	updated := func(params wire.Object) { box.send(&wire.Message{Method: wire.NotifyResourceUpdated, Params: params}) }
	var subscribed []wire.Raw
	for _, uri := range uris {
		if err := g.Subscribe(x.ctx, &x.caller, wire.String(uri), updated); err == nil {
			subscribed = append(subscribed, uri)
		}
	}
	if len(subscribed) > 0 {
		honoured = honoured.With("resourceSubscriptions", wire.Array(subscribed...))
	}

	out := subscription{out: x.out, id: x.request.ID}
	sent := out.send(&wire.Message{Method: wire.NotifyListening, Params: wire.Object{wire.Field("notifications", honoured.Raw())}})
	if !sent {
		return nil, fault.Invalid.Errorf("%s needs a client that accepts %s", wire.Listen, eventStream)
	}
	box.deliver(x.ctx, g.Changed(), out, lists.changes)
	if x.session.duplex != nil {

		return nil, errCancelled // No answer: the bridge will listen again on the next daemon.
	}
	return out.tag(nil), nil
}

// A subscription is a messageSink that marks messages with the id of a listen
// request.
type subscription struct {
	out messageSink
	id  wire.Raw
}

func (s subscription) tag(o wire.Object) wire.Object {
	return o.WithMeta(o.Meta().With(wire.MetaSubscription, s.id))
}

func (s subscription) send(m *wire.Message) bool {
	return s.out.send(&wire.Message{Method: m.Method, Params: s.tag(m.Params)})
}
