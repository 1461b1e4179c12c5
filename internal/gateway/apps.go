package gateway

import (
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// An MCP App is a page that a server gives a client to show, and that calls the
// server's tools through that client. The page knows them only by the server's
// own names, and its calls look like any other. So a client that shows apps is
// given those names too, marked as not for the model.

// An appUse is how far a conversation has gone with a server's apps.
type appUse int

const (
	// appFetched says little, since a client may fetch every page in advance.
	appFetched appUse = iota + 1
	appShown
)

// showsApps reports whether the caller's client has declared the extension.
func (c *Caller) showsApps() bool {
	return wire.Get(c.Client.Capabilities, "extensions", wire.AppsExtension) != nil
}

// withoutApps returns a client's capabilities less the extension.
func withoutApps(capabilities wire.Raw) wire.Raw {
	extensions := wire.Split(wire.Get(capabilities, "extensions"))
	if extensions.Get(wire.AppsExtension) == nil {
		return capabilities
	}
	return wire.Split(capabilities).With("extensions", extensions.Without(wire.AppsExtension).Raw()).Raw()
}

// declareApps adds the extension to a merged route's capabilities if a server has apps, or may turn out to.
func (v *View) declareApps(declared *capabilities, server *catalog.Server) {
	isStarting := server.Offer == catalog.Unknown && server.State == catalog.Connecting && v.caller.showsApps()
	if v.caller.Route.isMerged() && (server.Offer.HasApps || isStarting) {
		declared.declare("extensions", wire.AppsExtension, wire.Raw(`{"mimeTypes":["`+wire.AppMIMEType+`"]}`))
	}
}

// withExposedApp returns a tool with the URI under which the caller's route has its app.
func (v *View) withExposedApp(server *catalog.Server, tool *catalog.Entry) *catalog.Entry {
	if tool.App.ResourceURI == "" || !v.caller.Route.isMerged() {
		return tool
	}
	return tool.WithAppURI(server.Name, v.snapshot.ExposedURI(server, tool.App.ResourceURI))
}

// appendAppItems adds to a list of tools what only a client that shows apps is
// given: the tools that are only for apps, those whose apps the search mode
// would keep from showing, and the servers' own names.
func (v *View) appendAppItems(items []listItem) []listItem {
	isTaken := map[string]bool{}
	for _, item := range items {
		isTaken[item.name] = true
	}
	add := func(item listItem) {
		if !isTaken[item.name] {
			isTaken[item.name] = true
			items = append(items, item)
		}
	}
	for _, server := range v.onRoute() {
		for _, tool := range server.Offer.All(catalog.Tool) {
			if !server.Offer.HasApps || !v.mayBeListed(server, tool) {
				continue
			}
			item := v.listItemOf(catalog.Tool, server, tool)
			if tool.App.ResourceURI != "" || tool.App.HiddenFromModel {
				add(item)
			}
			if v.takesOwnName(tool) {
				add(listItem{name: tool.Name, server: server, entry: item.entry.OnlyForApps(server.Name)})
			}
		}
	}
	return items
}

// takesOwnName reports whether an app can call a tool by the server's name for
// it on a merged route. It cannot if that name means another tool there.
func (v *View) takesOwnName(tool *catalog.Entry) bool {
	_, other := v.snapshot.Find(catalog.Tool, tool.Name)
	return v.caller.Route.isMerged() && !tool.App.HiddenFromApp && other == nil
}

// resolveToolCall finds the tool that a tools/call names. For a client that shows
// apps, a name that no model could use may still be one that an app can.
func (v *View) resolveToolCall(name string) (target, error) {
	t, err := v.resolveName(catalog.Tool, name)
	if t.entry != nil && err == nil || !v.caller.showsApps() {
		return t, err
	}
	t.mayComeFromApp = true
	if t.entry != nil {
		err = v.lookUpEntry(&t, t.server)
		return t, err
	}

	var candidates []*catalog.Server
	for _, server := range v.snapshot.Upstreams() {
		tool := server.Offer.Get(catalog.Tool, name)
		if server.Offer.HasApps && tool != nil && v.takesOwnName(tool) && v.inProfile(server) {
			candidates = append(candidates, server)
		}
	}
	candidates = v.mostUsedApps(candidates)
	switch len(candidates) {
	case 0:
		return t, err
	case 1:
		t.byOwnName = true
		err = v.lookUpEntry(&t, candidates[0])
		return t, err
	}
	return t, fault.Conflict.Errorf("the apps of both %q and %q have a tool %.200q, and a call does not say which app it is from, so it did not run; "+
		"give the client /mcp/servers/%[1]s and /mcp/servers/%[2]s as servers of their own", candidates[0].Name, candidates[1].Name, name)
}

// mostUsedApps returns those of the servers with whose apps the caller's
// conversation has gone furthest. It never goes by which was used last, because
// an older app stays on the screen, and its call would run on the wrong server.
func (v *View) mostUsedApps(servers []*catalog.Server) []*catalog.Server {
	var mostUsed []*catalog.Server
	var most appUse
	for _, server := range servers {
		switch use, _ := v.gateway.appUses.get(v.appUseKey(server)); {
		case use > most:
			mostUsed, most = []*catalog.Server{server}, use
		case use == most:
			mostUsed = append(mostUsed, server)
		}
	}
	return mostUsed
}

func (v *View) appUseKey(server *catalog.Server) ownedName {
	return ownedName{owner: v.caller.UserID + v.caller.scope().Session, name: server.ID}
}

// noteAppUse remembers that a request fetched one of a server's apps, or has one shown.
func (v *View) noteAppUse(t *target, method string) {
	var use appUse
	switch {
	case !t.server.Offer.HasApps || !v.caller.showsApps():
		return
	case method == wire.CallTool && t.entry.App.ResourceURI != "":
		use = appShown
	case method == wire.ReadResource && strings.HasPrefix(t.name, catalog.AppScheme):
		use = appFetched
	}
	key := v.appUseKey(t.server)
	if before, _ := v.gateway.appUses.get(key); use > before {
		v.gateway.appUses.put(key, use)
	}
}
