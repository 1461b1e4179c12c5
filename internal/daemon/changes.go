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
	record := func(method, server, detail string) { d.Activity.RecordDecision(fileEditor, method, server, detail) }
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
	for _, name := range changedKeys(before.Models, after.Models) {
		if _, exists := after.Models[name]; exists {
			record("models/put", "", name)
		} else {
			record("models/delete", "", name)
		}
	}
	if !reflect.DeepEqual(before.Budgets, after.Budgets) {
		record("budgets/set", "", string(operation.Encode(after.Budgets)))
	}
	if !slices.Equal(before.Rules, after.Rules) {
		record("rules/set", "", string(operation.Encode(after.Rules)))
	}
}

// changedKeys returns, in order, the keys that only one map has or whose values differ.
func changedKeys[V any](before, after map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return reflect.DeepEqual(before[key], after[key]) })
}
