package api

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/servers"
)

// AccountPath names a set of credentials in a route.
type AccountPath struct {
	Server string `path:"server"`
	Shared bool   `query:"shared" doc:"Address the credentials that an admin stores for everyone."`
}

func (p AccountPath) account() servers.Account { return servers.Account(p) }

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

// statusAfter describes an account after a change to it, unless that failed.
func (a *API) statusAfter(ctx context.Context, by *auth.Identity, account servers.Account, err error) (credentials.Status, error) {
	if err != nil {
		return credentials.Status{}, err
	}
	return a.Accounts.Status(ctx, by, account)
}

func (a *API) credentialRoutes() {
	route(a, op{pattern: "POST /auth/mcp/{server}/connect", right: auth.Own, summary: "Store credentials for a server, in place of any before"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			AccountPath
			Body NewCredentials
		}) (credentials.Status, error) {
			in.Shared = in.Shared || in.Body.Shared
			fields := map[string]string{}
			for name, raw := range in.Body.Fields {
				var value config.Text
				if err := value.UnmarshalJSON(raw); err != nil {
					return credentials.Status{}, fault.Invalid.Errorf("each field must be a string, a number or a boolean")
				}
				fields[name] = string(value)
			}
			return a.statusAfter(ctx, by, in.account(), a.Accounts.Save(ctx, by, in.account(), fields))
		})
	route(a, op{pattern: "POST /auth/mcp/{server}/confirm", right: auth.Own, summary: "Let stored credentials go to a server's new program or origin"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			AccountPath
			Body *Confirmation
		}) (credentials.Status, error) {
			return a.statusAfter(ctx, by, in.account(), a.Accounts.Confirm(ctx, by, in.account(), cmp.Or(in.Body, &Confirmation{}).Confirm))
		})
	route(a, op{pattern: "DELETE /auth/mcp/{server}/disconnect", right: auth.Own, summary: "Delete credentials for a server"},
		func(ctx context.Context, by *auth.Identity, in *AccountPath) (credentials.Status, error) {
			return a.statusAfter(ctx, by, in.account(), a.Accounts.Delete(ctx, by, in.account()))
		})
	route(a, op{pattern: "GET /auth/mcp/{server}/status", right: auth.Read, summary: "Describe the credentials for a server, without their values"},
		func(ctx context.Context, by *auth.Identity, in *AccountPath) (credentials.Status, error) {
			return a.Accounts.Status(ctx, by, in.account())
		})
	route(a, op{pattern: "GET /integrations/status", right: auth.Read, summary: "Describe the credentials for every server that takes some"},
		func(ctx context.Context, by *auth.Identity, _ *none) (Integrations, error) {
			servers, err := a.Accounts.Statuses(ctx, by)
			return Integrations{servers}, err
		})
	route(a, op{pattern: "GET /integrations/presets", right: auth.Read, summary: "List the servers that can be added by name"},
		func(context.Context, *auth.Identity, *none) (PresetList, error) { return PresetList{preset.All()}, nil })
	action(a, op{pattern: "POST /vault/rotate", right: auth.Administer, summary: "Replace the master key, and encrypt all credentials again"},
		func(ctx context.Context, _ *auth.Identity, _ *none) error { return a.Vault.Rotate(ctx) })
}
