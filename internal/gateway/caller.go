package gateway

import (
	"cmp"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A Caller is who makes a request, and from where. Only Identity is required.
type Caller struct {
	*auth.Identity
	Route Route
	// Project is the caller's directory on this machine, if it has one.
	Project string
	// MayClone says that the caller is trusted with all of Project's repository.
	MayClone bool
	// Session is the conversation that the request is part of, if there is one.
	Session *Session
	// Client is how servers see, and reach, the caller during this request.
	Client upstream.Client
	// Parked, if set, is told the id of an approval that a call waits for, and
	// then "" if the approval is given.
	Parked func(approvalID string)
	// Denied, if set, is told of a call that was forbidden. The result alone
	// does not tell that from any other failure.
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
	// Mode is how tools are listed. If it is empty, their number decides.
	Mode Mode
	// MaxTools, if set, is the most that the client can take. It bounds the list of the mode lean.
	MaxTools int
}

// HasPathOf reports whether two routes differ at most in their query, which a session's later requests may lack.
func (r Route) HasPathOf(other Route) bool {
	other.MaxTools = r.MaxTools
	return r == other
}

// isMerged reports whether the route joins several servers, and so prefixes their names.
func (r Route) isMerged() bool { return r.Server == "" }

// A Mode says how tools are listed. It never limits what can be called.
type Mode string

// The modes.
const (
	// ModeAll lists every tool.
	ModeAll Mode = "all"
	// ModeSearch lists only the [Finders].
	ModeSearch Mode = "search"
	// ModeLean lists the Finders, the [ScriptTool], and as many of the servers' tools as fit.
	ModeLean Mode = "lean"
)

// A Session is a conversation with one client. Under "share": "session" it has
// instances of its own, which reach it outside any call through Client.
type Session struct {
	ID     string
	Client upstream.Client
}

// scope says where the caller is. Without a session, the chat or the token
// stands in for one, since otherwise each request would get a process.
func (c *Caller) scope() fleet.Scope {
	scope := fleet.Scope{User: c.UserID, Project: c.Project, Workspace: c.Scope.Workspace}
	if c.Session != nil {
		scope.Session = c.Session.ID
	} else {
		scope.Session = cmp.Or(c.Scope.Chat, c.TokenID, c.UserName)
	}
	return scope
}

// sessionClient returns how a server reaches the caller between calls, or nil if it cannot.
func (c *Caller) sessionClient() *upstream.Client {
	if c.Session == nil || c.Session.Client.Link == nil {
		return nil
	}
	return &c.Session.Client
}

// reportProgress sends a progress notification, if the request's _meta asked for them.
func (c *Caller) reportProgress(meta wire.Object, amount wire.Raw, message string) {
	token := meta.Get("progressToken")
	if !wire.Present(token) || c.Client.Link == nil {
		return
	}
	c.Client.Link.Notify(wire.NotifyProgress, wire.Object{
		wire.Field("progressToken", token),
		wire.Field("progress", amount),
		wire.Field("message", wire.Quote(message)),
	})
}
