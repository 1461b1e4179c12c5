package web

import (
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/operation"
)

func (d *dashboard) modelRoutes() {
	ops := d.ops.Models
	d.page("/settings/models", ops.Settings.Declaration, func(r request) (page, error) {
		settings, err := read(r, ops.Settings, none)
		return page{title: "Models", body: modelsPage(settings), watch: []*wake.Signal{d.ops.Changes.Models, d.ops.Changes.Vault}}, err
	})
	d.action("/settings/providers", ops.PutProvider.Declaration, func(r request) (outcome, error) {
		spec := chat.ProviderSpec{Type: r.field("type"), BaseURL: r.field("url"), PerUser: r.isChecked("per-user")}
		_, err := do(r, ops.PutProvider, operation.NewProvider{Name: r.field("name"), Spec: spec})
		if err == nil && r.field("key") != "" {
			_, err = do(r, ops.SetKey, operation.ProviderKey{Provider: r.field("name"), Key: r.field("key"), Shared: !spec.PerUser})
		}
		return outcome{Notice: "Saved the provider"}, err
	})
	d.action("/settings/providers/{name}/key", ops.SetKey.Declaration, func(r request) (outcome, error) {
		_, err := do(r, ops.SetKey, operation.ProviderKey{Provider: r.PathValue("name"), Key: r.field("key"), Shared: r.isChecked("shared")})
		return outcome{Notice: pick(r.field("key") == "", "Deleted the key", "Saved the key")}, err
	})
	form(d, "/settings/providers/{name}/delete", ops.DeleteProvider, "Removed the provider",
		func(r request) operation.ProviderName { return operation.ProviderName{Name: r.PathValue("name")} })
	form(d, "/settings/models", ops.Put, "Saved the model", func(r request) operation.NewModel {
		spec := chat.ModelSpec{Provider: r.field("provider"), Model: r.field("model"), Default: r.isChecked("default")}
		return operation.NewModel{ID: r.field("name"), Spec: spec}
	})
	form(d, "/settings/models/{name}/delete", ops.Delete, "Removed the model",
		func(r request) operation.ModelID { return operation.ModelID{ID: r.PathValue("name")} })
}

func providerOptions(s chat.Settings) []option {
	options := []option{}
	for _, p := range s.Providers {
		options = append(options, option{p.Name, p.Name})
	}
	return options
}
