package api

import (
	"context"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/operation"
)

// An Import is the servers of some clients.
type Import struct {
	Servers []ImportServer `json:"servers"`
	DryRun  bool           `json:"dry_run,omitempty" doc:"Only say what would happen."`
	Connect bool           `json:"connect,omitempty" doc:"Also connect to Patchbay's copy of each server, and list its tools."`
	Project string         `json:"project,omitempty" doc:"The directory in which to connect to a server that follows its callers' projects."`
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
	op := a.ops.Servers.Import
	jsonRoute(a, endpoint{pattern: "POST /import", summary: "Add the servers that are new, and move their keys to the vault"}, op.Declaration,
		func(ctx context.Context, c operation.Caller, r *body[Import]) (result ImportResult, err error) {
			in := operation.Import{DryRun: r.Body.DryRun}
			for _, s := range r.Body.Servers {
				entry, err := config.ParseServer(s.Entry)
				if err != nil {
					return result, fault.Invalid.Errorf("%s: %w", s.Name, err)
				}
				in.Servers = append(in.Servers, servers.Incoming{
					Name:       s.Name,
					Client:     s.Client,
					Entry:      entry,
					Quarantine: s.Quarantine,
					Connect:    r.Body.Connect,
					Project:    r.Body.Project,
				})
			}
			result.Servers, err = op.Do(ctx, c, in)
			return result, err
		})
}
