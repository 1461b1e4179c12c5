package chat

import (
	"context"
	"maps"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/store"
)

// onlyFor returns the registry without the models that a test leaves out.
func (r registry) onlyFor(exists func(access.Restricted) bool) registry {
	r.models = maps.Clone(r.models)
	maps.DeleteFunc(r.models, func(_ string, entry modelEntry) bool {
		return !exists(access.Restricted{Organizations: entry.Organizations})
	})
	return r
}

// openTo returns the registry with only the models that someone's organizations let them use.
func (r registry) openTo(who *auth.Identity) registry {
	return r.onlyFor(func(model access.Restricted) bool { return access.Can(who, access.Read, model) })
}

// loadFor is load for the models that are open to a user.
func (m *Models) loadFor(ctx context.Context, userID string) (registry, error) {
	user, err := m.DB.User(ctx, userID)
	if err != nil {
		return registry{}, err
	}
	r, err := m.load(ctx)
	return r.openTo(auth.Delegate(user, store.Scope{})), err
}

// lastingCallerOf is callerOf for a call or a session. Those can last for long, as while
// a script runs or an approval is awaited, and must feel a change to the owner meanwhile.
func (t GatewayTools) lastingCallerOf(ctx context.Context, c store.Chat) (*gateway.Caller, error) {
	caller, err := callerOf(ctx, t.DB, c)
	if err == nil {
		caller.Identity, err = t.Auth.Delegate(ctx, c.OwnerID, caller.Scope)
	}
	return caller, err
}
