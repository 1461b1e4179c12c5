package operation

import (
	"context"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/chat"
)

// A NewModel is a model to add or replace.
type NewModel struct {
	ID   string
	Spec chat.ModelSpec
}

// A NewProvider is a provider of models to add or replace.
type NewProvider struct {
	Name string
	Spec chat.ProviderSpec
}

// A ModelID names a model.
type ModelID struct{ ID string }

// A ProviderName names a provider of models.
type ProviderName struct{ Name string }

// A ProviderKey is the caller's API key for a provider or, if Shared, everyone's.
type ProviderKey struct {
	Provider string
	Key      string
	Shared   bool
	// Delete removes the stored key, and then Key is not used.
	Delete bool
}

// Models has the operations on the language models that chats run on.
type Models struct {
	Usable         Op[None, []chat.ModelConfig]
	Settings       Op[None, chat.Settings]
	Put            Op[NewModel, None]
	Delete         Op[ModelID, None]
	PutProvider    Op[NewProvider, None]
	DeleteProvider Op[ProviderName, None]
	SetKey         Op[ProviderKey, None]
}

func declareModels(s *Set) (ops Models) {
	models := s.services.Chats.Models
	listTool := chatTool("list_chat_model_configs")
	ops.Usable = declare(s, Spec{Name: "list usable models", Right: access.Read, Tool: listTool, Binding: access.BoundByName},
		func(ctx context.Context, c Caller, _ None) ([]chat.ModelConfig, error) {
			return models.Usable(ctx, c.Identity)
		})
	ops.Settings = declare(s, Spec{Name: "list models and providers", Right: access.Read, Tool: listTool, Binding: access.BoundByName},
		func(ctx context.Context, c Caller, _ None) (chat.Settings, error) {
			return models.Settings(ctx, c.Identity)
		})
	ops.Put = declareAction(s, Spec{Name: "put a model", Right: access.Administer},
		func(ctx context.Context, _ Caller, in NewModel) error { return models.PutModel(ctx, in.ID, in.Spec) })
	ops.Delete = declareAction(s, Spec{Name: "delete a model", Right: access.Administer},
		func(ctx context.Context, _ Caller, in ModelID) error { return models.DeleteModel(ctx, in.ID) })
	ops.PutProvider = declareAction(s, Spec{Name: "put a provider", Right: access.Administer},
		func(ctx context.Context, _ Caller, in NewProvider) error {
			return models.PutProvider(ctx, in.Name, in.Spec)
		})
	ops.DeleteProvider = declareAction(s, Spec{Name: "delete a provider", Right: access.Administer},
		func(ctx context.Context, _ Caller, in ProviderName) error { return models.DeleteProvider(ctx, in.Name) })
	ops.SetKey = declareAction(s, Spec{Name: "set a provider's key", Right: access.Own},
		func(ctx context.Context, c Caller, in ProviderKey) error {
			if in.Delete {
				return models.DeleteKey(ctx, c.Identity, in.Provider, in.Shared)
			}
			return models.SetKey(ctx, c.Identity, in.Provider, in.Key, in.Shared)
		})
	return ops
}
