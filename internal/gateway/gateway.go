// Package gateway is the one path that every MCP request takes, whichever
// surface it came from: resolve, authorize, connect, call, record. It also
// computes what each caller is shown of the servers, which is a [View].
//
// It owns no server. Package fleet runs them, and package servers keeps their entries.
package gateway

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/gateway/budget"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/gateway/learning"
	"github.com/patchbay/patchbay/internal/telemetry"
)

// A Gateway routes requests to the servers, and to the built-in tools.
type Gateway struct {
	Options
	builtins       Builtins
	keyFinders     map[string]func(arguments wire.Raw) []string // by built-in tool
	projectPrompts ProjectPrompts
	cache          atomic.Pointer[epochCache]
	segments       catalog.Segments

	// links has the name of the server that gave a user a resource's URI.
	links recentMap[ownedName, string]
	tasks recentMap[ownedName, task]
	// appUses has, by conversation and server id, how far that server's apps were used.
	appUses recentMap[ownedName, appUse]
	// favorites has, by user and conversation, what fills a list in the mode lean.
	favorites recentMap[ownedName, *favorites]
	// clients has, by user, the name of the client that last listed the tools.
	clients recentMap[string, string]
	// subscriptions counts the goroutines that keep subscriptions alive.
	subscriptions sync.WaitGroup
}

// Options are what a gateway is built on.
type Options struct {
	Fleet     *fleet.Fleet
	Approvals *access.Approvals
	Activity  *activity.Log
	// Budgets may be nil.
	Budgets *budget.Keeper
	// Learner, if set, lets search learn from use.
	Learner *learning.Learner
	// Secrets are taken out of errors.
	Secrets *redact.Set
	// Tracer, if set, gives each request a span.
	Tracer *telemetry.Tracer
}

// New returns a gateway, which must be closed.
func New(o Options) *Gateway {
	return &Gateway{Options: o, keyFinders: map[string]func(wire.Raw) []string{}}
}

// Close waits for the subscriptions, whose contexts must have ended.
func (g *Gateway) Close() { g.subscriptions.Wait() }

// Config returns the configuration in force.
func (g *Gateway) Config() *config.Config { return g.Fleet.Roster().Config }

// Changed wakes readers whenever any caller's view may have changed.
func (g *Gateway) Changed() *wake.Signal { return g.Fleet.Changed() }

// Settled reports whether every server that starts with the daemon has either
// connected or failed.
func (g *Gateway) Settled() bool {
	servers := g.currentCache().snapshot(fleet.Scope{}).Servers
	return !slices.ContainsFunc(servers, func(s *catalog.Server) bool { return s.State == catalog.Connecting })
}

// ProjectServers describes the servers that a workspace declares, by the names
// that it gives them.
func (g *Gateway) ProjectServers(owner, workspace string) map[string]*catalog.Server {
	scope := fleet.Scope{User: owner, Workspace: workspace}
	described := map[string]*catalog.Server{}
	for name, server := range g.Fleet.Roster().InWorkspace(scope) {
		described[name] = server.Describe(scope)
	}
	return described
}
