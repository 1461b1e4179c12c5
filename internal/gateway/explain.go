package gateway

import (
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/upstream"
)

// Explain says what would become of a user's call to a tool, which is named as
// "server/tool" or as the merged routes name it. arguments may be nil. The view
// is that of whoever asks, so the answer names no server that they do not know of.
func (v *View) Explain(subject *auth.Identity, name string, arguments wire.Raw) (access.Explanation, error) {
	serverName, toolName, isPath := strings.Cut(name, "/")
	if !isPath {
		server, tool := v.managed().Find(catalog.Tool, name)
		if tool == nil {
			return access.Explanation{}, fault.Invalid.Errorf("name the tool as SERVER/TOOL, such as files/read_file")
		}
		serverName, toolName = server.Name, tool.Name
	}
	server := v.snapshot.Builtin()
	if serverName != config.Self {
		known, err := v.Server(serverName)
		if err != nil {
			return access.Explanation{}, err
		}
		server = v.inFleet(known).Describe(fleet.Scope{User: subject.UserID})
		server.NeedsProject = false // The answer is for a call from one of its projects.
	}
	return v.gateway.View(&Caller{Identity: subject}).explain(server, toolName, arguments)
}

// explain is Explain in the view of the user whom the question is about.
func (v *View) explain(server *catalog.Server, toolName string, arguments wire.Raw) (access.Explanation, error) {
	subject := v.caller.Identity
	isHeld := slices.ContainsFunc(server.Offer.Held, func(h catalog.Hold) bool { return h.Kind == catalog.Tool.String() && h.Name == toolName })
	tool := server.Offer.Get(catalog.Tool, toolName)
	switch {
	case !isMember(subject, server) && server.IsLink():
		return access.Refusal("%v", v.onlyForMembers(server)), nil
	case !isMember(subject, server):
		return access.Refusal("%s is in none of the organizations that %q is limited to: [%s]",
			subject.UserName, server.Name, strings.Join(server.Entry.Organizations, ", ")), nil
	case server.State == catalog.Disabled || server.State == catalog.Quarantined:
		return access.Refusal("the server %q is %s", server.Name, server.State), nil
	case isHeld:
		return access.Refusal("the tool is held until an admin approves it"), nil
	case tool == nil && server.Offer != catalog.Unknown:
		var names []string
		for _, other := range v.Tools(server) {
			names = append(names, other.Name)
		}
		return access.Explanation{}, fault.NotFound.Errorf("%q has no tool %.200q%s", server.Name, toolName, spell.Hint(toolName, slices.Values(names)))
	case tool == nil: // The server has not been listed for this user, and the rules go by the name alone.
		tool = &catalog.Entry{Item: &upstream.Item{Name: toolName}, Path: server.Name + "/" + toolName}
	case isFinder(server, tool):
		return access.Explanation{Decision: string(policy.Allow), Reason: "the search tools are exempt from rules; what they call is not"}, nil
	}
	right := access.Use
	if server.IsBuiltin() && server.Risk(tool) == catalog.Reads {
		right = access.Read
	}
	explained := access.Explain(subject, right, access.Call{Tool: v.toolObject(server, tool), CalledAs: tool.Path, Arguments: arguments})
	if explained.Decision != string(policy.Deny) && !isFreeOfBudgets(server, tool) {
		if reached, found := v.gateway.Budgets.CallsUsedUp(subject); found {
			return access.Refusal("the budget of %s for %s is used up until %s", reached.Allowance(), reached.Whose(), reached.Resets()), nil
		}
	}
	return explained, nil
}
