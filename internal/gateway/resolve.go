package gateway

import (
	"cmp"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// A target is what a request turned out to be about.
type target struct {
	server *catalog.Server
	kind   catalog.Kind
	// calledAs is the caller's name for it, and name is the server's own.
	calledAs, name string
	// nameMember is the member of the params that holds the name, if any does.
	nameMember string
	// entry is nil for what need not be listed, such as a resource. It is also
	// nil for a tool or a prompt of a server that has not been listed yet.
	entry *catalog.Entry
	// mayComeFromApp admits a tool that is only for apps, and byOwnName says that
	// calledAs is the server's own name though the route is a merged one.
	mayComeFromApp, byOwnName bool
}

// toolID tells a tool from any other, even from one that later takes its name.
func (t *target) toolID() string { return t.server.ID + t.entry.Path }

// ownName returns the server's own name for the target, as far as that is known.
// A call that was refused is then logged under the same name as one that ran.
func (t *target) ownName() string {
	switch {
	case t.name != "" || t.server == nil:
		return cmp.Or(t.name, t.calledAs)
	case t.entry != nil:
		return t.entry.Name
	}
	for _, hold := range t.server.Offer.Held {
		if hold.Label(t.server.Name) == t.calledAs {
			return hold.Name
		}
	}
	return strings.TrimPrefix(t.calledAs, catalog.ExposedName(t.server.Name, ""))
}

// resolve takes a fresh view, and finds the request's target in it.
func (c *call) resolve() (err error) {
	v := c.gateway.View(c.caller)
	c.view = v
	c.decision = access.Decision{}
	switch c.Method {
	case wire.CallTool:
		c.target, err = v.resolveToolCall(wire.String(c.Params.Get("name")))
	case wire.GetPrompt:
		c.target, err = v.resolveName(catalog.Prompt, wire.String(c.Params.Get("name")))
	case wire.ReadResource:
		c.target, err = v.resolveURI(wire.String(c.Params.Get("uri")))
	case wire.Complete:
		c.target, err = v.resolveReference(wire.Split(c.Params.Get("ref")))
	case wire.GetTask, wire.TaskResult, wire.UpdateTask, wire.CancelTask:
		c.target, err = v.resolveTask(wire.String(c.Params.Get("taskId")))
	default:
		c.target, err = v.resolveUnknownMethod(c.Method)
	}
	return err
}

// resolveReference finds the prompt or the resource template that a completion is for.
func (v *View) resolveReference(ref wire.Object) (target, error) {
	if wire.String(ref.Get("type")) == "ref/prompt" {
		return v.resolveName(catalog.Prompt, wire.String(ref.Get("name")))
	}
	return v.resolveURI(wire.String(ref.Get("uri")))
}

// resolveUnknownMethod lets a method that MCP does not define through on the
// route of a single server.
func (v *View) resolveUnknownMethod(method string) (target, error) {
	server := v.snapshot.Server(v.caller.Route.Server)
	// A lax server would act on a notification that has an id, and so could be
	// made to cancel another caller's call.
	if server == nil || !v.maySendUnknownMethods() || strings.HasPrefix(method, "notifications/") {
		return target{}, wire.Errorf(wire.CodeMethodNotFound, "method not found: %.100s", method)
	}
	return target{server: server, kind: catalog.Resource}, nil
}

// resolveName finds a tool or a prompt by the name that it has on the caller's route.
func (v *View) resolveName(kind catalog.Kind, name string) (target, error) {
	t := target{kind: kind, calledAs: name, nameMember: "name"}
	if name == "" {
		return t, fault.Invalid.Errorf("params.name must be the name of a %s", kind)
	}
	server := v.snapshot.Server(v.caller.Route.Server)
	if v.caller.Route.isMerged() {
		server, _ = v.snapshot.Find(kind, name)
	}
	if server == nil {
		managed, _ := v.managed().Find(kind, name)
		return t, cmp.Or(v.onlyForMembers(managed), v.unknownName(kind, name))
	}
	err := v.lookUpEntry(&t, server)
	return t, err
}

// lookUpEntry points a target at a server. For a tool or a prompt it also finds
// the entry in that server's offer, and refuses one that the caller may not use.
func (v *View) lookUpEntry(t *target, server *catalog.Server) error {
	t.server = server
	if t.kind != catalog.Tool && t.kind != catalog.Prompt {
		return nil
	}
	if v.caller.Route.isMerged() && !t.byOwnName {
		t.entry = server.Offer.Exposed(t.kind, t.calledAs)
	} else {
		t.entry = server.Offer.Get(t.kind, t.calledAs)
	}
	if !server.IsBuiltin() {
		if err := v.checkOffered(server); err != nil {
			return err
		}
	}
	switch {
	case t.entry == nil && server.Offer == catalog.Unknown:
		return nil
	case t.entry == nil:
		return v.missingEntry(t.kind, server, t.calledAs)
	}
	t.name = t.entry.Name
	if !v.mayUseEntry(t.kind, server, t.entry) {
		return fault.Forbidden.Errorf("the %s %q is not allowed for this caller", t.kind, t.calledAs)
	}
	if t.entry.App.HiddenFromModel && !t.mayComeFromApp {
		return fault.Forbidden.Errorf("the tool %q is only for its server's app, and not for a model", t.calledAs)
	}
	return nil
}

// Find returns the tool that the caller's route has under a name.
func (v *View) Find(name string) (*catalog.Server, *catalog.Entry, error) {
	t, err := v.resolveName(catalog.Tool, name)
	switch {
	case err != nil:
	case t.entry == nil:
		health := t.server.Health()
		err = fault.NotFound.Errorf("the tools of %q are not known. %s\n%s", t.server.Name, health.Summary, health.Action)
	case !leadsToOthers(t.server, t.entry) && !v.isListed(t.server, t.entry):
		err = fault.Forbidden.Errorf("a rule denies this caller every call to %q", name)
	}
	return t.server, t.entry, err
}

// missingEntry explains a name that a server's offer lacks: it is held, or unknown.
func (v *View) missingEntry(kind catalog.Kind, server *catalog.Server, name string) error {
	for _, hold := range server.Offer.Held {
		heldName := hold.Name
		if v.caller.Route.isMerged() {
			heldName = hold.Label(server.Name)
		}
		if hold.Kind == kind.String() && heldName == name {
			return forbidden("The %s %q is held (%s) until an admin approves it, so the call did not run.\n%s", kind, name, hold.Reason, server.ReviewAction())
		}
	}
	return v.unknownName(kind, name)
}

// unknownName suggests the name that the caller may have meant.
func (v *View) unknownName(kind catalog.Kind, name string) error {
	var known []string
	for server, entry := range v.Entries(kind) {
		if entry.Name == name || entry.Path == name {
			return fault.NotFound.Errorf("unknown %s %.200q; did you mean %q?", kind, name, v.Name(kind, server, entry))
		}
		known = append(known, v.Name(kind, server, entry))
	}
	return fault.NotFound.Errorf("unknown %s %.200q%s", kind, name, spell.Hint(name, slices.Values(known)))
}

// paramsForServer returns the request's params with the server's own name in them.
func (c *call) paramsForServer() wire.Object {
	t := &c.target
	switch {
	case t.name == t.calledAs:
		return c.Params
	case c.Method == wire.Complete:
		ref := wire.Split(c.Params.Get("ref")).With(t.nameMember, wire.Quote(t.name))
		return c.Params.With("ref", ref.Raw())
	}
	return c.Params.With(t.nameMember, wire.Quote(t.name))
}

// rewriteNames changes the task ids and URIs in a result that would not lead
// back to the server that gave them.
func (c *call) rewriteNames(result wire.Object) wire.Object {
	result = c.view.rewriteTask(&c.target, result)
	if c.caller.Route.isMerged() {
		c.view.noteAppUse(&c.target, c.Method)
		result = c.view.rewriteLinks(&c.target, c.Method, result)
	}
	return result
}
