package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	"github.com/patchbay/patchbay/internal/workspace/drivers/container"
	"github.com/patchbay/patchbay/internal/workspace/drivers/local"
)

// gatewaySocket is where workspaces reach the daemon. Unlike its TCP address,
// it survives a restart and needs no network.
func (h Home) gatewaySocket() string { return h.Path("run", "gateway.sock") }

func (d *Daemon) openWorkspaces(ctx context.Context, cfg *config.Config) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	home := d.options.Home
	root, socket := home.Path("workspaces"), home.gatewaySocket()
	if err := os.MkdirAll(filepath.Dir(socket), 0o700); err != nil {
		return err
	}
	id, err := home.id()
	if err != nil {
		return err
	}
	drivers := map[string]workspace.Driver{}
	if !d.options.NoLocalWorkspaces {
		drivers["local"] = &local.Driver{Root: root, Executable: self, Gateway: socket, Private: []string{string(home), cfg.Path}}
		drivers["container"] = &container.Driver{Root: root, Executable: self, Gateway: socket}
	}
	if d.cluster.workspaces != nil {
		drivers["kubernetes"] = d.cluster.workspaces
	}
	d.Workspaces, err = workspace.Open(ctx, workspace.Options{
		DB: d.DB, Auth: d.Auth, Vault: d.Vault, Staging: home.Path("staging"),
		Drivers: drivers, Home: id, Peers: d.Peers,
		Config: d.currentConfig(cfg), ReviewTemplates: d.Registry.OutsideHome(cfg.Path),
	})
	if err == nil {
		d.onExit(func() error { d.Workspaces.Close(); return nil })
	}
	return err
}

// serveWorkspaces answers on the gateway socket until the server is shut down.
func (d *Daemon) serveWorkspaces(server *http.Server) {
	listener, err := agent.Listen(d.options.Home.gatewaySocket())
	if err == nil {
		err = server.Serve(d.unfinished.watch(listener))
	}
	if !errors.Is(err, http.ErrServerClosed) {
		slog.Error("`patchbay mcp` will not work inside workspaces", "error", err)
	}
}
