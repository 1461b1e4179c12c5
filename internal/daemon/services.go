package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/gateway/budget"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/project"
	"github.com/patchbay/patchbay/internal/script"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/surface/builtin"
	"github.com/patchbay/patchbay/internal/surface/endpoint"
	"github.com/patchbay/patchbay/internal/surface/web"
	"github.com/patchbay/patchbay/internal/telemetry"
	"github.com/patchbay/patchbay/internal/workspace"
)

// openServices starts each service after those that it needs. They stop in the
// opposite order.
func (d *Daemon) openServices(ctx context.Context, cfg *config.Config) (err error) {
	home := d.options.Home
	d.Process = d
	if err := d.openCluster(); err != nil {
		return err
	}
	if err := d.openStore(ctx); err != nil {
		return err
	}
	tracer, err := telemetry.NewTracer()
	if err != nil {
		slog.Warn(err.Error()) // The variables may be meant for other programs.
	} else if tracer != nil {
		d.background(tracer.Run)
	}
	d.metrics = telemetry.NewMetrics()

	d.Activity = activity.New(d.DB, cfg.Activity)
	d.Activity.Secrets, d.Activity.OnWritten = d.Vault.Secrets(), d.metrics.Count
	d.Auth.LogChange = func(by *auth.Identity, method, detail string) { d.Activity.RecordChange(by, method, "", detail) }
	d.background(d.Activity.Run)
	d.Budgets = budget.New(d.DB, d.Activity)
	d.background(d.Budgets.Run)

	d.openGateway(tracer)

	if err := d.openWorkspaces(ctx, cfg); err != nil {
		return err
	}

	d.Projects = &project.Service{Gateway: d.Gateway, Registry: d.Registry, Workspaces: d.Workspaces, Home: string(home)}

	if err := d.openChats(ctx, cfg); err != nil {
		return err
	}
	d.Scripts = &script.Runner{Hidden: []string{string(home), cfg.Path}}
	d.onExit(func() error {
		d.Scripts.Close()
		return nil
	})
	d.Operations = operation.NewSet(d.Services)
	d.Gateway.Register(builtin.All(d.Operations)...)
	d.Gateway.RegisterProjectPrompts(builtin.ProjectPrompts(d.Operations))

	err = d.configure(ctx, cfg)
	d.background(d.Registry.Run)
	if err == nil {
		d.background(func(ctx context.Context) { d.Gateway.FollowUsers(ctx, d.DB, d.Auth.OrganizationsChanged()) })
		d.background(d.Projects.Run)
		d.background(d.runChats)
	}
	return err
}

// currentConfig returns a way to read the configuration in force. The gateway is
// configured only after its tools are registered, and until then that is first.
func (d *Daemon) currentConfig(first *config.Config) func() *config.Config {
	return func() *config.Config {
		if current := d.Gateway.Config(); current.Path != "" {
			return current
		}
		return first
	}
}

// configure puts a configuration in force, at the start and on each reload.
// Only its first step may fail, so that it is all or nothing.
func (d *Daemon) configure(ctx context.Context, cfg *config.Config) error {
	if err := d.Registry.Configure(ctx, cfg); err != nil {
		return err
	}
	d.Activity.Configure(cfg.Activity)
	d.Budgets.Configure(ctx, cfg.Budgets)
	return nil
}

func (d *Daemon) reload(cfg *config.Config, err error) {
	before := d.Gateway.Config()
	if err == nil && d.configError.Load() == nil && reflect.DeepEqual(cfg, before) {
		return
	}
	if err == nil {
		err = d.configure(d.stopping, cfg)
	}
	if err != nil {
		d.configError.Store(&err)
		slog.Error("the configuration was not reloaded, and the old one stays in force", "error", err)
		return
	}
	d.configError.Store(nil)
	d.logReload(before, cfg)
	slog.Info("reloaded the configuration", "servers", len(cfg.Servers))
	for _, warning := range d.Status().Warnings {
		slog.Warn(warning)
	}
}

// mount adds every route to a mux.
func (d *Daemon) mount(mux *http.ServeMux) *endpoint.Endpoint {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", d.readiness())
	api.Mount(d.stopping, mux, api.Options{Operations: d.Operations, Auth: d.Auth, Peers: d.Peers})
	web.Mount(d.stopping, mux, d.Operations, d.Auth)
	mcp := endpoint.New(endpoint.Options{Gateway: d.Gateway, Auth: d.Auth, NoAuth: d.options.NoAuth, Peers: d.Peers,
		Private: d.private && d.options.PublicURL == "", Home: string(d.options.Home), ReplicaHandle: d.DB.ReplicaHandle})
	mcp.Mount(mux)
	d.addGauges(mcp.Sessions)
	if d.Peers != nil {
		mux.HandleFunc("GET "+workspace.ReplicaPath, d.Workspaces.Drivers.ServeReplica)
	}
	d.AuthServer.Mount(mux)
	if d.sso != nil {
		d.sso.Mount(mux)
	}
	return mcp
}
