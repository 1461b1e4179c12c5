package gateway

import (
	"cmp"
	"slices"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A Caller is who makes a call, and from where. Only Identity is required.
type Caller struct {
	*auth.Identity
	Route Route
	// Project is the caller's directory on this machine, if it has one.
	Project string
	// MayClone says that the caller is trusted with all of Project's repository.
	MayClone bool
	// Session is the conversation that the call is part of, if there is one.
	Session *Session
	// Client is how servers see, and reach, the caller during this call.
	Client upstream.Client
	// Parked, if set, is told the id of an approval that a call waits for, and
	// then "" if it is given.
	Parked func(approvalID string)
	// Denied, if set, is told of a call that was forbidden. A result does not show that.
	Denied func()
}

// OwnProject returns the directory that the caller may clone, if there is one.
func (c *Caller) OwnProject() string {
	if !c.MayClone {
		return ""
	}
	return c.Project
}

// A Route is the part of the catalog that a caller addresses.
type Route struct {
	// Server, if set, is the only server, with its names unchanged.
	Server string
	// Profile is the one that the route names. It is in the caller's scope too.
	Profile string
	// Mode is how tools are listed; empty leaves that to their number.
	Mode Mode
}

// A Mode says how tools are listed. It never limits what can be called.
type Mode string

// The modes: every tool is listed, or only the [Finders].
const (
	ModeAll    Mode = "all"
	ModeSearch Mode = "search"
)

// A Session is a conversation with one client. Under "share": "session" it has
// servers of its own, which reach it outside any call through Client.
type Session struct {
	ID     string
	Client upstream.Client
}

// scope returns the narrowest scope that the caller belongs to. Without a
// session the token stands in for one, or each request would get a process.
func (c *Caller) scope() scope {
	sc := scope{user: c.UserID, project: c.Project, workspace: c.Scope.Workspace, session: cmp.Or(c.Scope.Chat, c.TokenID, c.UserName)}
	if c.Session != nil {
		sc.session = c.Session.ID
	}
	return sc
}

func (c *Caller) owner() *upstream.Client {
	if c.Session == nil || c.Session.Client.Link == nil {
		return nil
	}
	return &c.Session.Client
}

// permits is the one check of whether a caller may see and use a tool.
func (v *View) permits(s *catalog.Server, tool *catalog.Entry) bool {
	if s.IsBuiltin() && v.caller.IsAnonymous() {
		return false
	}
	if !v.inProfiles(func(p config.Profile) bool { return policy.HasTool(p, s.Name, tool.Name) }) {
		return false
	}
	for _, patterns := range v.caller.Scope.Tools {
		if !slices.ContainsFunc(patterns, tool.Matches) && (v.caller.Route.Server == "" || !slices.Contains(patterns, tool.Name)) {
			return false
		}
	}
	return true
}

// reaches reports whether a caller may use what a server has beside tools. One
// who is limited to some tools may, on the servers that those belong to.
func (v *View) reaches(s *catalog.Server) bool {
	if s.IsBuiltin() && v.caller.IsAnonymous() || !v.sees(s) {
		return false
	}
	return len(v.caller.Scope.Tools) == 0 ||
		slices.ContainsFunc(s.Offer.All(catalog.Tool), func(tool *catalog.Entry) bool { return v.permits(s, tool) })
}

// eachOwned calls f with every slot that belongs to a session.
func (g *Gateway) eachOwned(session string, f func(*slot)) (found bool) {
	r := g.roster.Load()
	if !r.scoped.session {
		return false
	}
	for _, s := range r.servers {
		found = s.each(func(sc scope) bool { return sc.session == session }, f) || found
	}
	return found
}

// EndSession stops the servers that a session had to itself.
func (g *Gateway) EndSession(session string) {
	if g.eachOwned(session, func(sl *slot) { sl.server.stop(sl) }) {
		g.invalidate()
	}
}

// Notify passes a client's notification to the servers that it has to itself,
// and one that MCP does not define to the server of its route.
func (g *Gateway) Notify(c *Caller, method string, params wire.Object) {
	forward := func(sl *slot) {
		if sl.instance != nil {
			if conn := sl.instance.State().Conn; conn != nil {
				conn.Notify(method, params)
			}
		}
	}
	v := g.View(c)
	switch s := v.running(v.snapshot.Server(c.Route.Server)); {
	case method == wire.NotifyRootsChanged && c.Session != nil:
		g.eachOwned(c.Session.ID, forward)
	case method != wire.NotifyRootsChanged && s != nil && v.unrestricted():
		s.each(func(sc scope) bool { return sc == s.scopeOf(c.scope()) }, forward)
	}
}

// unrestricted reports whether a caller may send methods that Patchbay does
// not know, and so cannot hold against a limit on tools.
func (v *View) unrestricted() bool {
	return v.caller.Can(auth.Use) && len(v.caller.Scope.Tools) == 0 && len(v.caller.Scope.Profiles) == 0
}
