package api

import (
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/operation"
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

type modelRequest struct {
	ModelPath
	Body chat.ModelSpec
}

// onProvider is a request about a provider that has a body.
type onProvider[T any] struct {
	ProviderPath
	Body T
}

type providerKeyQuery struct {
	ProviderPath
	Shared bool `query:"shared"`
}

func (a *API) modelRoutes() {
	ops := a.ops.Models
	route(a, endpoint{pattern: "GET /models", summary: "List the models for chats, and their providers"}, ops.Settings, noInput)
	action(a, endpoint{pattern: "PUT /models/{id}", summary: "Add or replace a model"}, ops.Put,
		func(r *modelRequest) operation.NewModel { return operation.NewModel{ID: r.ID, Spec: r.Body} })
	action(a, endpoint{pattern: "DELETE /models/{id}", summary: "Remove a model"}, ops.Delete,
		func(p *ModelPath) operation.ModelID { return operation.ModelID{ID: p.ID} })
	action(a, endpoint{pattern: "PUT /providers/{name}", summary: "Add or replace a provider of models"}, ops.PutProvider,
		func(r *onProvider[chat.ProviderSpec]) operation.NewProvider {
			return operation.NewProvider{Name: r.Name, Spec: r.Body}
		})
	action(a, endpoint{pattern: "DELETE /providers/{name}", summary: "Remove a provider and its keys"}, ops.DeleteProvider,
		func(p *ProviderPath) operation.ProviderName { return operation.ProviderName{Name: p.Name} })
	action(a, endpoint{pattern: "POST /providers/{name}/approve", summary: "Accept a provider as the configuration file now has it"},
		a.ops.Reviews.ApproveProvider, func(p *ProviderPath) operation.Approval { return operation.Approval{Name: p.Name} })
	action(a, endpoint{pattern: "PUT /providers/{name}/key", summary: "Store a provider's API key"}, ops.SetKey,
		func(r *onProvider[ProviderKey]) operation.ProviderKey {
			return operation.ProviderKey{Provider: r.Name, Key: r.Body.Key, Shared: r.Body.Shared}
		})
	action(a, endpoint{pattern: "DELETE /providers/{name}/key", summary: "Delete a provider's API key"}, ops.SetKey,
		func(q *providerKeyQuery) operation.ProviderKey {
			return operation.ProviderKey{Provider: q.Name, Shared: q.Shared, Delete: true}
		})
}
