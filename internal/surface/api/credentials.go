package api

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/operation"
)

// AccountPath names a set of credentials in a route.
type AccountPath struct {
	Server string `path:"server"`
	Shared bool   `query:"shared" doc:"Address the credentials that an admin stores for everyone."`
}

func (p *AccountPath) account() servers.Account { return servers.Account(*p) }

// onAccount is a request about an account that has a body.
type onAccount[T any] struct {
	AccountPath
	Body T
}

// NewCredentials are all the fields of an account.
type NewCredentials struct {
	Fields map[string]json.RawMessage `json:"fields" doc:"Strings, numbers or booleans."`
	Shared bool                       `json:"shared,omitempty" doc:"The same as the parameter."`
}

// A Confirmation agrees to a change of a server's program or origin.
type Confirmation struct {
	Confirm string `json:"confirm,omitempty" doc:"The value in the status that was shown, so that a later change is not agreed to unseen."`
}

// Integrations are the caller's credentials, by server.
type Integrations struct {
	Servers map[string]credentials.Status `json:"mcpServers"`
}

// A PresetList has every preset.
type PresetList struct {
	Presets []preset.Preset `json:"presets"`
}

func (a *API) credentialRoutes() {
	ops := a.ops.Accounts
	jsonRoute(a, endpoint{pattern: "POST /auth/mcp/{server}/connect", summary: "Store credentials for a server, in place of any before"},
		ops.Save.Declaration, a.saveCredentials)
	route(a, endpoint{pattern: "POST /auth/mcp/{server}/confirm", summary: "Let stored credentials go to a server's new program or origin"}, ops.Confirm,
		func(r *onAccount[*Confirmation]) operation.Confirmation {
			return operation.Confirmation{Account: r.account(), Seen: cmp.Or(r.Body, &Confirmation{}).Confirm}
		})
	route(a, endpoint{pattern: "DELETE /auth/mcp/{server}/disconnect", summary: "Delete credentials for a server"}, ops.Delete, (*AccountPath).account)
	route(a, endpoint{pattern: "GET /auth/mcp/{server}/status", summary: "Describe the credentials for a server, without their values"},
		ops.Get, (*AccountPath).account)
	routeGiving(a, endpoint{pattern: "GET /integrations/status", summary: "Describe the credentials for every server that takes some"},
		ops.List, noInput, func(statuses map[string]credentials.Status) Integrations { return Integrations{Servers: statuses} })
	routeGiving(a, endpoint{pattern: "GET /integrations/presets", summary: "List the servers that can be added by name"}, ops.Presets, noInput,
		func(presets []preset.Preset) PresetList { return PresetList{Presets: presets} })
	action(a, endpoint{pattern: "POST /vault/rotate", summary: "Replace the master key, and encrypt all credentials again"},
		a.ops.Daemon.RotateVault, noInput)
}

func (a *API) saveCredentials(ctx context.Context, c operation.Caller, r *onAccount[NewCredentials]) (credentials.Status, error) {
	keys := operation.NewKeys{Account: r.account(), Fields: map[string]string{}}
	keys.Shared = keys.Shared || r.Body.Shared
	for name, raw := range r.Body.Fields {
		var value config.Text
		if err := value.UnmarshalJSON(raw); err != nil {
			return credentials.Status{}, fault.Invalid.Errorf("each field must be a string, a number or a boolean")
		}
		keys.Fields[name] = string(value)
	}
	return a.ops.Accounts.Save.Do(ctx, c, keys)
}
