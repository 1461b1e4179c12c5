package access

import (
	"fmt"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
)

// An Explanation is a decision on a call, in words for a person.
type Explanation struct {
	Decision string `json:"decision" enum:"allow,deny,ask"`
	Reason   string `json:"reason"`
	Rule     int    `json:"rule,omitempty" doc:"The position of the rule that decides, from 1."`
	// ArgumentRules is empty if arguments were given.
	ArgumentRules []int `json:"argument_rules,omitempty" doc:"The rules that could decide otherwise, depending on the arguments."`
}

// Refusal returns the explanation of a call that is denied before the rules are asked.
func Refusal(format string, args ...any) Explanation {
	return Explanation{Decision: string(policy.Deny), Reason: fmt.Sprintf(format, args...)}
}

// Explain says what [Decide] makes of a call, and why. If the call has no
// arguments, the rules that need some are named and otherwise passed over.
func Explain(subject *auth.Identity, right Right, call Call) Explanation {
	if err := Require(subject, right, call.Tool); err != nil {
		return Refusal("%v", err)
	}
	rules := call.Policy.rules
	outcome, passedOver := rules.DecideWithoutArguments(call.Server, call.Name, ruleUser(subject))
	if call.Arguments != nil {
		outcome, passedOver = rules.Decide(call.Server, call.Name, call.Arguments, ruleUser(subject)), nil
	}
	explained := Explanation{Decision: string(outcome.Action), Rule: outcome.Rule, ArgumentRules: passedOver}
	switch {
	case outcome.Rule == 0:
		explained.Reason = "no rule matches the call"
	case outcome.Err != nil:
		explained.Reason = fmt.Sprintf("the condition of rule %d fails: %.300s", outcome.Rule, outcome.Err.Error())
	case outcome.Action == policy.Deny:
		explained.Reason = fmt.Sprintf("rule %d denies the call", outcome.Rule)
	case outcome.Action == policy.Allow:
		explained.Reason = fmt.Sprintf("rule %d allows the call", outcome.Rule)
	case rules.IsSelfApproved(outcome.Rule):
		explained.Reason = fmt.Sprintf("rule %d has %s confirm each call", outcome.Rule, subject.UserName)
	default:
		explained.Reason = fmt.Sprintf("rule %d has an admin approve each call", outcome.Rule)
	}
	return explained
}
