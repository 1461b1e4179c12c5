package daemon

import (
	"context"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/config"
)

// settleWait is how long chats wait at a start for servers to list their tools.
const settleWait = 3 * time.Second

func (d *Daemon) openChats(ctx context.Context, cfg *config.Config) error {
	tools := chat.GatewayTools{DB: d.DB, Gateway: d.Gateway}
	workspaces := chat.GatewayWorkspaces{Tools: tools, Service: d.Workspaces}
	models := &chat.Models{DB: d.DB, Config: d.currentConfig(cfg), Vault: d.Vault, Review: d.Registry.OutsideHome(cfg.Path)}
	d.Chats = &chat.Service{
		DB: d.DB, Models: models, Workspaces: workspaces, BaseURL: d.PublicURL, Budgets: d.Budgets,
		Runner: &chat.Loop{Models: models, Tools: tools, Workspaces: workspaces},
	}
	return d.Chats.Models.FileProviders().PinFirstLoad(ctx)
}

// runChats ends with the start of a shutdown, so that chats drain alongside
// requests and not after them.
func (d *Daemon) runChats(context.Context) {
	for !d.Gateway.Settled() && time.Since(d.startedAt) < settleWait {
		if !wake.Sleep(d.stopping, 10*time.Millisecond) {
			return
		}
	}
	d.Chats.Run(d.stopping)
}
