package access

import (
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/store"
)

// The objects in this file are parts of the machine that the daemon runs on.

// LocalFiles are all the directories of the daemon's machine. Whoever has them
// may name any as their project, and clone it. That is an admin in person, or a
// client which has shown that it can read them itself.
type LocalFiles struct {
	// HomeToken is the holder of a further token that the client presented, if it
	// did. `patchbay mcp` presents the one that it found in the daemon's home.
	HomeToken *auth.Identity
}

func (f LocalFiles) decide(subject *auth.Identity, _ Right) Decision {
	if f.HomeToken != nil && hasRight(f.HomeToken, Administer) {
		return allowed
	}
	return decideByRole(subject, Administer)
}

// MachineGitKeys are the git configuration and the SSH keys of the account that
// the daemon runs as. They serve the workspaces of admins, whoever started those,
// and never enter a workspace.
type MachineGitKeys struct{}

func (MachineGitKeys) decide(subject *auth.Identity, _ Right) Decision {
	if subject.Role != store.RoleAdmin {
		return denied(errNotAdmin)
	}
	return allowed
}

// LocalClients are the configuration files of the coding clients on the daemon's
// machine. They are taken to be the first admin's, when that user is at the machine.
type LocalClients struct{ OverLoopback bool }

func (c LocalClients) decide(subject *auth.Identity, _ Right) Decision {
	if !c.OverLoopback || subject.UserName != auth.AdminUser {
		return forbidden("the clients on the daemon's machine are its owner's")
	}
	return allowed
}
