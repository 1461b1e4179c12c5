package builtin

import (
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

type organizationList struct {
	Organizations []store.Organization `json:"organizations"`
}

// identityTools say for whom a caller acts.
func identityTools(ops *operation.Set) gateway.Builtins {
	return gateway.Builtins{
		tool(ops.Users.Me, presentation{
			title:       "Who am I",
			description: "Get the user on whose behalf you act: their id, name, role and organizations.",
			hints:       readOnly,
		}),
		toolGiving(ops.Organizations.Own, presentation{
			title:       "List organizations",
			description: "List the organizations that the user belongs to, with their ids. The first is their default.",
			hints:       readOnly,
		}, func(all []store.Organization) organizationList { return organizationList{Organizations: all} }),
	}
}
