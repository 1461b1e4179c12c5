package policy

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// An Action is what a rule does with a call.
type Action string

// The actions.
const (
	Allow Action = "allow"
	Deny  Action = "deny"
	Ask   Action = "ask"
)

// Rules is an ordered list of compiled rules. Nil allows everything.
type Rules []rule

type rule struct {
	config.Rule
	condition *condition // nil when the rule has none
}

// A User is the caller as a condition sees it.
type User struct {
	Name          string
	Role          string
	Agent         bool
	Organizations store.OrganizationSet
}

// fields returns the value of the variable "user".
func (u User) fields() map[string]any {
	return map[string]any{"name": u.Name, "role": u.Role, "agent": u.Agent, "organizations": strings.Fields(string(u.Organizations))}
}

// A Decision is the outcome of the rules for one call.
type Decision struct {
	Action Action
	Rule   int   // the deciding rule's position from 1, or 0 if none matched
	Err    error // why the rule's condition could not be evaluated; the action is Deny
}

// Compile checks the rules and prepares their conditions.
func Compile(rules []config.Rule) (Rules, error) {
	var compiled Rules
	for i, r := range rules {
		c, err := compile(r)
		if err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
		compiled = append(compiled, c)
	}
	return compiled, nil
}

func compile(r config.Rule) (c rule, err error) {
	c.Rule = r
	if a := Action(r.Action); a != Allow && a != Deny && a != Ask {
		return c, fmt.Errorf(`"action" is %q; use "allow", "deny" or "ask"`, r.Action)
	}
	if r.Tool == "" {
		return c, errors.New(`"tool" is missing; use "server/tool", or "*" for every tool`)
	}
	if err := cmp.Or(checkPattern(r.Tool), checkApprover(r)); err != nil {
		return c, err
	}
	if r.When != "" {
		c.condition, err = compileCondition(r.When)
	}
	return c, err
}

// checkPattern refuses a tool pattern that could never match.
func checkPattern(pattern string) error {
	servers, _, ok := strings.Cut(pattern, "/")
	if !ok && pattern != "*" {
		return fmt.Errorf(`the pattern %q has no "/"; write "server/tool", such as "files/read_*" or "*/delete_*"`, pattern)
	}
	if strings.Trim(servers, "abcdefghijklmnopqrstuvwxyz0123456789-*") != "" {
		return fmt.Errorf("the pattern %q matches no server; write the name as `patchbay servers list` shows it", pattern)
	}
	return nil
}

// Forbids reports whether the rules deny a user every call to a tool, whatever
// its arguments.
func (rules Rules) Forbids(server, tool string, user User) bool {
	for _, r := range rules {
		if !matchTool(r.Tool, server, tool) {
			continue
		}
		// If the condition needs arguments, a rule that might let the call through settles the
		// question, and one that might deny it leaves the question to the rules after it.
		v, denies := r.condition.withoutArguments(user), Action(r.Action) == Deny
		if v.holds || v.err != nil && !denies {
			return denies
		}
	}
	return false
}

// Verdicts spells out how each rule's condition comes out for a user, without arguments.
// Forbids gives the same answers for any two users whose verdicts are equal.
func (rules Rules) Verdicts(user User) string {
	verdicts := make([]byte, len(rules))
	for i, r := range rules {
		switch v := r.condition.withoutArguments(user); {
		case v.holds:
			verdicts[i] = 'y'
		case v.err != nil:
			verdicts[i] = '?'
		default:
			verdicts[i] = 'n'
		}
	}
	return string(verdicts)
}

// Decide applies the first rule that matches. The arguments are parsed only if
// a rule for this tool has a condition that reads them.
func (rules Rules) Decide(server, tool string, arguments []byte, user User) Decision {
	return rules.decide(server, tool, arguments, user, false)
}

// DecideByName is Decide, except that a rule whose pattern has a wildcard for
// the tool can only allow.
func (rules Rules) DecideByName(server, tool string, arguments []byte, user User) Decision {
	return rules.decide(server, tool, arguments, user, true)
}

func (rules Rules) decide(server, tool string, arguments []byte, user User, onlyByName bool) Decision {
	for i, r := range rules {
		if !matchTool(r.Tool, server, tool) {
			continue
		}
		decision := Decision{Action: Action(r.Action), Rule: i + 1}
		if v := r.condition.forCall(arguments, user); v.err != nil {
			decision = Decision{Action: Deny, Rule: i + 1, Err: v.err}
		} else if !v.holds {
			continue
		}
		if !onlyByName || decision.Action == Allow || strings.HasSuffix(r.Tool, "/"+tool) {
			return decision
		}
	}
	return Decision{Action: Allow}
}

// DecideWithoutArguments is Decide for a call whose arguments are not known. It
// passes over the rules whose conditions need them, and returns their positions.
func (rules Rules) DecideWithoutArguments(server, tool string, user User) (decision Decision, passedOver []int) {
	for i, r := range rules {
		if !matchTool(r.Tool, server, tool) {
			continue
		}
		switch v := r.condition.withoutArguments(user); {
		case v.err != nil && r.condition.args.isAny():
			passedOver = append(passedOver, i+1)
		case v.err != nil:
			return Decision{Action: Deny, Rule: i + 1, Err: v.err}, passedOver
		case v.holds:
			return Decision{Action: Action(r.Action), Rule: i + 1}, passedOver
		}
	}
	return Decision{Action: Allow}, passedOver
}
