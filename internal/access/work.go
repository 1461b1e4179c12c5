package access

import (
	"slices"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// A Workspace is open to its owner alone, whatever anyone's role. A token that
// is bound to one workspace reaches no other.
type Workspace struct{ ID, OwnerID string }

var errNotYours = fault.Forbidden.Errorf("this belongs to someone else, or is outside what this token is bound to")

func (w Workspace) decide(subject *auth.Identity, _ Right) Decision {
	isBoundElsewhere := subject.Scope.Workspace != "" && subject.Scope.Workspace != w.ID
	if subject.UserID != w.OwnerID || isBoundElsewhere {
		return denied(errNotYours)
	}
	return allowed
}

// NewWorkspace is a workspace that does not exist yet.
type NewWorkspace struct{}

func (NewWorkspace) decide(subject *auth.Identity, _ Right) Decision {
	if subject.Scope.Workspace != "" {
		return forbidden("this token is limited to one workspace, and cannot create another")
	}
	return allowed
}

// A Template is open to the members of its organization, and to admins.
type Template struct {
	Organization string
	// Memberships are the subject's organizations.
	Memberships []store.Organization
}

func (t Template) decide(subject *auth.Identity, _ Right) Decision {
	if slices.ContainsFunc(t.Memberships, func(o store.Organization) bool { return o.Name == t.Organization }) {
		return allowed
	}
	return decideByRole(subject, Administer)
}

// A Chat is open to its owner, within what [VisibleChats] selects.
type Chat struct{ OwnerID, ParentID, WorkspaceID string }

func (c Chat) decide(subject *auth.Identity, _ Right) Decision {
	visible := VisibleChats(subject)
	switch {
	case c.OwnerID != visible.OwnerID,
		visible.ParentID != "" && c.ParentID != visible.ParentID,
		visible.WorkspaceID != "" && c.WorkspaceID != visible.WorkspaceID:
		return denied(errNotYours)
	}
	return allowed
}

// VisibleChats selects the chats that are open to a subject. A chat sees only
// those that it started, and a workspace's token those that work in that workspace.
func VisibleChats(subject *auth.Identity) store.ChatFilter {
	if subject.Scope.Chat != "" {
		return store.ChatFilter{OwnerID: subject.UserID, ParentID: subject.Scope.Chat}
	}
	return store.ChatFilter{OwnerID: subject.UserID, WorkspaceID: subject.Scope.Workspace}
}

// A Delegate is something that calls tools within a scope of its own: a chat, or
// a workspace's token. A subject may direct it only if it is under every limit
// that they are under, since otherwise it would widen their rights.
type Delegate struct{ Scope store.Scope }

var errWiderDelegate = fault.Forbidden.Errorf("this may use tools that the caller may not")

func (d Delegate) decide(subject *auth.Identity, _ Right) Decision {
	for _, profile := range subject.Scope.Profiles {
		if !slices.Contains(d.Scope.Profiles, profile) {
			return denied(errWiderDelegate)
		}
	}
	for _, patterns := range subject.Scope.Tools {
		if !slices.ContainsFunc(d.Scope.Tools, func(other []string) bool { return slices.Equal(other, patterns) }) {
			return denied(errWiderDelegate)
		}
	}
	return allowed
}
