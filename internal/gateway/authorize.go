package gateway

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// errNeedsApproval ends an attempt at a call that a person must approve first.
var errNeedsApproval = errors.New("the call needs a person's approval")

// authorize asks the authorizer about a call to a tool. It runs again whenever
// the tool is looked up again. A tool of a server that has never been listed is
// not known yet, and is authorized once that server has connected.
func (c *call) authorize() error {
	t := &c.target
	if c.Method != wire.CallTool || t.entry == nil {
		return nil
	}
	if c.maxRisk != 0 && !c.bypassesClient() {
		if risk := t.server.Risk(t.entry); risk > c.maxRisk {
			return c.tooRisky(risk)
		}
	}
	switch {
	case isFinder(t.server, t.entry):
		return nil // The tool that a finder leads to is authorized in its turn.
	case leadsToOthers(t.server, t.entry) && c.view.chosenMode() == ModeLean:
		c.decision = c.view.decideScript(c.Params.Get("arguments"))
	default:
		// Read is all that a built-in tool may need. Reaching a server takes Use, which connect asks for.
		c.decision = access.Decide(c.caller.Identity, access.Read, c.asObject())
	}
	switch {
	case c.decision.Effect == access.Deny:
		return &toolFailure{c.decision.Reason}
	case c.decision.Effect == access.Ask && c.approvedTool != t.toolID():
		return errNeedsApproval
	}
	return nil
}

// decideScript decides on the ScriptTool in the mode lean, which gives it to every caller. It heeds
// only the rules that name the tool, since a catch-all rule meets each of the script's calls.
func (v *View) decideScript(arguments wire.Raw) access.Decision {
	use := access.Operation{Policy: v.roster.Policy, Tool: ScriptTool, Binding: access.BoundByName, Arguments: arguments}
	return access.Decide(v.caller.Identity, access.Read, use)
}

// tooRisky refuses a relayed call, and says what would allow it.
func (c *call) tooRisky(risk catalog.Risk) error {
	if c.isScripted {
		return forbidden("The script's risk is %q, and %q may change more than that allows. It needs the risk %q.", c.maxRisk, c.target.calledAs, risk)
	}
	return forbidden("%s refuses %q, which may change more than that allows. Call it with %s.", c.maxRisk.CallWith(), c.target.calledAs, risk.CallWith())
}

func (c *call) asObject() access.Call {
	t := &c.target
	return access.Call{
		Tool:           c.view.toolObject(t.server, t.entry),
		CalledAs:       t.calledAs,
		Arguments:      c.Params.Get("arguments"),
		BypassesClient: c.bypassesClient(),
	}
}

// bypassesClient reports whether one of an entry's confirmTools is called under a
// name that the client has no rule for: through call_tool_*, or as an app would.
func (c *call) bypassesClient() bool {
	isRenamed := c.maxRisk != 0 || c.target.byOwnName
	return isRenamed && c.target.server.Entry.ConfirmsTool(c.target.entry.Name)
}

// runOnceApproved parks the call until a person answers. An approved call takes
// every step again, since its tool may have been held or withdrawn meanwhile.
func (c *call) runOnceApproved(ctx context.Context) (wire.Object, error) {
	if err := access.Require(c.caller.Identity, access.Use, access.Installation{}); err != nil {
		return nil, err
	}
	answer := c.gateway.Approvals.Await(ctx, c.caller.Identity, access.Question{
		Call:         c.asObject(),
		Rule:         c.decision.Rule,
		SelfApproved: c.decision.SelfApproved,
		Limits:       c.gateway.Config().Limits,
		Waiting:      c.caller.ReportWaiting(c.Params.Meta()),
	})
	defer func() { c.decision = answer }() // The log tells of the person's answer, not of the rule's question.
	switch {
	case answer.Effect == access.Allow:
	case fault.KindOf(answer.Reason) == fault.Internal || ctx.Err() != nil:
		return nil, answer.Reason
	default:
		return nil, &toolFailure{answer.Reason}
	}

	if c.caller.Parked != nil {
		c.caller.Parked("")
	}
	c.approvedTool = c.target.toolID()
	result, err := c.run(ctx)
	if errors.Is(err, errNeedsApproval) {
		err = forbidden("%q became another tool while the call waited, so it did not run. Call it again.", c.target.calledAs)
	}
	return result, err
}

// ReportWaiting returns the function that keeps a parked call's client informed,
// and so keeps it from timing out.
func (c *Caller) ReportWaiting(meta wire.Object) func(approvalID string) {
	reports := 0
	return func(approvalID string) {
		reports++
		if reports == 1 && c.Parked != nil {
			c.Parked(approvalID)
		}
		// Progress must rise, so these amounts stay below what the server will report.
		amount := strconv.FormatFloat(float64(reports)/1e6, 'f', -1, 64)
		c.reportProgress(meta, wire.Raw(amount), "Waiting for a person to run: patchbay approvals approve "+approvalID)
	}
}

