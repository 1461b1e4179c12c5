package access

import (
	"slices"

	"github.com/patchbay/patchbay/internal/access/auth"
)

// An Account is a set of credentials for a server or a provider: the subject's own, or the
// shared one that stands in for everyone who has none. Read describes it, and
// Own changes it.
type Account struct {
	Server string
	Shared bool
	// InProject says that a repository declares the server. WorkspaceOwners are
	// then the ids of the users whose workspaces run it.
	InProject       bool
	WorkspaceOwners []string
}

func (a Account) decide(subject *auth.Identity, right Right) Decision {
	if a.Shared && right != Read && !hasRight(subject, Administer) {
		return decideByRole(subject, Administer)
	}
	if a.InProject && (a.Shared || !slices.Contains(a.WorkspaceOwners, subject.UserID)) {
		return forbidden("%q belongs to a repository, so only the owner of a workspace that runs it connects it, for themselves", a.Server)
	}
	return allowed
}

// A ProjectServer is a repository's server, seen from outside the workspace
// that runs it. It is shown to the people who may have to connect or approve it.
type ProjectServer struct{ WorkspaceOwner string }

func (s ProjectServer) decide(subject *auth.Identity, _ Right) Decision {
	if !subject.Scope.Agent && s.WorkspaceOwner == subject.UserID {
		return allowed
	}
	return decideByRole(subject, Audit)
}

// isSubject reports whether a user's name or id stands for the subject, as an empty one does.
func isSubject(subject *auth.Identity, user string) bool {
	return user == "" || user == subject.UserName || user == subject.UserID
}

// A Token is one that a subject makes for a user. Only an admin may make one
// for anyone else.
type Token struct {
	// User is a name or an id. If it is empty, it is the subject.
	User string
}

func (t Token) decide(subject *auth.Identity, _ Right) Decision {
	if isSubject(subject, t.User) {
		return allowed
	}
	return decideByRole(subject, Administer)
}

// UserRecords are what is known about one user, such as their access and their
// usage. They are open to that user, and to those who read everything.
type UserRecords struct {
	// User is a name or an id. If it is empty, it is the subject.
	User string
}

func (u UserRecords) decide(subject *auth.Identity, _ Right) Decision {
	if isSubject(subject, u.User) {
		return allowed
	}
	return decideByRole(subject, Audit)
}

// Dashboard is the pages as a whole, which are for people.
type Dashboard struct{}

func (Dashboard) decide(subject *auth.Identity, _ Right) Decision {
	if subject.Scope.Agent {
		return forbidden("the dashboard is for people, and an agent's token cannot sign in to it")
	}
	return allowed
}
