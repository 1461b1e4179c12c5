package access

import (
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// A Right is a class of things that a role may do.
type Right int

// The rights.
const (
	// Administer changes settings and approves. It is the zero value, so that an
	// operation whose right was forgotten is for admins alone.
	Administer Right = iota
	// Audit reads settings and everyone's activity.
	Audit
	// Own manages one's own tokens and credentials.
	Own
	// Browse reads what only a person has use for, such as their own tokens.
	Browse
	// Use calls tools and starts work.
	Use
	// Read reads listings and what is one's own.
	Read
)

var (
	errAgent    = fault.Forbidden.Errorf("an agent's token cannot do this; ask a person to")
	errAuditor  = fault.Forbidden.Errorf("an auditor can read, but not change or call anything")
	errNotAdmin = fault.Forbidden.Errorf("only an admin can do this")
)

// hasRight is the table of roles. An agent's token has at most Read and Use,
// whatever the role of the user for whom it acts.
func hasRight(subject *auth.Identity, right Right) bool {
	isPerson := !subject.Scope.Agent
	mayAct := subject.Role != store.RoleAuditor
	switch right {
	case Read:
		return true
	case Use:
		return mayAct
	case Browse:
		return isPerson
	case Own:
		return isPerson && mayAct
	case Audit:
		return isPerson && subject.Role != store.RoleMember
	default:
		return isPerson && subject.Role == store.RoleAdmin
	}
}

// decideByRole is the first step of every decision.
func decideByRole(subject *auth.Identity, right Right) Decision {
	switch {
	case hasRight(subject, right):
		return allowed
	case subject.Scope.Agent && right != Use:
		return denied(errAgent)
	case subject.Role == store.RoleAuditor:
		return denied(errAuditor)
	default:
		return denied(errNotAdmin)
	}
}

// isLimited reports whether a token reaches only some tools, through patterns
// of its own or through a profile.
func isLimited(subject *auth.Identity) bool {
	return len(subject.Scope.Tools) > 0 || len(subject.Scope.Profiles) > 0
}
