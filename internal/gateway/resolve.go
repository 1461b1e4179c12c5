package gateway

import (
	"cmp"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// A target is what a request turned out to be about.
type target struct {
	server *catalog.Server
	kind   catalog.Kind
	// asked is the caller's name for it, and name the server's own.
	asked, name string
	// entry is nil for what need not be listed, and for a tool or prompt of a
	// server whose listing is not known until it has connected.
	entry *catalog.Entry
	// member is where the name stands in the params, if anywhere.
	member string
	// decision is what the rules made of the call, if any matched.
	decision string
}

func (g *Gateway) resolve(v *View, r Request) (target, error) {
	params := r.Params
	if r.Method == wire.Complete {
		params = wire.Split(params.Get("ref"))
	}
	switch r.Method {
	case wire.CallTool:
		return v.resolveName(catalog.Tool, params)
	case wire.GetPrompt:
		return v.resolveName(catalog.Prompt, params)
	case wire.Complete:
		if wire.String(params.Get("type")) == "ref/prompt" {
			return v.resolveName(catalog.Prompt, params)
		}
		fallthrough
	case wire.ReadResource:
		return g.resolveURI(v, wire.String(params.Get("uri")))
	case wire.GetTask, wire.TaskResult, wire.UpdateTask, wire.CancelTask:
		return g.resolveTask(v, wire.String(params.Get("taskId")))
	}
	s := v.snapshot.Server(v.caller.Route.Server)
	// A lax server would act on a notification that has an id, and so cancel
	// another caller's call.
	if s == nil || !v.unrestricted() || strings.HasPrefix(r.Method, "notifications/") {
		return target{}, wire.Errorf(wire.CodeMethodNotFound, "method not found: %.100s", r.Method)
	}
	return target{server: s, kind: catalog.Resource}, nil
}

func (v *View) resolveName(kind catalog.Kind, params wire.Object) (target, error) {
	t := target{kind: kind, asked: wire.String(params.Get("name")), member: "name"}
	if t.asked == "" {
		return t, fault.Invalid.Errorf("params.name must be the name of a %s", kind)
	}
	s := v.snapshot.Server(v.caller.Route.Server)
	if v.caller.Route.Server == "" {
		s, _ = v.snapshot.Find(kind, t.asked)
	}
	if s == nil {
		return t, v.unknown(kind, t.asked)
	}
	err := v.rebind(&t, s)
	return t, err
}

// rebind looks a tool or prompt up in a server's offer, and authorizes it.
func (v *View) rebind(t *target, s *catalog.Server) error {
	t.server = s
	if t.kind > catalog.Prompt {
		return nil
	}
	if t.entry = s.Offer.Exposed(t.kind, t.asked); v.caller.Route.Server != "" {
		t.entry = s.Offer.Get(t.kind, t.asked)
	}
	switch {
	case !s.IsBuiltin() && !v.sees(s):
		return outsideProfile(s)
	case t.entry == nil && s.Offer == catalog.Unknown:
		return nil
	case t.entry == nil:
		return cmp.Or(v.heldError(t.kind, s, t.asked), v.unknown(t.kind, t.asked))
	}
	if t.name = t.entry.Name; !v.allows(t.kind, s, t.entry) {
		return fault.Forbidden.Errorf("the %s %q is not allowed for this caller", t.kind, t.asked)
	}
	return nil
}

// Find returns the tool that the caller's route has under a name.
func (v *View) Find(name string) (*catalog.Server, *catalog.Entry, error) {
	t, err := v.resolveName(catalog.Tool, wire.Object{wire.Field("name", wire.Quote(name))})
	if err == nil && t.entry == nil {
		health := t.server.Health()
		err = fault.NotFound.Errorf("the tools of %q are not known. %s\n%s", t.server.Name, health.Summary, health.Action)
	} else if err == nil && !isFinder(t.server, t.entry) && !v.shows(t.server, t.entry) {
		err = fault.Forbidden.Errorf("a rule denies this caller every call to %q", name)
	}
	return t.server, t.entry, err
}

func (v *View) unknown(kind catalog.Kind, name string) error {
	for s, e := range v.Entries(kind) {
		if e.Name == name || e.Path == name {
			return fault.NotFound.Errorf("unknown %s %.200q; did you mean %q?", kind, name, v.Name(kind, s, e))
		}
	}
	return fault.NotFound.Errorf("unknown %s %.200q%s", kind, name, spell.Hint(name, func(yield func(string) bool) {
		for s, e := range v.Entries(kind) {
			if !yield(v.Name(kind, s, e)) {
				return
			}
		}
	}))
}

// rename returns a request's params with the server's own name in them.
func (t *target) rename(r Request) wire.Object {
	switch {
	case t.name == t.asked:
		return r.Params
	case r.Method == wire.Complete:
		return r.Params.With("ref", wire.Split(r.Params.Get("ref")).With(t.member, wire.Quote(t.name)).Raw())
	}
	return r.Params.With(t.member, wire.Quote(t.name))
}

// adapt rewrites the names in a result that would not lead back to its server.
func (g *Gateway) adapt(v *View, t *target, r Request, result wire.Object) wire.Object {
	if result = g.adaptTask(v, t, result); v.caller.Route.Server != "" {
		return result
	}
	return g.adaptLinks(v, t, r.Method, result)
}
