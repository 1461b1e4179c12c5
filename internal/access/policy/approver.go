package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/patchbay/patchbay/internal/config"
)

// The values of a rule's "approver". A rule that names none is for admins to answer.
const (
	approverAdmin = "admin"
	approverSelf  = "self"
)

func checkApprover(r config.Rule) error {
	switch {
	case r.Approver == "":
	case r.Approver != approverSelf && r.Approver != approverAdmin:
		return fmt.Errorf(`"approver" is %q; use "self" or "admin"`, r.Approver)
	case Action(r.Action) != Ask:
		return errors.New(`"approver" goes only with "action": "ask"`)
	}
	return nil
}

// IsSelfApproved reports whether the rule at a position, from 1, lets people
// confirm the calls that are made for them.
func (rules Rules) IsSelfApproved(position int) bool {
	return rules[position-1].Approver == approverSelf
}

// HasSelfApproved reports whether any rule does.
func (rules Rules) HasSelfApproved() bool {
	return slices.ContainsFunc(rules, func(r rule) bool { return r.Approver == approverSelf })
}
