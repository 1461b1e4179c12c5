package daemon

import (
	"context"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/gateway/learning"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/telemetry"
	"github.com/patchbay/patchbay/internal/upstream"
)

// openGateway wires the call path to the fleet that it calls, and to the
// registry that tells the fleet what to run. Nothing runs until the first
// configuration is put in force.
func (d *Daemon) openGateway(tracer *telemetry.Tracer) {
	transport := upstream.NewTransport()
	d.onExit(func() error {
		transport.CloseIdleConnections()
		return nil
	})
	ledger := review.NewLedger(d.DB)
	d.Credentials = credentials.New(d.DB, d.Vault, d.PublicURL(), transport)
	instances := fleet.New(fleet.Options{
		DB:          d.DB,
		Credentials: d.Credentials,
		Ledger:      ledger,
		Secrets:     d.Vault.Secrets(),
		Transport:   transport,
		Home:        string(d.options.Home),
		// Workspaces are opened later, and before any server starts.
		WorkspaceDirectory: func(ctx context.Context, id string) (string, error) {
			return d.Workspaces.Hosts.LocalDirectory(ctx, id)
		},
	})
	d.Registry = servers.NewRegistry(servers.Options{
		DB:          d.DB,
		Vault:       d.Vault,
		Fleet:       instances,
		Credentials: d.Credentials,
		Home:        string(d.options.Home),
		OwnURLs:     []string{d.PublicURL(), d.url},
	})
	d.Reviews = &servers.Reviews{Registry: d.Registry, Ledger: ledger, Activity: d.Activity}
	d.Accounts = &servers.Accounts{Registry: d.Registry}
	d.Directory.AfterDelete(d.Accounts.DeleteUser)

	d.Approvals = access.NewApprovals(d.DB, d.Vault)
	learner := learning.New(d.DB, d.Vault.Secrets())
	d.background(learner.Run)
	d.Directory.AfterDelete(learner.Forget)
	d.Gateway = gateway.New(gateway.Options{
		Fleet:     instances,
		Approvals: d.Approvals,
		Budgets:   d.Budgets,
		Activity:  d.Activity,
		Learner:   learner,
		Secrets:   d.Vault.Secrets(),
		Tracer:    tracer,
	})
	d.onExit(func() error {
		d.Gateway.Close()
		return nil
	})
}
