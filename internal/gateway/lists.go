package gateway

import (
	"hash/maphash"
	"iter"
	"slices"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// Mode returns how the caller's tools are listed: as the route says, or else as
// their narrowest profile does, or else by the number of tools.
func (v *View) Mode() Mode {
	if mode := v.chosenMode(); mode != "" {
		return mode
	}
	tools := 0
	for range v.Entries(catalog.Tool) {
		tools++
		if tools > v.roster.Config.Limits.ListedTools {
			return ModeSearch
		}
	}
	return ModeAll
}

// chosenMode returns the mode of the caller's route or profile, or "" if neither has one.
func (v *View) chosenMode() Mode {
	route := v.caller.Route
	switch {
	case !route.isMerged():
		return ModeAll
	case route.Mode != "":
		return route.Mode
	}
	for _, name := range slices.Backward(v.caller.Scope.Profiles) {
		if mode := Mode(v.roster.Config.Profiles[name].Mode); mode != "" {
			return mode
		}
	}
	return ""
}

// listed yields what the caller's route lists of one kind.
func (v *View) listed(kind catalog.Kind) iter.Seq2[*catalog.Server, *catalog.Entry] {
	if kind != catalog.Tool || v.Mode() == ModeAll {
		return v.Entries(kind)
	}
	return func(yield func(*catalog.Server, *catalog.Entry) bool) {
		builtin, isLean := v.snapshot.Builtin(), v.chosenMode() == ModeLean
		for _, tool := range builtin.Offer.All(catalog.Tool) {
			isListed := isFinder(builtin, tool) || isLean && tool.Name == ScriptTool && v.decideScript(wire.Raw(`{"script":""}`)).Effect != access.Deny
			if isListed && !yield(builtin, tool) {
				return
			}
		}
		if isLean {
			for _, tool := range v.leanTools() {
				if !yield(tool.Server, tool.Entry) {
					return
				}
			}
			return
		}
		// A client can ask its user about a tool only if it has the tool under its own name.
		for _, server := range v.snapshot.Upstreams() {
			if len(server.Entry.ConfirmTools) == 0 {
				continue
			}
			for _, tool := range server.Offer.All(catalog.Tool) {
				if server.Entry.ConfirmsTool(tool.Name) && v.isListed(server, tool) && !yield(server, tool) {
					return
				}
			}
		}
	}
}

// A listItem is an entry as the caller's route lists it.
type listItem struct {
	name   string
	server *catalog.Server
	entry  *catalog.Entry
}

func (v *View) listItemOf(kind catalog.Kind, server *catalog.Server, entry *catalog.Entry) listItem {
	return listItem{name: v.Name(kind, server, entry), server: server, entry: v.withExposedApp(server, entry)}
}

// listItems returns the caller's list of one kind.
func (v *View) listItems(kind catalog.Kind) (items []listItem) {
	for server, entry := range v.listed(kind) {
		items = append(items, v.listItemOf(kind, server, entry))
	}
	if kind == catalog.Tool && v.caller.showsApps() {
		items = v.appendAppItems(items)
	}
	return items
}

// A listKey is all that a list depends on.
type listKey struct {
	snapshot *catalog.Snapshot
	audience access.Audience
	route    Route
	kind     catalog.Kind
	modern   bool
	apps     bool
	// favorites is nil outside the mode lean.
	favorites *favorites
}

// perList returns what compute gives for one of the view's lists, and keeps it
// for other callers who would get the same.
func perList[V any](v *View, kept *boundedMap[listKey, V], limit int, kind catalog.Kind, compute func() V) V {
	key := listKey{
		snapshot:  v.snapshot,
		audience:  v.roster.Policy.AudienceOf(v.caller.Identity),
		route:     v.caller.Route,
		kind:      kind,
		modern:    v.caller.Client.Modern,
		apps:      v.caller.showsApps(),
		favorites: v.favorites(),
	}
	return kept.getOrCompute(key, limit, compute)
}

// List returns the array of definitions that the caller's route lists. It is
// shared between callers, and must not be changed.
func (v *View) List(kind catalog.Kind) wire.Raw {
	return perList(v, &v.cache.lists, maxLists, kind, func() wire.Raw {
		const roomForPrefix = 16
		items := v.listItems(kind)
		size := len("[]")
		for _, item := range items {
			size += len(item.entry.Raw) + len(item.server.Name) + roomForPrefix
		}
		list := append(make(wire.Raw, 0, size), '[')
		for _, item := range items {
			if len(list) > 1 {
				list = append(list, ',')
			}
			list = item.entry.Append(list, item.name, v.caller.Client.Modern)
		}
		return append(list, ']')
	})
}

var digestSeed = maphash.MakeSeed()

// Digest returns a number that changes when the caller's lists of these kinds do.
func (v *View) Digest(kinds ...catalog.Kind) (sum uint64) {
	for _, kind := range kinds {
		sum += perList(v, &v.cache.digests, maxSnapshots, kind, func() uint64 {
			var hash maphash.Hash
			hash.SetSeed(digestSeed)
			for _, item := range v.listItems(kind) {
				maphash.WriteComparable(&hash, item.server.Name)
				maphash.WriteComparable(&hash, item.entry.Digest)
			}
			return hash.Sum64()
		})
	}
	return sum
}
