package api

import (
	"context"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/servers"
)

// An Import is the servers of some clients.
type Import struct {
	Servers []ImportServer `json:"servers"`
	DryRun  bool           `json:"dry_run,omitempty" doc:"Only say what would happen."`
}

// An ImportServer is one server of a client.
type ImportServer struct {
	NewServer
	Client     string `json:"client,omitempty" doc:"Tells it apart if its name is taken."`
	Quarantine bool   `json:"quarantine,omitempty"`
}

// An ImportResult has an outcome for each server, in their order.
type ImportResult struct {
	Servers []servers.Imported `json:"servers"`
}

func (a *API) importRoutes() {
	route(a, op{pattern: "POST /import", right: auth.Administer, summary: "Add the servers that are new, and move their keys to the vault"},
		func(ctx context.Context, by *auth.Identity, in *body[Import]) (result ImportResult, err error) {
			var incoming []servers.Incoming
			for _, s := range in.Body.Servers {
				entry, err := config.ParseServer(s.Entry)
				if err != nil {
					return result, fault.Invalid.Errorf("%s: %w", s.Name, err)
				}
				incoming = append(incoming, servers.Incoming{Name: s.Name, Client: s.Client, Entry: entry, Quarantine: s.Quarantine})
			}
			result.Servers, err = a.Registry.Import(ctx, by, incoming, in.Body.DryRun)
			return result, err
		})
}
