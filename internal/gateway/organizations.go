package gateway

import (
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/store"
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
