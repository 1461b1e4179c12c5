// Package fleet decides which instances of the servers run, and for whom. It
// maps a server and a caller's [Scope] to a running instance, starts and stops
// instances, and holds back the tools that differ from their pins.
//
// No lock here is shared between servers, and none that a call takes is held
// during I/O, so one server's trouble cannot stall another's calls.
package fleet

import (
	"context"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/share"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/store"
)

// A Fleet runs the instances of all servers.
type Fleet struct {
	// Buffers is the room in memory for large messages, from users and from servers.
	Buffers share.Queue

	db                 *store.DB
	credentials        *credentials.Service
	ledger             *review.Ledger
	secrets            *redact.Set
	host               hostLauncher
	standIns           standInProjects
	home               string
	workspaceDirectory func(ctx context.Context, id string) (string, error)

	secretSources atomic.Pointer[secretSources]

	epoch   atomic.Pointer[Epoch]
	changed wake.Signal

	// closing ends when Close begins.
	closing    context.Context
	beginClose context.CancelFunc
	// background counts the instances that are stopping, and the checks of pins.
	background sync.WaitGroup
}

// Options are what a fleet is built on.
type Options struct {
	DB          *store.DB
	Credentials *credentials.Service
	Ledger      *review.Ledger
	// Secrets are kept out of the servers' logs and errors.
	Secrets *redact.Set
	// Transport carries requests from this machine to remote servers.
	Transport http.RoundTripper
	// Home is the daemon's own directory.
	Home string
	// WorkspaceDirectory returns where a workspace's working directory is on this machine.
	WorkspaceDirectory func(ctx context.Context, id string) (string, error)
}

// New returns a fleet without servers, which must be closed. [Fleet.Apply] gives it some.
func New(o Options) *Fleet {
	f := &Fleet{db: o.DB, credentials: o.Credentials, ledger: o.Ledger, secrets: o.Secrets, home: o.Home, workspaceDirectory: o.WorkspaceDirectory}
	f.host.transport = o.Transport
	f.closing, f.beginClose = context.WithCancel(context.Background())
	f.epoch.Store(&Epoch{Roster: &Roster{Config: config.Default(), Policy: &access.Policy{}}})
	return f
}

// An Epoch is the time between two changes to any server's state. Whatever is
// computed from [Roster.Describe] may be kept for as long as [Fleet.Epoch]
// returns the pointer that it returned before the computation began.
type Epoch struct{ Roster *Roster }

// Epoch returns the current epoch.
func (f *Fleet) Epoch() *Epoch { return f.epoch.Load() }

// Roster returns the servers and the configuration that are in force.
func (f *Fleet) Roster() *Roster { return f.epoch.Load().Roster }

// Changed wakes readers at the start of each epoch.
func (f *Fleet) Changed() *wake.Signal { return &f.changed }

// invalidate starts a new epoch. It must follow every change to what
// [Server.Describe] reads.
func (f *Fleet) invalidate() {
	// If the swap fails, someone else has started an epoch since the change.
	current := f.epoch.Load()
	f.epoch.CompareAndSwap(current, &Epoch{Roster: current.Roster})
	f.changed.Broadcast()
}

// Apply makes these the servers that run, all or nothing. Only a server whose
// fingerprint has changed is restarted. Calls to Apply and Close must not overlap.
func (f *Fleet) Apply(ctx context.Context, cfg *config.Config, policy *access.Policy, definitions []Definition) error {
	f.noteSecretSources(cfg, definitions)
	previous := f.Roster()
	next := &Roster{Config: cfg, Policy: policy, servers: make(map[string]*Server, len(definitions))}
	for _, definition := range definitions {
		server := previous.servers[definition.Name]
		if server == nil || server.Fingerprint != definition.Fingerprint {
			var err error
			if server, err = f.newServer(ctx, definition); err != nil {
				return err
			}
		}
		next.add(server)
	}

	// Nothing below can fail. Until the new roster is stored nothing does I/O
	// either, because calls to a retired server wait for that.
	for name, old := range previous.servers {
		if successor := next.servers[name]; successor != old {
			old.retire()
			defer close(old.replaced)
			if successor != nil {
				successor.takeOverFrom(old)
			}
		}
	}
	for _, definition := range definitions {
		server := next.servers[definition.Name]
		if server.InProject() {
			server.setWorkspaces(definition.Workspaces)
		}
		if server == previous.servers[definition.Name] {
			server.recheckPinsSoon()
		} else {
			server.startEagerly()
		}
	}
	f.epoch.Store(&Epoch{Roster: next})
	f.changed.Broadcast()
	return nil
}

// Close stops every instance, and waits until their processes have gone.
func (f *Fleet) Close() {
	f.beginClose()
	for server := range f.Roster().All() {
		server.retire()
		close(server.replaced)
	}
	f.background.Wait()
	f.host.processes.Close()
	f.standIns.remove()
}

// EndSession stops the instances that a session had to itself.
func (f *Fleet) EndSession(session string) {
	roster := f.Roster()
	if !roster.dependsOn.session {
		return
	}
	for server := range roster.All() {
		if server.stopWhere(func(scope Scope) bool { return scope.Session == session }) {
			f.invalidate()
		}
	}
}

// EndWorkspace stops the instances that ran for a workspace as their project, and deletes their homes.
func (f *Fleet) EndWorkspace(id string) {
	for server := range f.Roster().All() {
		if !server.InProject() && server.stopWhere(func(scope Scope) bool { return scope.Workspace == id }) {
			f.invalidate()
		}
		if server.Entry.FollowsProject() {
			server.removeOnceStopped(filepath.Join(f.sandboxDir(server.ID), sandboxLauncher{workspace: id}.directoryName()))
		}
	}
}

// NotifySession sends a notification to the instances that a session has to itself.
func (f *Fleet) NotifySession(session, method string, params wire.Object) {
	roster := f.Roster()
	if !roster.dependsOn.session {
		return
	}
	for server := range roster.All() {
		server.notifyWhere(func(scope Scope) bool { return scope.Session == session }, method, params)
	}
}
