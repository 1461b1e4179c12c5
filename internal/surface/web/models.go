package web

import (
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/store"
)

func (d *dashboard) modelRoutes() {
	models := d.Chats.Models
	d.page("/settings/models", auth.Read, func(r request) (page, error) {
		settings, err := models.Settings(r.Context(), r.by)
		return page{title: "Models", body: modelsPage(settings), watch: []*wake.Signal{d.Chats.DB.Signal(store.TopicModels), d.Vault.Changed()}}, err
	})
	change := func(path string, right auth.Right, notice string, do func(request) error) {
		d.action("/settings/"+path, right, func(r request) (outcome, error) { return outcome{Notice: notice}, do(r) })
	}
	change("providers", auth.Administer, "Saved the provider", func(r request) error {
		spec := chat.ProviderSpec{Type: r.field("type"), BaseURL: r.field("url"), PerUser: r.field("per-user") != ""}
		if err := models.PutProvider(r.Context(), r.by, r.field("name"), spec); err != nil || r.field("key") == "" {
			return err
		}
		return models.SetKey(r.Context(), r.by, r.field("name"), r.field("key"), !spec.PerUser)
	})
	d.action("/settings/providers/{name}/key", auth.Own, func(r request) (outcome, error) {
		return outcome{Notice: pick(r.field("key") == "", "Deleted the key", "Saved the key")},
			models.SetKey(r.Context(), r.by, r.PathValue("name"), r.field("key"), r.field("shared") != "")
	})
	change("providers/{name}/delete", auth.Administer, "Removed the provider", func(r request) error {
		return models.DeleteProvider(r.Context(), r.by, r.PathValue("name"))
	})
	change("models", auth.Administer, "Saved the model", func(r request) error {
		spec := chat.ModelSpec{Provider: r.field("provider"), Model: r.field("model"), Default: r.field("default") != ""}
		return models.PutModel(r.Context(), r.by, r.field("name"), spec)
	})
	change("models/{name}/delete", auth.Administer, "Removed the model", func(r request) error {
		return models.DeleteModel(r.Context(), r.by, r.PathValue("name"))
	})
}

func providerOptions(s chat.Settings) []option {
	options := []option{}
	for _, p := range s.Providers {
		options = append(options, option{p.Name, p.Name})
	}
	return options
}
