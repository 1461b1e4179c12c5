// Package access is the authorizer. [Decide] is the one function that says
// whether a subject may do something to an object, and every surface and
// service asks it.
//
// A decision has two steps. The subject's role and kind of token must give it
// the [Right] that is asked for. Then the [Object] applies what is particular
// to it: a token's limits, profiles, rules, organizations and ownership.
package access

import (
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
)

// An Effect is the answer to a question of access.
type Effect int

// The effects. Deny is the zero value, so a decision that was never made refuses.
const (
	Deny Effect = iota
	Allow
	// Ask means that a person must approve first. See [Approvals.Await].
	Ask
)

// A Decision is an effect with the reason for it.
type Decision struct {
	Effect Effect
	// Reason tells the subject why they were refused. It is nil for Allow.
	Reason error
	// Rule is the position, from 1, of the rule that decided, or 0 if none did.
	Rule int
	// SelfApproved says, for Ask, that the subject's own user may answer.
	SelfApproved bool
	// Note says what the rules made of a call, for the activity log.
	Note string
}

// An Object is something to which access is decided. All of them are declared
// in this package, so that the whole of who may do what can be read here.
type Object interface {
	// decide is called only for a subject whose role has the right.
	decide(subject *auth.Identity, right Right) Decision
}

// Decide says whether a subject may exercise a right over an object. It does
// no I/O. It is generic only so that an object stays off the heap.
func Decide[O Object](subject *auth.Identity, right Right, object O) Decision {
	if decision := decideByRole(subject, right); decision.Effect == Deny {
		return decision
	}
	return object.decide(subject, right)
}

// Can reports whether Decide allows, without asking anyone.
func Can[O Object](subject *auth.Identity, right Right, object O) bool {
	return Decide(subject, right, object).Effect == Allow
}

// Require returns nil if Decide allows, and otherwise its reason.
func Require[O Object](subject *auth.Identity, right Right, object O) error {
	return Decide(subject, right, object).Reason
}

var allowed = Decision{Effect: Allow}

// denied returns a refusal with a reason that package fault has marked.
func denied(reason error) Decision { return Decision{Effect: Deny, Reason: reason} }

// forbidden returns a refusal whose reason is of the kind fault.Forbidden.
func forbidden(format string, args ...any) Decision {
	return denied(fault.Forbidden.Errorf(format, args...))
}

// Installation is the object of whatever has no owner of its own, such as the
// users or the list of servers. The subject's role alone decides.
type Installation struct{}

func (Installation) decide(*auth.Identity, Right) Decision { return allowed }
