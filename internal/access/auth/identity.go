// Package auth says who a caller is. It issues tokens, of which it keeps only the
// hashes, and keeps the directory of users. What a caller may do is for package access.
package auth

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/store"
)

// An Identity is an authenticated caller. Only its organizations ever change,
// so that a session outlasts joining or leaving one.
type Identity struct {
	UserID   string
	UserName string
	Role     store.Role
	TokenID  string
	Scope    store.Scope

	valid context.Context
	kind  store.TokenKind
	// bearerID and bearerExpiry describe the token that the caller holds, or
	// signed in with. Nothing that they make outlives it.
	bearerID     string
	bearerExpiry time.Time
	// organizations is shared by the copies of an identity. It is nil for one who has none.
	organizations *atomic.Pointer[store.OrganizationSet]
}

// Organizations returns those that the caller is in now.
func (id *Identity) Organizations() store.OrganizationSet {
	if id.organizations == nil {
		return ""
	}
	return *id.organizations.Load()
}

// identityOf returns a user's identity, with no token and no limits.
func identityOf(u store.User) *Identity {
	id := &Identity{UserID: u.ID, UserName: u.Name, Role: u.Role, organizations: new(atomic.Pointer[store.OrganizationSet])}
	id.organizations.Store(&u.Memberships)
	return id
}

// Anonymous returns the caller without a token under --no-auth.
func Anonymous() *Identity {
	return &Identity{UserName: "(anonymous)", Role: store.RoleMember, Scope: store.Scope{Agent: true}}
}

// Delegate returns the identity of work done for a user within a scope. It describes
// the user as they are now, so work that lasts takes one from [Service.Delegate].
func Delegate(u store.User, scope store.Scope) *Identity {
	scope.Agent = true
	id := identityOf(u)
	id.Scope = scope
	return id
}

// SignedIn returns the identity with which to start the session of a user whom
// a provider has vouched for, and which ends at expiry.
func SignedIn(u store.User, expiry time.Time) *Identity {
	id := identityOf(u)
	id.bearerExpiry = expiry
	return id
}

// IsAnonymous reports whether the caller presented no token.
func (id *Identity) IsAnonymous() bool { return id.UserID == "" }

// EndsWithin reports whether the caller's token expires within a lifetime from now, where 0 is for ever.
func (id *Identity) EndsWithin(lifetime time.Duration) bool {
	return !id.bearerExpiry.IsZero() && (lifetime <= 0 || time.Until(id.bearerExpiry) < lifetime)
}

// AgentHeader makes an MCP request ask for only an agent's rights. A linked Patchbay
// sends it, so that a team's rules about agents hold whichever token it was given.
const AgentHeader = "Patchbay-Agent"

// AsAgent returns the same caller with an agent's rights, and limited to the
// tools that match these patterns if there are any.
func (id *Identity) AsAgent(tools ...string) *Identity {
	agent := *id
	agent.Scope.Agent = true
	if len(tools) > 0 {
		agent.Scope.Tools = append(slices.Clip(agent.Scope.Tools), tools)
	}
	return &agent
}

// InProfile returns the same caller, limited to one more profile.
func (id *Identity) InProfile(name string) *Identity {
	narrowed := *id
	narrowed.Scope.Profiles = append(slices.Clip(id.Scope.Profiles), name)
	return &narrowed
}

// OnRevoke calls f once the caller's token is revoked, expires or changes its
// rights, unless stop is called first.
func (id *Identity) OnRevoke(f func()) (stop func() bool) {
	if id.valid == nil {
		return func() bool { return true }
	}
	return context.AfterFunc(id.valid, f)
}

// Bind returns a context that also ends when the caller's token does.
func (id *Identity) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := id.OnRevoke(func() { cancel(ErrRevoked) })
	return ctx, func() { stop(); cancel(nil) }
}
