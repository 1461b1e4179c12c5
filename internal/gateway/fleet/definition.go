package fleet

import (
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
)

// A Definition is all that decides how a server runs.
type Definition struct {
	Fingerprint
	// Entry has its variables unexpanded.
	Entry   config.Server
	AddedBy string
	// Alias is the server's name to its callers. It differs from Name only for
	// a project's server, when another server already has the declared name.
	Alias string
	// Dir is where the entry's relative paths start.
	Dir string
	// Workspaces are those that declare a project's server, by id. It is nil
	// for any other server.
	Workspaces map[string]*Workspace
}

// A Fingerprint is the part of a definition that can be compared. A server is
// replaced by a new one when its fingerprint changes.
type Fingerprint struct {
	ID, Name string
	// File is where the entry stands. It is empty for one in the database.
	File        string
	EntryHash   string
	Disabled    bool
	Quarantined bool
	// SignsIn says that someone has signed in to the server with OAuth.
	SignsIn bool
	// Limits are the [ConnectionLimits] that were in force when it was defined.
	Limits config.Limits
}

// ConnectionLimits returns the limits that a running connection holds on to.
// The rest are read when they are needed, so a change to them restarts nothing.
func ConnectionLimits(limits config.Limits) config.Limits {
	limits.Sessions = 0
	limits.SessionTimeout = 0
	limits.ConfigSize = 0
	limits.InstancesPerServer = 0
	limits.ListedTools = 0
	limits.ResultSize = 0
	limits.InstructionsSize = 0
	limits.ApprovalTimeout = 0
	return limits
}

// InProject reports whether a repository declares the server.
func (d *Definition) InProject() bool { return d.Workspaces != nil }

// MayRun reports whether the server is neither disabled nor quarantined.
func (d *Definition) MayRun() bool { return !d.Disabled && !d.Quarantined }

// ForCredentials returns the server as package credentials knows it.
func (d *Definition) ForCredentials() credentials.Server {
	return credentials.Server{
		ID:        d.ID,
		Name:      d.Name,
		Alias:     d.Alias,
		Entry:     &d.Entry,
		SignsIn:   d.SignsIn,
		InProject: d.InProject(),
	}
}
