package daemon

import (
	"context"
	"net/http"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/surface/endpoint"
)

// settleWait is how long chats wait at a start for servers to list their tools.
const settleWait = 3 * time.Second

func (d *Daemon) openChats(ctx context.Context, cfg *config.Config) error {
	tools := chat.GatewayTools{DB: d.DB, Gateway: d.Gateway, Auth: d.Auth}
	workspaces := chat.GatewayWorkspaces{Tools: tools, Service: d.Workspaces}
	models := &chat.Models{DB: d.DB, Config: d.currentConfig(cfg), Vault: d.Vault, Review: d.Registry.OutsideHome(cfg.Path)}
	models.LocalWorkspaces = !d.options.NoLocalWorkspaces
	d.Chats = &chat.Service{
		DB: d.DB, Models: models, Workspaces: workspaces, BaseURL: d.PublicURL, Budgets: d.Budgets,
		Runner: chat.ByModel{
			Loop:    &chat.Loop{Models: models, Tools: tools, Workspaces: workspaces},
			Harness: &chat.Harness{Models: models, Workspaces: workspaces, ServeTools: d.serveChatTools},
		},
	}
	return d.Chats.Models.FileProviders().PinFirstLoad(ctx)
}

// serveChatTools gives a chat's coding agent an MCP endpoint of its own.
func (d *Daemon) serveChatTools(caller func(context.Context) (*gateway.Caller, error)) (http.Handler, func()) {
	return endpoint.Private(endpoint.Options{Gateway: d.Gateway, Auth: d.Auth, ReplicaHandle: d.DB.ReplicaHandle}, caller)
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
