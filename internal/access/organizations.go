package access

import (
	"slices"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
)

// A Restricted is a server or a model, as far as its "organizations" go. It is
// open to their members, whatever anyone's role. Those who read everything may
// also [Audit] it, which is how admins manage what they cannot use.
type Restricted struct {
	// Organizations is nil for something that is open to everyone.
	Organizations []string
	// OwnerID is set for a link to a team's Patchbay, which acts there as that user.
	// Callers without a token are on that user's machine, by that user's choice.
	OwnerID string
}

// RestrictionOf returns whom a server's entry limits it to.
func RestrictionOf(entry *config.Server) Restricted {
	return Restricted{Organizations: entry.Organizations, OwnerID: entry.LinkedBy}
}

// errNotMember is never shown, since what it refuses does not exist for the subject.
var errNotMember = fault.Forbidden.Errorf("this is only for certain users")

func (r Restricted) decide(subject *auth.Identity, right Right) Decision {
	isMember := r.Organizations == nil || slices.ContainsFunc(r.Organizations, subject.Organizations().Has)
	isOwner := r.OwnerID == "" || r.OwnerID == subject.UserID || subject.IsAnonymous()
	if right == Audit || isMember && isOwner {
		return allowed
	}
	return denied(errNotMember)
}

// KnowsOf reports whether something restricted exists
// for a subject: because they may use it, or because they manage it.
func KnowsOf(subject *auth.Identity, object Restricted) bool {
	return Can(subject, Read, object) || Can(subject, Audit, object)
}