// toolObject describes a tool to the authorizer.
func (v *View) toolObject(server *catalog.Server, tool *catalog.Entry) access.Tool {
	return access.Tool{
		Policy:        v.roster.Policy,
		Server:        server.Name,
		Name:          tool.Name,
		Path:          tool.Path,
		Exposed:       tool.Exposed,
		OnServerRoute: !v.caller.Route.isMerged(),
		Hidden:        !server.Entry.OffersTool(tool.Name),
		NeedsProject:  server.NeedsProject,
	}
}

// checkInProfile returns an error if the caller's profiles have none of a server.
func (v *View) checkInProfile(server *catalog.Server) error {
	return access.Require(v.caller.Identity, access.Read, access.Server{Policy: v.roster.Policy, Name: server.Name})
}

// checkOffered returns an error if the caller may use nothing of a server.
func (v *View) checkOffered(server *catalog.Server) error {
	if server.NeedsProject {
		const advice = "connect from one of them with `patchbay mcp`, or add ?project=DIR to the address"
		return fault.Forbidden.Errorf("the server %q is offered only in the projects that its entry lists; %s", server.Name, advice)
	}
	return v.checkInProfile(server)
}

func (v *View) inProfile(server *catalog.Server) bool { return v.checkInProfile(server) == nil }

// mayUseTool reports whether the caller's profiles and token include a tool.
func (v *View) mayUseTool(server *catalog.Server, tool *catalog.Entry) bool {
	return access.Can(v.caller.Identity, access.Read, v.toolObject(server, tool))
}

// isListed reports whether a tool belongs in the lists and searches of the caller's model.
func (v *View) isListed(server *catalog.Server, tool *catalog.Entry) bool {
	return !tool.App.HiddenFromModel && v.mayBeListed(server, tool)
}

// mayBeListed reports whether the caller may be shown a tool, be it for their model or for an app.
func (v *View) mayBeListed(server *catalog.Server, tool *catalog.Entry) bool {
	if v.isReplaced(catalog.Tool, server, tool) {
		return false
	}
	if isFinder(server, tool) {
		return v.cache.builtins.listsFinders && v.mayUseTool(server, tool)
	}
	if leadsToOthers(server, tool) && !v.cache.builtins.listsFinders {
		return false
	}
	return access.Can(v.caller.Identity, access.Read, access.ListedTool{Tool: v.toolObject(server, tool)})
}

// isReplaced reports whether a local server stands in the place of a team's tool
// or prompt. The link's own route still has it.
func (v *View) isReplaced(kind catalog.Kind, server *catalog.Server, entry *catalog.Entry) bool {
	return v.caller.Route.isMerged() && v.snapshot.IsReplaced(kind, server, entry)
}

// mayUseResources reports whether the caller may use what a server has beside tools.
func (v *View) mayUseResources(server *catalog.Server) bool {
	return access.Can(v.caller.Identity, access.Read, access.Resources{
		Server:       access.Server{Policy: v.roster.Policy, Name: server.Name},
		NeedsProject: server.NeedsProject,
		Tools: func(yield func(access.Tool) bool) {
			for _, tool := range server.Offer.All(catalog.Tool) {
				if !yield(v.toolObject(server, tool)) {
					return
				}
			}
		},
	})
}

// mayUseEntry reports whether the caller may use a tool or a prompt. A built-in
// prompt is for those who have all the tools that it mentions.
func (v *View) mayUseEntry(kind catalog.Kind, server *catalog.Server, entry *catalog.Entry) bool {
	switch {
	case kind == catalog.Tool && isFinder(server, entry):
		return v.cache.builtins.listsFinders || v.Mode() != ModeAll
	case kind == catalog.Tool && leadsToOthers(server, entry):
		return v.chosenMode() == ModeLean || v.cache.builtins.listsFinders && v.mayUseTool(server, entry)
	case kind == catalog.Tool:
		return v.mayUseTool(server, entry)
	case server.IsBuiltin():
		return !slices.ContainsFunc(v.cache.builtins.prompts[entry.Name].Needs, func(tool string) bool { return !v.Has(tool) })
	}
	return v.mayUseResources(server)
}

func (v *View) maySendUnknownMethods() bool {
	return access.Can(v.caller.Identity, access.Use, access.UnknownMethod{})
}

// mayStartServers reports whether the caller may have an instance run for them.
func (v *View) mayStartServers() bool {
	return access.Can(v.caller.Identity, access.Use, access.Installation{})
}
