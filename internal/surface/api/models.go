package api

import (
	"context"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/chat"
)

// ModelPath names a model in a route.
type ModelPath struct {
	ID string `path:"id"`
}

// ProviderPath names a provider of models in a route.
type ProviderPath struct {
	Name string `path:"name"`
}

// A ProviderKey is an API key to store.
type ProviderKey struct {
	Key    string `json:"key" minLength:"1"`
	Shared bool   `json:"shared,omitempty" doc:"For every user, not only the caller."`
}

func (a *API) modelRoutes() {
	models := a.Chats.Models
	route(a, op{pattern: "GET /models", right: auth.Read, summary: "List the models for chats, and their providers"},
		func(ctx context.Context, by *auth.Identity, _ *none) (chat.Settings, error) {
			return models.Settings(ctx, by)
		})
	action(a, op{pattern: "PUT /models/{id}", right: auth.Administer, summary: "Add or replace a model"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ModelPath
			Body chat.ModelSpec
		}) error {
			return models.PutModel(ctx, by, in.ID, in.Body)
		})
	action(a, op{pattern: "DELETE /models/{id}", right: auth.Administer, summary: "Remove a model"},
		func(ctx context.Context, by *auth.Identity, in *ModelPath) error {
			return models.DeleteModel(ctx, by, in.ID)
		})
	action(a, op{pattern: "PUT /providers/{name}", right: auth.Administer, summary: "Add or replace a provider of models"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ProviderPath
			Body chat.ProviderSpec
		}) error {
			return models.PutProvider(ctx, by, in.Name, in.Body)
		})
	action(a, op{pattern: "DELETE /providers/{name}", right: auth.Administer, summary: "Remove a provider and its keys"},
		func(ctx context.Context, by *auth.Identity, in *ProviderPath) error {
			return models.DeleteProvider(ctx, by, in.Name)
		})
	action(a, op{pattern: "POST /providers/{name}/approve", right: auth.Administer, summary: "Accept a provider as the configuration file now has it"},
		func(ctx context.Context, by *auth.Identity, in *ProviderPath) error {
			return models.FileProviders().Approve(ctx, by, in.Name, "")
		})
	action(a, op{pattern: "PUT /providers/{name}/key", right: auth.Own, summary: "Store a provider's API key"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ProviderPath
			Body ProviderKey
		}) error {
			return models.SetKey(ctx, by, in.Name, in.Body.Key, in.Body.Shared)
		})
	action(a, op{pattern: "DELETE /providers/{name}/key", right: auth.Own, summary: "Delete a provider's API key"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ProviderPath
			Shared bool `query:"shared"`
		}) error {
			return models.SetKey(ctx, by, in.Name, "", in.Shared)
		})
}
