// Package servers keeps the entries: it adds, removes, imports and approves
// them, joins those of the file, the database and the workspaces, and hands the
// result to the fleet. Nothing here is on the path of a call.
package servers

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/subpath"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
)

const (
	// changeSettleTime merges a burst of changes to the stored servers.
	changeSettleTime = 50 * time.Millisecond
	// pinsSettleTime merges the many pins that are written as servers start.
	pinsSettleTime = 250 * time.Millisecond
)

var errShuttingDown = fault.Unavailable.Errorf("Patchbay is shutting down")

// A Registry keeps the fleet in step with the entries.
type Registry struct {
	db          *store.DB
	vault       *vault.Vault
	fleet       *fleet.Fleet
	credentials *credentials.Service
	home        string
	ownURLs     []string

	// mu makes changes happen one at a time, and guards the fields below. Calls
	// never take it: they read the fleet's roster.
	mu       sync.Mutex
	closed   bool
	projects map[string]*Project // by the id of the workspace
}

// Options are what a registry is built on.
type Options struct {
	DB          *store.DB
	Vault       *vault.Vault
	Fleet       *fleet.Fleet
	Credentials *credentials.Service
	// Home is the daemon's own directory.
	Home string
	// OwnURLs are the daemon's addresses, which no entry may have.
	OwnURLs []string
}

// NewRegistry returns a registry. The fleet has no servers until Configure.
func NewRegistry(o Options) *Registry {
	return &Registry{
		db:          o.DB,
		vault:       o.Vault,
		fleet:       o.Fleet,
		credentials: o.Credentials,
		home:        o.Home,
		ownURLs:     o.OwnURLs,
		projects:    map[string]*Project{},
	}
}

// Run follows changes to the stored servers until ctx ends, and then closes the fleet.
func (r *Registry) Run(ctx context.Context) {
	var followers sync.WaitGroup
	followers.Go(func() { r.fleet.FollowVault(ctx) })
	if r.db.Shared() {
		// New pins may be an approval that was given on another replica.
		followers.Go(func() {
			for range r.db.Signal(store.TopicPins).Changes(ctx, pinsSettleTime) {
				r.db.Signal(store.TopicServers).Broadcast()
			}
		})
	}
	for range r.db.Signal(store.TopicServers).Changes(ctx, changeSettleTime) {
		err := r.change(ctx, func(*fleet.Roster) error { return nil })
		if err != nil && ctx.Err() == nil {
			slog.Error("cannot apply a change to the servers", "error", err)
		}
	}
	followers.Wait()
	r.credentials.Close()

	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.fleet.Close()
}

// Configure puts a configuration in force, all or nothing. Only the servers
// whose entries changed are restarted.
func (r *Registry) Configure(ctx context.Context, cfg *config.Config) error {
	policy, err := access.NewPolicy(cfg)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reconcile(ctx, cfg, policy)
}

// change runs write, which changes the stored servers, and puts the result in
// force before it returns. write is given the roster that it changes.
func (r *Registry) change(ctx context.Context, write func(*fleet.Roster) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	roster := r.fleet.Roster()
	if err := write(roster); err != nil {
		return err
	}
	return r.reconcile(context.WithoutCancel(ctx), roster.Config, roster.Policy)
}

// changeServer is change for a write to the named server.
func (r *Registry) changeServer(ctx context.Context, name string, write func(*fleet.Server) error) error {
	return r.change(ctx, func(roster *fleet.Roster) error {
		server, err := roster.Find(name)
		if err != nil {
			return err
		}
		return write(server)
	})
}

// reconcile defines every server anew, and applies that. The caller holds r.mu.
func (r *Registry) reconcile(ctx context.Context, cfg *config.Config, policy *access.Policy) error {
	if r.closed {
		return errShuttingDown
	}
	configured, err := r.configuredDefinitions(ctx, cfg)
	if err != nil {
		return err
	}
	if err := r.quarantineEdits(ctx, cfg.Path, configured); err != nil {
		return err
	}
	declared, err := r.projectDefinitions(ctx, configured, cfg.Limits)
	if err != nil {
		return err
	}
	return r.fleet.Apply(ctx, cfg, policy, append(configured, declared...))
}

// OutsideHome reports whether there is a file, and it is outside the daemon's
// home, where agents can edit it.
func (r *Registry) OutsideHome(file string) bool {
	return file != "" && !subpath.Within(file, r.home)
}

// isSelf reports whether an entry would make the daemon its own upstream.
func (r *Registry) isSelf(entry config.Server) bool {
	return entry.IsPatchbay() || slices.ContainsFunc(r.ownURLs, entry.IsAt)
}
