// Package gateway is the one path that every call takes, whichever surface it
// came from: resolve, authorize, attach credentials, call, record. It also
// keeps the set of running servers in step with the configuration and the
// database.
package gateway

import (
	"context"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/telemetry"
	"github.com/patchbay/patchbay/internal/upstream"
	"github.com/patchbay/patchbay/internal/upstream/oauth"
)

// A Gateway runs the upstream servers and routes calls to them.
type Gateway struct {
	db        *store.DB
	activity  *activity.Log
	vault     *vault.Vault
	oauth     *oauth.Service
	secrets   *redact.Set
	url       string
	localURL  string
	home      string
	host      upstream.Host
	transport *http.Transport
	builtins  Builtins
	ledger    *review.Ledger
	approvals approvals
	tracer    *telemetry.Tracer
	indexes   indexes

	roster    atomic.Pointer[roster]
	snapshots atomic.Pointer[snapshots]
	changed   wake.Signal
	links     recent[ownedKey, string] // the server that gave a user a link
	tasks     recent[ownedKey, task]
	clients   recent[string, string] // by user, the latest to list the tools
	wg        sync.WaitGroup         // instances that are stopping, and subscriptions

	// pinning keeps servers that start together from all unpacking their lists at once.
	pinning sync.Mutex

	reconciling sync.Mutex
	closed      bool
	projects    map[string]*Project // by workspace
}

// A roster is the configuration in force and the servers that follow from it.
type roster struct {
	config  *config.Config
	servers map[string]*server // by name
	builtin *builtinSource
	rules   policy.Rules
	// scoped marks the parts of a caller's scope on which any server depends.
	scoped struct{ user, project, session, workspace bool }
}

// Options are what a gateway is built on.
type Options struct {
	DB       *store.DB
	Activity *activity.Log
	Vault    *vault.Vault
	// URL is the address at which people reach the daemon.
	URL string
	// LocalURL is the one at which this machine does.
	LocalURL string
	// Home is the daemon's own directory.
	Home string
	// Tracer, if set, gives each call a span.
	Tracer *telemetry.Tracer
}

// New returns a gateway without servers. Register its built-in tools, and
// then call Configure.
func New(o Options) *Gateway {
	g := &Gateway{db: o.DB, activity: o.Activity, home: o.Home, transport: upstream.NewTransport()}
	g.ledger = review.NewLedger(o.DB)
	g.vault, g.secrets, g.url, g.localURL = o.Vault, o.Vault.Secrets(), o.URL, o.LocalURL
	g.oauth = oauth.New(o.Vault, o.URL, g.transport)
	g.projects = map[string]*Project{}
	if g.approvals, g.tracer = new(policy.Approvals), o.Tracer; o.DB.Shared() {
		g.approvals = policy.SharedApprovals{DB: o.DB, Vault: o.Vault}
	}
	cfg := config.Default()
	g.roster.Store(&roster{config: cfg, builtin: g.builtins.source(cfg)})
	g.invalidate()
	return g
}

// Config returns the configuration in force.
func (g *Gateway) Config() *config.Config { return g.roster.Load().config }

// Local marks a handle to something in this replica's memory.
func (g *Gateway) Local(handle string) string { return g.db.ReplicaHandle(handle) }

// Changed wakes readers whenever any caller's view may have changed.
func (g *Gateway) Changed() *wake.Signal { return &g.changed }

// Run follows changes to the stored servers until ctx ends, and then stops
// every server.
func (g *Gateway) Run(ctx context.Context) {
	g.wg.Go(func() { g.followVault(ctx) })
	if g.db.Shared() {
		g.wg.Go(func() { // An approval of tools on another replica.
			for range g.db.Signal(store.TopicPins).Changes(ctx, 250*time.Millisecond) {
				g.db.Signal(store.TopicServers).Broadcast()
			}
		})
	}
	for range g.db.Signal(store.TopicServers).Changes(ctx, 50*time.Millisecond) {
		if err := g.update(ctx, nil); err != nil && ctx.Err() == nil {
			slog.Error("cannot apply a change to the servers", "error", err)
		}
	}
	g.oauth.Close()
	g.reconciling.Lock()
	g.closed = true
	for _, s := range g.roster.Load().servers {
		s.retire()
	}
	g.reconciling.Unlock()
	g.wg.Wait()
	g.host.Close()
	g.transport.CloseIdleConnections()
}

// OutsideHome reports whether there is a file, and it is outside the daemon's
// home, where agents can edit it.
func (g *Gateway) OutsideHome(file string) bool {
	relative, err := filepath.Rel(g.home, file)
	return file != "" && (err != nil || !filepath.IsLocal(relative))
}

// isSelf reports whether an entry would make the daemon its own upstream.
func (g *Gateway) isSelf(entry config.Server) bool {
	return entry.IsPatchbay() || entry.IsAt(g.url) || entry.IsAt(g.localURL)
}
