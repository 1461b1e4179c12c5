package gateway

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/patchbay/patchbay/internal/base/fault"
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
	Run    func(context.Context, *Invocation) (wire.Object, error)
}

// Builtins are tools and prompts, in the order in which they are listed.
type Builtins []Builtin

// Register adds built-in tools and prompts. It must come before Configure.
func (g *Gateway) Register(builtins ...Builtin) { g.builtins = append(g.builtins, builtins...) }

// An Invocation is one use of a built-in tool or prompt.
type Invocation struct {
	*Caller
	Arguments wire.Raw
	// Meta is the request's _meta, for a tool that makes a call in its turn.
	Meta wire.Object

	steps atomic.Int64
}

// Progress tells the caller how the work is going, if they asked to be told.
func (in *Invocation) Progress(message string) {
	in.progress(in.Meta, wire.Int(in.steps.Add(1)), message)
}

func (c *Caller) progress(meta wire.Object, amount wire.Raw, message string) {
	if token := meta.Get("progressToken"); wire.Present(token) && c.Client.Link != nil {
		c.Client.Link.Notify(wire.NotifyProgress, wire.Object{wire.Field("progressToken", token),
			wire.Field("progress", amount), wire.Field("message", wire.Quote(message))})
	}
}

// Relay calls a tool in the place of the built-in one that is running, which
// hands its progress and its questions on to the client, and returns its final
// result. It refuses a tool above maxRisk.
func (g *Gateway) Relay(ctx context.Context, in *Invocation, name string, arguments wire.Raw, maxRisk catalog.Risk) (wire.Object, error) {
	c := *in.Caller
	c.Client.Modern = false
	return g.Do(ctx, &c, Request{Method: wire.CallTool, maxRisk: maxRisk, Params: wire.LegacyParams(callParams(name, arguments).WithMeta(in.Meta))})
}

// A builtinSource is the groups that a configuration chose.
type builtinSource struct {
	offer          *catalog.Offer
	tools, prompts map[string]Builtin
	// Without their group, the finders are there only for the search mode.
	offersFinders bool
}

func (all Builtins) source(cfg *config.Config) *builtinSource {
	source := &builtinSource{tools: map[string]Builtin{}, prompts: map[string]Builtin{}}
	source.offersFinders = cfg.Builtins == nil || slices.Contains(cfg.Builtins, "gateway")
	listing := &upstream.Listing{}
	for _, b := range all {
		item := upstream.Item{Name: wire.String(wire.Get(b.Definition, "name")), Raw: b.Definition}
		switch {
		case cfg.Builtins != nil && !slices.Contains(cfg.Builtins, b.Group) && !slices.Contains(Finders, item.Name):
		case b.Kind == catalog.Tool:
			listing.Tools, source.tools[item.Name] = append(listing.Tools, item), b
		default:
			listing.Prompts, source.prompts[item.Name] = append(listing.Prompts, item), b
		}
	}
	source.offer = catalog.NewOffer(config.Self, listing)
	return source
}

func (source *builtinSource) run(ctx context.Context, c *Caller, t target, r Request) (wire.Object, error) {
	b := source.tools[t.name]
	if t.kind == catalog.Prompt {
		b = source.prompts[t.name]
	}
	if r.standIn != nil {
		b.Run = r.standIn
	}
	result, err := b.Run(ctx, &Invocation{Caller: c, Arguments: r.Params.Get("arguments"), Meta: r.Params.Meta()})
	switch {
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case fault.KindOf(err) == fault.Internal:
		slog.Error("a built-in tool failed", "name", t.name, "error", err)
		return nil, &failure{fault.Internal.Errorf("%s failed inside Patchbay; its log has the cause", t.name)}
	case t.kind == catalog.Tool:
		return nil, &failure{err}
	}
	return nil, err
}
