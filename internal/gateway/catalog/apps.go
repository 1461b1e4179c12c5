package catalog

import (
	"bytes"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// AppScheme starts the URI of every resource of an MCP App.
const AppScheme = "ui://"

// flatResourceKeys are the members of _meta in which older servers and hosts
// name a tool's app. The current place is _meta.ui.resourceUri.
var flatResourceKeys = []string{"ui/resourceUri", "openai/outputTemplate"}

// AppSettings are what a tool says under the MCP Apps extension. The zero
// value is a tool without an app, which both a model and an app may call.
type AppSettings struct {
	// ResourceURI is the page that a host shows for the tool's results.
	ResourceURI string
	// HiddenFromModel and HiddenFromApp are what its "visibility" leaves out.
	HiddenFromModel, HiddenFromApp bool
}

func readAppSettings(tool wire.Raw) (settings AppSettings) {
	if !bytes.Contains(tool, []byte(`"_meta"`)) {
		return settings
	}
	meta := wire.Split(wire.Get(tool, "_meta"))
	settings.ResourceURI = wire.String(meta.Get("ui", "resourceUri"))
	for _, key := range flatResourceKeys {
		if settings.ResourceURI == "" {
			settings.ResourceURI = wire.String(meta.Get(key))
		}
	}
	if !strings.HasPrefix(settings.ResourceURI, AppScheme) {
		settings.ResourceURI = ""
	}
	if visibility := meta.Get("ui", "visibility"); visibility.Kind() == '[' {
		visibleTo := map[string]bool{}
		for party := range wire.Elements(visibility) {
			visibleTo[wire.String(party)] = true
		}
		settings.HiddenFromModel, settings.HiddenFromApp = !visibleTo["model"], !visibleTo["app"]
	}
	return settings
}

// belongsToApp reports whether an entry shows that its server has an app.
func (e *Entry) belongsToApp(kind Kind) bool {
	return e.App.ResourceURI != "" || e.App.HiddenFromModel || kind == Resource && strings.HasPrefix(e.Name, AppScheme)
}

// WithAppURI returns a server's tool with another URI for its app.
func (e *Entry) WithAppURI(server, uri string) *Entry {
	if uri == e.App.ResourceURI {
		return e
	}
	meta := wire.Split(e.Raw).Meta()
	if ui := wire.Split(meta.Get("ui")); ui.Get("resourceUri") != nil {
		meta = meta.With("ui", ui.With("resourceUri", wire.Quote(uri)).Raw())
	}
	for _, key := range flatResourceKeys {
		if wire.String(meta.Get(key)) == e.App.ResourceURI {
			meta = meta.With(key, wire.Quote(uri))
		}
	}
	return e.withMeta(server, meta)
}

// OnlyForApps returns a server's tool with a visibility that hides it from the model.
func (e *Entry) OnlyForApps(server string) *Entry {
	meta := wire.Split(e.Raw).Meta()
	return e.withMeta(server, meta.With("ui", wire.Split(meta.Get("ui")).With("visibility", wire.Raw(`["app"]`)).Raw()))
}

func (e *Entry) withMeta(server string, meta wire.Object) *Entry {
	item := *e.Item
	item.Raw = wire.Split(e.Raw).WithMeta(meta).Raw()
	return newEntry(server, Tool, &item)
}
