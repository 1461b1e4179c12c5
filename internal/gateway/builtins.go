package gateway

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A Builtin is a tool or a prompt that Patchbay serves itself.
type Builtin struct {
	Kind catalog.Kind
	// Group is one of config.BuiltinGroups.
	Group      string
	Definition wire.Raw
	// Needs are the tools without which a prompt is not offered.
	Needs []string
	// Relays marks a tool whose call is recorded as that of the tool it relays to.
	Relays bool
	// Keys, if set, finds the secrets in a call's arguments, whatever shape those have.
	Keys func(arguments wire.Raw) []string
	Run  func(context.Context, *Invocation) (wire.Object, error)
}

func (b Builtin) name() string { return wire.String(wire.Get(b.Definition, "name")) }

// Builtins are tools and prompts, in the order in which they are listed.
type Builtins []Builtin

// Register adds built-in tools and prompts. They are offered from the next
// configuration on, so it must come before the first.
func (g *Gateway) Register(builtins ...Builtin) {
	g.builtins = append(g.builtins, builtins...)
	for _, builtin := range builtins {
		if builtin.Keys != nil {
			g.keyFinders[builtin.name()] = builtin.Keys
		}
	}
}

// keysIn returns the secrets in the arguments of a call to a built-in tool, or
// to a tool that relays to one. The daemon may never come to know them
// otherwise, since the call may be refused.
func (g *Gateway) keysIn(tool string, arguments wire.Raw) *redact.Set {
	const maxRelays = 8 // Each one searches the arguments again.
	for range maxRelays {
		if !strings.HasPrefix(tool, "call_tool_") {
			break
		}
		tool, arguments = wire.String(wire.Get(arguments, "name")), wire.Get(arguments, "arguments")
	}
	for name, find := range g.keyFinders {
		if strings.HasSuffix(tool, name) { // A model may put its client's prefix before the name.
			return redact.Of(find(arguments)...)
		}
	}
	return nil
}

// An Invocation is one use of a built-in tool or prompt.
type Invocation struct {
	*Caller
	// View is what the caller saw when the request arrived.
	View      *View
	Arguments wire.Raw
	// Meta is the request's _meta, for a tool that makes a call in its turn.
	Meta wire.Object

	progressReports atomic.Int64
}

// Progress tells the caller how the work is going, if they asked to be told.
func (in *Invocation) Progress(message string) {
	in.reportProgress(in.Meta, wire.Int(in.progressReports.Add(1)), message)
}

// Relayed is a call that a built-in tool makes in its own place.
type Relayed struct {
	Name      string
	Arguments wire.Raw
	// Meta is the _meta of the request for the built-in tool.
	Meta wire.Object
	// MaxRisk is the highest risk that the tool may have.
	MaxRisk catalog.Risk
	// IsScripted says that a script makes the call.
	IsScripted bool
}

// Relay makes a relayed call, and returns its final result. The tool's progress
// and questions go on to the client.
func (g *Gateway) Relay(ctx context.Context, caller *Caller, relayed Relayed) (wire.Object, error) {
	// A legacy caller is asked questions during the call, and never gets an interim result.
	asLegacy := *caller
	asLegacy.Client.Modern = false
	// The call is the model's, and the client would not know to show an app for it.
	asLegacy.Client.Capabilities = withoutApps(asLegacy.Client.Capabilities)
	params := wire.LegacyParams(callParams(relayed.Name, relayed.Arguments).WithMeta(relayed.Meta))
	return g.Do(ctx, &asLegacy, Request{Method: wire.CallTool, Params: params, maxRisk: relayed.MaxRisk, isScripted: relayed.IsScripted})
}

// A builtinSource is the built-ins that one configuration has turned on.
type builtinSource struct {
	offer          *catalog.Offer
	tools, prompts map[string]Builtin
	// listsFinders is false if their group is off. They are then there only for the modes that need them.
	listsFinders bool
}

func (all Builtins) chosenBy(cfg *config.Config) *builtinSource {
	source := &builtinSource{tools: map[string]Builtin{}, prompts: map[string]Builtin{}, listsFinders: cfg.HasBuiltins("gateway")}
	listing := &upstream.Listing{}
	for _, builtin := range all {
		item := upstream.Item{Name: builtin.name(), Raw: builtin.Definition}
		switch {
		case !cfg.HasBuiltins(builtin.Group) && !slices.Contains(Finders, item.Name) && item.Name != ScriptTool:
		case builtin.Kind == catalog.Tool:
			listing.Tools = append(listing.Tools, item)
			source.tools[item.Name] = builtin
		default:
			listing.Prompts = append(listing.Prompts, item)
			source.prompts[item.Name] = builtin
		}
	}
	source.offer = catalog.NewOffer(config.Self, listing)
	return source
}

// runBuiltin answers a request whose target is a built-in tool or prompt.
func (c *call) runBuiltin(ctx context.Context) (wire.Object, error) {
	if c.target.kind == catalog.Prompt {
		return c.invoke(ctx, c.view.cache.builtins.prompts[c.target.name])
	}
	return c.invoke(ctx, c.view.cache.builtins.tools[c.target.name])
}

func (c *call) invoke(ctx context.Context, builtin Builtin) (wire.Object, error) {
	if c.Method == wire.Complete {
		return noCompletions, nil
	}
	t := &c.target
	result, err := builtin.Run(ctx, &Invocation{Caller: c.caller, View: c.view, Arguments: c.Params.Get("arguments"), Meta: c.Params.Meta()})
	switch {
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case fault.KindOf(err) == fault.Internal:
		slog.Error("a built-in tool failed", "name", t.name, "error", err)
		return nil, &toolFailure{fault.Internal.Errorf("%s failed inside Patchbay; its log has the cause", t.name)}
	case t.kind == catalog.Tool:
		return nil, &toolFailure{err}
	}
	return nil, err
}
