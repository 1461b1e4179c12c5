package gateway

import (
	"fmt"
	"math"
	"strings"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream"
)

var (
	yes     = wire.Raw("true")
	nothing = wire.Raw("{}")
)

// Info returns the name under which the caller's route answers.
func (v *View) Info() wire.Raw {
	if s := v.snapshot.Server(v.caller.Route.Server); s != nil && s.Offer.Listing.Hello.Info != nil {
		return s.Offer.Listing.Hello.Info
	}
	return upstream.Self()
}

// Instructions returns those of the route's servers, each under its name if
// there can be several.
func (v *View) Instructions() string {
	var sections []string
	room := math.MaxInt
	if v.mode() == ModeSearch {
		sections, room = []string{searchInstructions(v.serversWithTools())}, searchInstructionsRoom
	}
	for _, s := range v.onRoute() {
		switch text := s.Offer.Instructions; {
		case text == "" || !v.reaches(s) || len(text) > room:
		case v.caller.Route.Server != "":
			return text
		default:
			room -= len(text)
			sections = append(sections, fmt.Sprintf("## %s (tools named %[1]s__*)\n\n%s", s.Name, strings.TrimSpace(text)))
		}
	}
	return strings.Join(sections, "\n\n")
}

// Capabilities returns what the route can deliver to the caller. Lists can
// always change, since a server can be restarted as a newer version.
func (v *View) Capabilities() wire.Raw {
	var caps wire.Object
	if s := v.snapshot.Server(v.caller.Route.Server); s != nil {
		caps = wire.Split(s.Offer.Listing.Hello.Capabilities).Without("tasks", "extensions")
		if extensions := wire.Split(s.Offer.Capability("extensions")).Without(wire.TasksExtension); len(extensions) > 0 {
			caps = caps.With("extensions", extensions.Raw())
		}
	}
	declare := func(name, feature string, value wire.Raw) {
		caps = caps.With(name, wire.Split(caps.Get(name)).With(feature, value).Raw())
	}
	if v.caller.Route.Server == "" {
		declare("tools", "listChanged", yes)
	}
	for range v.Entries(catalog.Prompt) {
		declare("prompts", "listChanged", yes)
		break
	}
	for _, s := range v.onRoute() {
		if s.IsBuiltin() || !v.reaches(s) {
			continue
		}
		// A legacy session cannot be told later what a starting server has.
		starting := s.Offer == catalog.Unknown && (s.State == catalog.Connecting || v.caller.Route.Server != "")
		for _, list := range []string{"tools", "prompts", "resources"} {
			if starting || s.Offer.Capability(list) != nil || list == "tools" && len(s.Offer.All(catalog.Tool)) > 0 {
				declare(list, "listChanged", yes)
			}
		}
		if wire.IsTrue(s.Offer.Capability("resources", "subscribe")) {
			declare("resources", "subscribe", yes)
		}
		for _, name := range []string{"logging", "completions"} {
			if s.Offer.Capability(name) != nil {
				caps = caps.WithDefault(name, nothing)
			}
		}
		// Tasks are handed to a client only by a server of its own era.
		switch modern := s.Offer.Listing.Hello.Version == wire.Modern; {
		case modern != v.caller.Client.Modern:
		case modern && s.Offer.Capability("extensions", wire.TasksExtension) != nil:
			declare("extensions", wire.TasksExtension, nothing)
		case !modern && s.Offer.Capability("tasks") != nil:
			declare("tasks", "list", nothing)
			for _, feature := range wire.Split(s.Offer.Capability("tasks")) {
				declare("tasks", feature.Name(), feature.Value)
			}
		}
	}
	return caps.Raw()
}

// NoteClient remembers that a caller's MCP client has connected.
func (g *Gateway) NoteClient(c *Caller) {
	_, known := g.clients.get(c.UserID)
	g.clients.put(c.UserID, clipName(strings.Clone(wire.String(wire.Get(c.Client.Info, "name")))))
	if !known {
		g.changed.Broadcast()
	}
}

// LatestClient returns the name, if it gave one, of the user's MCP client that
// last connected to this replica.
func (g *Gateway) LatestClient(by *auth.Identity) (name string, connected bool) {
	return g.clients.get(by.UserID)
}
