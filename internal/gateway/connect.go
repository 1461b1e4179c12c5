package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/upstream"
)

// discoveryWait is how long a list waits for a caller's own instances.
const discoveryWait = 5 * time.Second

// errReplaced says that an instance was stopped before a request was sent to it.
var errReplaced = fmt.Errorf("%w, so %w", upstream.ErrStopped, upstream.ErrNotSent)

// A connectedInstance is a caller's instance of a server, which must be released.
type connectedInstance struct {
	fleet.Lease
	conn  *upstream.Conn
	offer *catalog.Offer
}

// connect returns the caller's instance of a server, started if need be.
func (v *View) connect(ctx context.Context, listed *catalog.Server) (connectedInstance, error) {
	var instance connectedInstance
	if err := access.Require(v.caller.Identity, access.Use, access.Installation{}); err != nil {
		return instance, err
	}
	if listed.NeedsProject {
		return instance, v.checkOffered(listed)
	}
	server := v.inFleet(listed)
	switch {
	case server.Disabled:
		return instance, fault.Conflict.Errorf("the server %q is disabled", server.Name)
	case server.Quarantined:
		return instance, forbidden("The server %q is quarantined until an admin approves it.\n%s", server.Name, listed.ReviewAction())
	}

	var err error
	instance.Lease, err = server.Lease(ctx, v.caller.scope(), v.caller.sessionClient())
	if err == nil {
		instance.conn, instance.offer, err = instance.Await(ctx)
		if err == nil {
			return instance, nil
		}
		instance.Release()
	}
	if errors.Is(err, upstream.ErrStopped) {
		return instance, errReplaced
	}
	return instance, unavailable(server.Describe(v.caller.scope()), err)
}

// Discover returns what a caller sees, after a short wait for the servers that
// have to run with their credentials, or in their project, before they can be listed. On the route of
// a single server it waits for that one, since there is no other to hold up.
func (g *Gateway) Discover(ctx context.Context, caller *Caller) *View {
	view := g.View(caller)
	var starts sync.WaitGroup
	for _, listed := range view.onRoute() {
		if listed.Offer != catalog.Unknown || !view.mayStartServers() || view.checkOffered(listed) != nil {
			continue
		}
		server, wait := view.inFleet(listed), discoveryWait
		if !caller.Route.isMerged() {
			wait = time.Duration(cmp.Or(server.Entry.ConnectTimeout, server.Limits.ConnectTimeout))
		}
		hasNotFailed := listed.State == catalog.Idle || listed.State == catalog.Connecting
		// That a server fails outside any project says nothing of how it does in the caller's.
		mayRunInProject := server.MayRun() && server.Entry.FollowsProject() && (caller.Project != "" || caller.Scope.Workspace != "")
		if mayRunInProject || hasNotFailed && (server.Personal || !caller.Route.isMerged()) {
			starts.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, wait)
				defer cancel()
				server.Connect(ctx, caller.scope(), caller.sessionClient())
			})
		}
	}
	starts.Wait()
	view = g.View(caller)
	view.fixFavorites(ctx)
	return view
}

// Probe returns a caller's view once their instance of a personal server has
// been started, without waiting for it to connect. Until then the server is
// only idle, whether or not they have what it needs.
func (g *Gateway) Probe(ctx context.Context, caller *Caller, name string) *View {
	view := g.View(caller)
	server, err := view.roster.Find(name)
	if err != nil || !server.Personal || server.InProject() || !view.mayStartServers() {
		return view
	}
	listed := view.snapshot.Server(server.Name)
	if listed != nil && listed.State == catalog.Idle && listed.Offer == catalog.Unknown {
		if lease, err := server.Lease(ctx, caller.scope(), caller.sessionClient()); err == nil {
			lease.Release()
		}
	}
	return g.View(caller)
}

// Notify passes a client's notification on. A change of roots goes to the
// instances that its session has to itself. One that MCP does not define goes
// to the server of the caller's route.
func (g *Gateway) Notify(caller *Caller, method string, params wire.Object) {
	if method == wire.NotifyRootsChanged {
		if caller.Session != nil {
			g.Fleet.NotifySession(caller.Session.ID, method, params)
		}
		return
	}
	view := g.View(caller)
	if listed := view.snapshot.Server(caller.Route.Server); listed != nil && view.maySendUnknownMethods() {
		view.inFleet(listed).Notify(caller.scope(), method, params)
	}
}
