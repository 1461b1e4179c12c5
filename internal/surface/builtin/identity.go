package builtin

import (
	"context"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/store"
)

type authenticatedUser struct {
	auth.Person
	Agent bool `json:"agent" jsonschema:"Whether this caller has an agent's rights: whatever the role, it cannot approve or change settings."`
}

type organizationList struct {
	Organizations []store.Organization `json:"organizations"`
}

// Identity returns the tools that say for whom a caller acts.
func Identity(users *auth.Service) gateway.Builtins {
	return gateway.Builtins{
		tool(spec{
			group: "identity", name: "get_authenticated_user", title: "Who am I", hints: reads,
			description: "Get the user on whose behalf you act: their id, name, role and organizations.",
		}, func(ctx context.Context, call *gateway.Invocation, _ struct{}) (authenticatedUser, error) {
			me, err := users.Me(ctx, call.Identity)
			return authenticatedUser{me, call.Scope.Agent}, err
		}),
		tool(spec{
			group: "identity", name: "list_organizations", title: "List organizations", hints: reads,
			description: "List the organizations that the user belongs to, with their ids. The first is their default.",
		}, func(ctx context.Context, call *gateway.Invocation, _ struct{}) (organizationList, error) {
			organizations, err := users.Organizations(ctx, call.AsAgent()) // An admin's own too, and not all.
			return organizationList{organizations}, err
		}),
	}
}
