package daemon

import (
	"maps"
	"reflect"
	"slices"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/operation"
)

// fileEditor stands in the activity log for whoever edited the configuration file.
var fileEditor = &auth.Identity{UserName: "(configuration file)"}

// logReload adds to the activity log what a reload changed about who may use what.
func (d *Daemon) logReload(before, after *config.Config) {
	record := func(method, server, detail string) { d.Activity.RecordChange(fileEditor, method, server, detail) }
	for _, name := range changedKeys(before.Servers, after.Servers) {
		_, existed := before.Servers[name]
		switch _, exists := after.Servers[name]; {
		case !existed:
			record("servers/add", name, "")
		case !exists:
			record("servers/remove", name, "")
		default:
			record("servers/edit", name, "")
		}
	}
	logChangedKeys(d, "models", before.Models, after.Models)
	logChangedKeys(d, "providers", before.Providers, after.Providers)
	logChangedKeys(d, "profiles", before.Profiles, after.Profiles)
	logChangedKeys(d, "templates", before.Templates, after.Templates)
	if !reflect.DeepEqual(before.Budgets, after.Budgets) {
		record("budgets/set", "", string(operation.Encode(after.Budgets)))
	}
	if !slices.Equal(before.Rules, after.Rules) {
		record("rules/set", "", string(operation.Encode(after.Rules)))
	}
}

// logChangedKeys logs the names of the settings of one kind that were put or deleted.
func logChangedKeys[V any](d *Daemon, kind string, before, after map[string]V) {
	for _, name := range changedKeys(before, after) {
		method := kind + "/delete"
		if _, exists := after[name]; exists {
			method = kind + "/put"
		}
		d.Activity.RecordChange(fileEditor, method, "", name)
	}
}

// changedKeys returns, in order, the keys that only one map has or whose values differ.
func changedKeys[V any](before, after map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return reflect.DeepEqual(before[key], after[key]) })
}
