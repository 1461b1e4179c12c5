package access

import (
	"fmt"
	"iter"
	"slices"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wildcard"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
)

// A Server is an MCP server as a whole. It is open to a subject whose profiles
// all include some of it.
type Server struct {
	Policy *Policy
	Name   string
}

func (s Server) decide(subject *auth.Identity, _ Right) Decision {
	if s.Name == config.Self && subject.IsAnonymous() {
		return denied(errAnonymous)
	}
	if !s.Policy.everyProfile(subject, func(p config.Profile) bool { return policy.HasServer(p, s.Name) }) {
		return forbidden("the server %q is not in this caller's profile", s.Name)
	}
	return allowed
}

// These reasons name no tool, because a list refuses many tools at a time and
// shows none of the reasons.
var (
	errAnonymous      = fault.Forbidden.Errorf("Patchbay's own tools need a token")
	errOutsideProfile = fault.Forbidden.Errorf("the tool is not in this caller's profile")
	errOutsideToken   = fault.Forbidden.Errorf("the tool is not among those that this token is limited to")
	errHidden         = fault.Forbidden.Errorf("the server's entry hides the tool")
	errNeedsProject   = fault.Forbidden.Errorf("the server is offered only in some projects, and this caller is in none")
	errAlwaysDenied   = fault.Forbidden.Errorf("a rule denies this caller every call to the tool")
)

// A Tool is one tool of a server. It is open to a subject whose profiles and
// token all include it. The rules come in with a [Call].
type Tool struct {
	Policy *Policy
	// Server is the server's name, and Name the server's own name for the tool.
	Server, Name string
	// Path is "server/name", and Exposed the tool's name on the merged routes.
	// A token's patterns may match either.
	Path, Exposed string
	// OnServerRoute says that the subject addresses this server alone, so that
	// their token may also give the tool's bare name.
	OnServerRoute bool
	// Hidden says that the server's entry leaves the tool out, for every subject.
	Hidden bool
	// NeedsProject says that the server is only for callers in certain projects.
	NeedsProject bool
}

func (t Tool) decide(subject *auth.Identity, _ Right) Decision {
	if t.Server == config.Self && subject.IsAnonymous() {
		return denied(errAnonymous)
	}
	if t.Hidden {
		return denied(errHidden)
	}
	if t.NeedsProject {
		return denied(errNeedsProject)
	}
	if !t.Policy.everyProfile(subject, func(p config.Profile) bool { return policy.HasTool(p, t.Server, t.Name) }) {
		return denied(errOutsideProfile)
	}
	// Each delegation adds a list of patterns, and the tool must be in all of them.
	for _, patterns := range subject.Scope.Tools {
		if !slices.ContainsFunc(patterns, t.matches) {
			return denied(errOutsideToken)
		}
	}
	return allowed
}

func (t Tool) matches(pattern string) bool {
	return wildcard.Match(pattern, t.Exposed) || wildcard.Match(pattern, t.Path) || t.OnServerRoute && pattern == t.Name
}

// A ListedTool is a tool's place in lists and searches. It has one if the tool
// is open to the subject, and the rules would let some call to it through.
type ListedTool struct{ Tool }

func (t ListedTool) decide(subject *auth.Identity, right Right) Decision {
	decision := t.Tool.decide(subject, right)
	if decision.Effect == Allow && t.Policy.rules.Forbids(t.Server, t.Name, ruleUser(subject)) {
		return denied(errAlwaysDenied)
	}
	return decision
}

// A Call is one call to a tool, which the rules decide by its arguments.
type Call struct {
	Tool
	// CalledAs is the name that the subject used, for messages.
	CalledAs  string
	Arguments wire.Raw
	// BypassesClient says that the client asks its user about this tool, but was
	// shown another name, such as that of a tool which relays the call.
	BypassesClient bool
}

func (c Call) decide(subject *auth.Identity, right Right) Decision {
	if c.Tool.decide(subject, right).Effect == Deny {
		return forbidden("the tool %q is not allowed for this caller", c.CalledAs)
	}
	if c.BypassesClient {
		return forbidden("The user may want to be asked about %q, so it has only that name. Call it directly.", c.Exposed)
	}
	return c.explain(c.Policy.rules.Decide(c.Server, c.Name, c.Arguments, ruleUser(subject)))
}

// explain puts what the rules made of the call into words.
func (c Call) explain(outcome policy.Decision) Decision {
	rule := outcome.Rule
	var decision Decision
	switch {
	case rule == 0:
		return allowed
	case outcome.Err != nil:
		decision = forbidden("The call was denied, because rule %d could not be checked against its arguments: %.300s", rule, outcome.Err.Error())
		decision.Note = fmt.Sprintf("denied by rule %d, which failed", rule)
	case outcome.Action == policy.Deny:
		decision = forbidden("The call to %q was denied by rule %d of the gateway's configuration.", c.CalledAs, rule)
		decision.Note = fmt.Sprintf("denied by rule %d", rule)
	case outcome.Action == policy.Ask:
		decision = forbidden("Rule %d of the gateway's configuration has a person approve each call to %q.", rule, c.CalledAs)
		decision.Effect = Ask
		decision.SelfApproved = c.Policy.rules.IsSelfApproved(rule)
	default:
		decision = Decision{Effect: Allow, Note: fmt.Sprintf("allowed by rule %d", rule)}
	}
	decision.Rule = rule
	return decision
}

// Resources are what a server has beside tools: prompts, resources, tasks and
// instructions. A token that is limited to some tools may use them on the
// servers that those tools belong to.
type Resources struct {
	Server
	// Tools yields the server's tools. It is read only for a limited token.
	Tools iter.Seq[Tool]
	// NeedsProject says that the server is only for callers in certain projects.
	NeedsProject bool
}

func (r Resources) decide(subject *auth.Identity, right Right) Decision {
	if r.NeedsProject {
		return denied(errNeedsProject)
	}
	decision := r.Server.decide(subject, right)
	if decision.Effect == Deny || len(subject.Scope.Tools) == 0 {
		return decision
	}
	// A pattern for all of a server's tools covers the server even if it has none.
	if (Tool{Policy: r.Policy, Server: r.Name, Path: r.Name + "/"}).decide(subject, right).Effect == Allow {
		return allowed
	}
	for tool := range r.Tools {
		if tool.decide(subject, right).Effect == Allow {
			return allowed
		}
	}
	return denied(errOutsideToken)
}

// UnknownMethod is a request or a notification that MCP does not define.
// Patchbay cannot tell what it does, so a limited token may not send it.
type UnknownMethod struct{}

func (UnknownMethod) decide(subject *auth.Identity, _ Right) Decision {
	if isLimited(subject) {
		return forbidden("a token that is limited to some tools may send only the methods that MCP defines")
	}
	return allowed
}
