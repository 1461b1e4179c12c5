package api

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/gateway"
)

// AccountPath names a set of credentials in a route.
type AccountPath struct {
	Server string `path:"server"`
	Shared bool   `query:"shared" doc:"Address the credentials that an admin stores for everyone."`
}

func (p AccountPath) account() gateway.Account { return gateway.Account(p) }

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
	Servers map[string]gateway.CredentialStatus `json:"mcpServers"`
}

// A PresetList has every preset.
type PresetList struct {
	Presets []preset.Preset `json:"presets"`
}

// statusAfter describes an account after a change to it, unless that failed.
func (a *API) statusAfter(ctx context.Context, by *auth.Identity, account gateway.Account, err error) (gateway.CredentialStatus, error) {
	if err != nil {
		return gateway.CredentialStatus{}, err
	}
	return a.Gateway.Credentials(ctx, by, account)
}

func (a *API) credentialRoutes() {
	route(a, op{pattern: "POST /auth/mcp/{server}/connect", right: auth.Own, summary: "Store credentials for a server, in place of any before"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			AccountPath
			Body NewCredentials
		}) (gateway.CredentialStatus, error) {
			in.Shared = in.Shared || in.Body.Shared
			fields := map[string]string{}
			for name, raw := range in.Body.Fields {
				var value config.Text
				if err := value.UnmarshalJSON(raw); err != nil {
					return gateway.CredentialStatus{}, fault.Invalid.Errorf("each field must be a string, a number or a boolean")
				}
				fields[name] = string(value)
			}
			return a.statusAfter(ctx, by, in.account(), a.Gateway.Connect(ctx, by, in.account(), fields))
		})
	route(a, op{pattern: "POST /auth/mcp/{server}/confirm", right: auth.Own, summary: "Let stored credentials go to a server's new program or origin"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			AccountPath
			Body *Confirmation
		}) (gateway.CredentialStatus, error) {
			return a.statusAfter(ctx, by, in.account(), a.Gateway.Confirm(ctx, by, in.account(), cmp.Or(in.Body, &Confirmation{}).Confirm))
		})
	route(a, op{pattern: "DELETE /auth/mcp/{server}/disconnect", right: auth.Own, summary: "Delete credentials for a server"},
		func(ctx context.Context, by *auth.Identity, in *AccountPath) (gateway.CredentialStatus, error) {
			return a.statusAfter(ctx, by, in.account(), a.Gateway.Disconnect(ctx, by, in.account()))
		})
	route(a, op{pattern: "GET /auth/mcp/{server}/status", right: auth.Read, summary: "Describe the credentials for a server, without their values"},
		func(ctx context.Context, by *auth.Identity, in *AccountPath) (gateway.CredentialStatus, error) {
			return a.Gateway.Credentials(ctx, by, in.account())
		})
	route(a, op{pattern: "GET /integrations/status", right: auth.Read, summary: "Describe the credentials for every server that takes some"},
		func(ctx context.Context, by *auth.Identity, _ *none) (Integrations, error) {
			servers, err := a.Gateway.Integrations(ctx, by)
			return Integrations{servers}, err
		})
	route(a, op{pattern: "GET /integrations/presets", right: auth.Read, summary: "List the servers that can be added by name"},
		func(context.Context, *auth.Identity, *none) (PresetList, error) { return PresetList{preset.All()}, nil })
	action(a, op{pattern: "POST /vault/rotate", right: auth.Administer, summary: "Replace the master key, and encrypt all credentials again"},
		func(ctx context.Context, _ *auth.Identity, _ *none) error { return a.Vault.Rotate(ctx) })
}
