package access

import (
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
)

// A Binding says how the limits on a built-in tool apply to an operation that
// does the tool's work on another surface, such as REST or the dashboard.
type Binding int

// The bindings.
const (
	// BoundAsTool treats the operation as a call to the tool. Profiles, the
	// token's patterns and the rules all apply.
	BoundAsTool Binding = iota
	// BoundByName is for an operation without which nobody could find their way
	// about, such as listing the servers. A rule refuses it only by spelling the
	// tool's name out, so that a catch-all rule does not shut the dashboard.
	BoundByName
	// Unbound is for an operation that only leads to other tools, and shows no
	// more than the caller may use.
	Unbound
)

// An Operation is one use of something that Patchbay can do, outside MCP.
type Operation struct {
	Policy *Policy
	// Tool is the built-in tool that does the same work, if there is one.
	Tool    string
	Binding Binding
	// ToolIsOn says that "builtins" in the configuration has the tool's group.
	ToolIsOn bool
	// Arguments are those that the tool would have been called with.
	Arguments wire.Raw
}

// AsCall returns the call to a built-in tool that the operation amounts to.
func (o Operation) AsCall() Call {
	tool := Tool{Policy: o.Policy, Server: config.Self, Name: o.Tool, Path: config.Self + "/" + o.Tool, Exposed: o.Tool}
	return Call{Tool: tool, CalledAs: o.Tool, Arguments: o.Arguments}
}

func (o Operation) decide(subject *auth.Identity, right Right) Decision {
	decision := Endpoint{Policy: o.Policy}.decide(subject, right)
	if decision.Effect == Deny || o.Tool == "" || o.Binding == Unbound {
		return decision
	}
	call := o.AsCall()
	switch {
	case o.Binding == BoundByName:
		return call.decideByName(subject)
	case !o.ToolIsOn && (subject.Scope.Agent || isLimited(subject)):
		return forbidden(`%s is turned off by "builtins" in the configuration`, o.Tool)
	case !o.ToolIsOn:
		// Leaving a group out of "builtins" takes it from agents, not from people.
		return call.decideByName(subject)
	case call.Tool.decide(subject, right).Effect == Deny:
		return forbidden("this token may not use %s", o.Tool)
	}
	return call.decide(subject, right)
}

// decideByName heeds only the refusals and questions that name the tool.
func (c Call) decideByName(subject *auth.Identity) Decision {
	decision := c.explain(c.Policy.rules.DecideByName(c.Server, c.Name, c.Arguments, ruleUser(subject)))
	if decision.Effect == Allow {
		return allowed
	}
	return decision
}
