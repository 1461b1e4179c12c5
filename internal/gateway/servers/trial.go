package servers

import (
	"context"
	"fmt"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/store"
)

// A Trial is the outcome of connecting to Patchbay's copy of a client's server.
type Trial struct {
	Tools []string `json:"tools,omitempty" doc:"The server's own names for the tools that its entry offers."`
	Unset []string `json:"unset,omitempty" doc:"The variables that it does without, since the daemon's environment lacks them."`
	Error string   `json:"error,omitempty" doc:"Why it cannot take the place of the client's entry."`
}

// try connects to a server as the importer's client would, and lists its tools.
// A stored listing does not count, since it says nothing of the server today.
func (r *Registry) try(ctx context.Context, by *auth.Identity, server *fleet.Server, in Incoming) *Trial {
	trial := &Trial{}
	switch {
	case server.Quarantined:
		trial.Error = fmt.Sprintf("it is quarantined; run: patchbay servers approve %s", server.Name)
		return trial
	case server.Disabled:
		trial.Error = "it is disabled"
		return trial
	}
	_, optional := clients.EnvironmentVariables(server.Name, server.Entry)
	for _, name := range optional {
		if value, _ := config.LookupEnv(name); value == "" {
			trial.Unset = append(trial.Unset, name)
		}
	}

	scope := fleet.Scope{User: by.UserID, Project: trialProject(in), Session: store.NewID("trial")}
	defer r.fleet.EndSession(scope.Session)
	lease, err := server.Lease(ctx, scope, nil)
	if err != nil {
		trial.Error = r.vault.Secrets().Text(err.Error())
		return trial
	}
	defer lease.Release()
	_, offer, err := lease.Await(ctx)
	if err != nil {
		trial.Error = r.vault.Secrets().Text(err.Error())
		return trial
	}
	for _, tool := range offer.Listing.Tools {
		if server.Entry.OffersTool(tool.Name) {
			trial.Tools = append(trial.Tools, tool.Name)
		}
	}
	if len(offer.Held) > 0 {
		trial.Error = fmt.Sprintf("some of what it lists is held for review; run: patchbay servers approve %s", server.Name)
	}
	return trial
}

// trialProject returns the project to try a server in, under the name that a
// caller from there would have.
func trialProject(in Incoming) string {
	if len(in.Entry.Projects) > 0 {
		return config.RealDirectory(in.Entry.Projects[0])
	}
	return config.RealDirectory(in.Project)
}
