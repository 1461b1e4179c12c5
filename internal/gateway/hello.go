package gateway

import (
	"strings"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream"
)

var (
	jsonTrue    = wire.Raw("true")
	emptyObject = wire.Raw("{}")
)

// Info returns the name under which the caller's route answers.
func (v *View) Info() wire.Raw {
	if server := v.snapshot.Server(v.caller.Route.Server); server != nil && server.Offer.Listing.Hello.Info != nil {
		return server.Offer.Listing.Hello.Info
	}
	return upstream.Self()
}

// capabilities is the object of that name in the answer to a client's greeting.
type capabilities struct{ wire.Object }

// declare sets one feature of a capability, as in "tools": {"listChanged": true}.
func (c *capabilities) declare(name, feature string, value wire.Raw) {
	c.Object = c.With(name, wire.Split(c.Get(name)).With(feature, value).Raw())
}

// Capabilities returns what the route can deliver to the caller. Lists can
// always change, since a server can be restarted as a newer version.
func (v *View) Capabilities() wire.Raw {
	var declared capabilities
	if v.caller.Route.isMerged() {
		declared.declare("tools", "listChanged", jsonTrue)
	} else if server := v.snapshot.Server(v.caller.Route.Server); server != nil {
		// On its own route a server speaks for itself, except about tasks.
		declared.Object = wire.Split(server.Offer.Listing.Hello.Capabilities).Without("tasks", "extensions")
		if extensions := wire.Split(server.Offer.Capability("extensions")).Without(wire.TasksExtension); len(extensions) > 0 {
			declared.Object = declared.With("extensions", extensions.Raw())
		}
	}
	if v.mayHaveProjectPrompts() {
		declared.declare("prompts", "listChanged", jsonTrue)
	}
	for range v.Entries(catalog.Prompt) {
		declared.declare("prompts", "listChanged", jsonTrue)
		break
	}
	for _, server := range v.onRoute() {
		if !server.IsBuiltin() && v.mayUseResources(server) {
			v.declareFeatures(&declared, server)
			v.declareTasks(&declared, server)
			v.declareApps(&declared, server)
		}
	}
	return declared.Raw()
}

// declareFeatures adds a server's lists, subscriptions, logging and completions.
func (v *View) declareFeatures(declared *capabilities, server *catalog.Server) {
	offer := server.Offer
	// A legacy session cannot be told later what a starting server turns out to have.
	isStarting := offer == catalog.Unknown && (server.State == catalog.Connecting || !v.caller.Route.isMerged())
	for _, list := range []string{"tools", "prompts", "resources"} {
		hasUndeclaredTools := list == "tools" && len(offer.All(catalog.Tool)) > 0
		if isStarting || offer.Capability(list) != nil || hasUndeclaredTools {
			declared.declare(list, "listChanged", jsonTrue)
		}
	}
	if wire.IsTrue(offer.Capability("resources", "subscribe")) {
		declared.declare("resources", "subscribe", jsonTrue)
	}
	for _, name := range []string{"logging", "completions"} {
		if offer.Capability(name) != nil {
			declared.Object = declared.WithDefault(name, emptyObject)
		}
	}
}

// declareTasks adds a server's tasks, which it hands only to a client of its own era.
func (v *View) declareTasks(declared *capabilities, server *catalog.Server) {
	offer := server.Offer
	isModern := offer.Listing.Hello.Version == wire.Modern
	switch {
	case isModern != v.caller.Client.Modern:
	case isModern && offer.Capability("extensions", wire.TasksExtension) != nil:
		declared.declare("extensions", wire.TasksExtension, emptyObject)
	case !isModern && offer.Capability("tasks") != nil:
		declared.declare("tasks", "list", emptyObject)
		for _, feature := range wire.Split(offer.Capability("tasks")) {
			declared.declare("tasks", feature.Name(), feature.Value)
		}
	}
}

// NoteClient remembers that a caller's MCP client has connected.
func (g *Gateway) NoteClient(caller *Caller) {
	name := strings.Clone(wire.String(wire.Get(caller.Client.Info, "name")))
	_, hadClient := g.clients.get(caller.UserID)
	g.clients.put(caller.UserID, activity.ClipName(name))
	if !hadClient {
		g.Changed().Broadcast()
	}
}

// LatestClient returns the name, if it gave one, of the user's MCP client that
// last connected to this replica.
func (g *Gateway) LatestClient(userID string) (name string, connected bool) {
	return g.clients.get(userID)
}
