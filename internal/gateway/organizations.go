package gateway

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A server that is limited to some organizations is left out of everyone else's
// snapshot. No list, search, hint or instruction can then mention it.

// A snapshotKey is all that a snapshot depends on within an epoch.
type snapshotKey struct {
	scope fleet.Scope
	// organizations are the caller's, if any server is restricted.
	organizations store.OrganizationSet
	restricted    bool
}

// snapshotFor returns the catalog without the servers that the caller's
// organizations do not open to them.
func (c *epochCache) snapshotFor(caller *Caller) *catalog.Snapshot {
	roster := c.epoch.Roster
	if !roster.HasRestricted() {
		return c.snapshot(caller.scope())
	}
	key := snapshotKey{scope: roster.Relevant(caller.scope()), organizations: caller.Organizations(), restricted: true}
	return c.snapshots.getOrCompute(key, maxSnapshots, func() *catalog.Snapshot {
		// The caller's organizations may change meanwhile, and the snapshot must match its key.
		member := auth.Delegate(store.User{ID: key.scope.User, Memberships: key.organizations}, store.Scope{})
		isClosed := func(s *catalog.Server) bool { return !isMember(member, s) }
		return catalog.New(c.builtins.offer, slices.DeleteFunc(roster.Describe(key.scope), isClosed))
	})
}

func isMember(subject *auth.Identity, server *catalog.Server) bool {
	return access.Can(subject, access.Read, access.RestrictionOf(server.Entry))
}

// managed returns the servers that the caller is told of. For an admin or an
// auditor in person, those include the ones that they cannot use.
func (v *View) managed() *catalog.Snapshot {
	if v.roster.HasRestricted() && access.Can(v.caller.Identity, access.Audit, access.Installation{}) {
		return v.cache.snapshot(v.caller.scope())
	}
	return v.snapshot
}

// onlyForMembers tells someone who manages a server why they cannot use it. It
// returns nil if they can, or if they must not learn that the server exists.
func (v *View) onlyForMembers(server *catalog.Server) error {
	if server == nil || isMember(v.caller.Identity, server) {
		return nil
	}
	if server.IsLink() {
		return fault.Forbidden.Errorf("the server %q is another user's link to their team's Patchbay", server.Name)
	}
	return fault.Forbidden.Errorf("the server %q is only for the members of [%s]; you can manage it, and have to join to use it",
		server.Name, strings.Join(server.Entry.Organizations, ", "))
}

// Explain says what would become of a user's call to a tool, which is named as
// "server/tool" or as the merged routes name it. arguments may be nil. The view
// is that of whoever asks, so the answer names no server that they do not know of.
func (v *View) Explain(subject *auth.Identity, name string, arguments wire.Raw) (access.Explanation, error) {
	serverName, toolName, isPath := strings.Cut(name, "/")
	if !isPath {
		server, tool := v.managed().Find(catalog.Tool, name)
		if tool == nil {
			return access.Explanation{}, fault.Invalid.Errorf("name the tool as SERVER/TOOL, such as files/read_file")
		}
		serverName, toolName = server.Name, tool.Name
	}
	server := v.snapshot.Builtin()
	if serverName != config.Self {
		known, err := v.Server(serverName)
		if err != nil {
			return access.Explanation{}, err
		}
		server = v.inFleet(known).Describe(fleet.Scope{User: subject.UserID})
		server.NeedsProject = false // The answer is for a call from one of its projects.
	}
	return v.gateway.View(&Caller{Identity: subject}).explain(server, toolName, arguments)
}

// explain is Explain in the view of the user whom the question is about.
func (v *View) explain(server *catalog.Server, toolName string, arguments wire.Raw) (access.Explanation, error) {
	subject := v.caller.Identity
	isHeld := slices.ContainsFunc(server.Offer.Held, func(h catalog.Hold) bool { return h.Kind == catalog.Tool.String() && h.Name == toolName })
	tool := server.Offer.Get(catalog.Tool, toolName)
	switch {
	case !isMember(subject, server) && server.IsLink():
		return access.Refusal("%v", v.onlyForMembers(server)), nil
	case !isMember(subject, server):
		return access.Refusal("%s is in none of the organizations that %q is limited to: [%s]",
			subject.UserName, server.Name, strings.Join(server.Entry.Organizations, ", ")), nil
	case server.State == catalog.Disabled || server.State == catalog.Quarantined:
		return access.Refusal("the server %q is %s", server.Name, server.State), nil
	case isHeld:
		return access.Refusal("the tool is held until an admin approves it"), nil
	case tool == nil && server.Offer != catalog.Unknown:
		var names []string
		for _, other := range v.Tools(server) {
			names = append(names, other.Name)
		}
		return access.Explanation{}, fault.NotFound.Errorf("%q has no tool %.200q%s", server.Name, toolName, spell.Hint(toolName, slices.Values(names)))
	case tool == nil: // The server has not been listed for this user, and the rules go by the name alone.
		tool = &catalog.Entry{Item: &upstream.Item{Name: toolName}, Path: server.Name + "/" + toolName}
	case isFinder(server, tool):
		return access.Explanation{Decision: string(policy.Allow), Reason: "the search tools are exempt from rules; what they call is not"}, nil
	}
	right := access.Use
	if server.IsBuiltin() && server.Risk(tool) == catalog.Reads {
		right = access.Read
	}
	return access.Explain(subject, right, access.Call{Tool: v.toolObject(server, tool), CalledAs: tool.Path, Arguments: arguments}), nil
}

// FollowUsers keeps what runs in step with who may use it, until ctx ends. It
// has sessions look at their lists again when someone's organizations change,
// and stops the instances of users who have left, or have lost their server.
func (g *Gateway) FollowUsers(ctx context.Context, db *store.DB, regrouped *wake.Signal) {
	const settleTime = 200 * time.Millisecond
	var followers sync.WaitGroup
	defer followers.Wait()
	followers.Go(func() {
		for range regrouped.Changes(ctx, 0) {
			g.Changed().Broadcast()
		}
	})
	for range db.Signal(store.TopicAccess).Changes(ctx, settleTime) {
		if err := g.StopUnwanted(ctx, db); err != nil && ctx.Err() == nil {
			slog.Warn("cannot check whose servers should still run", "error", err)
		}
	}
}

// StopUnwanted stops the instances of the users who have left, or have lost their server.
func (g *Gateway) StopUnwanted(ctx context.Context, db *store.DB) error {
	// The users are read second, so that one who is missing has been deleted, and is not just new.
	running := g.Fleet.RunningFor()
	if len(running) == 0 {
		return nil
	}
	users, err := db.Users(ctx)
	if err != nil {
		return err
	}
	active := map[string]*auth.Identity{}
	for _, user := range users {
		if !user.Disabled {
			active[user.ID] = auth.Delegate(user, store.Scope{})
		}
	}
	for server, userIDs := range running {
		for _, id := range userIDs {
			if active[id] == nil || !access.KnowsOf(active[id], access.RestrictionOf(&server.Entry)) {
				server.StopFor(id)
			}
		}
	}
	return nil
}
