package gateway

import (
	"context"
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// ProjectPrompts are built-in prompts that come from a caller's project. Files
// decide what they are, so they are looked for at each request and are no part of the catalog.
type ProjectPrompts struct {
	// Needs is the tool without which they are not offered.
	Needs string
	Find  func(context.Context, *Caller) Builtins
}

// RegisterProjectPrompts must come before the first request.
func (g *Gateway) RegisterProjectPrompts(prompts ProjectPrompts) { g.projectPrompts = prompts }

func (v *View) mayHaveProjectPrompts() bool {
	hasProject := v.caller.Project != "" || v.caller.Scope.Workspace != ""
	return hasProject && v.caller.Route.isMerged() && v.Has(v.gateway.projectPrompts.Needs)
}

// projectPrompts leaves out any whose name is taken in the catalog.
func (v *View) projectPrompts(ctx context.Context) Builtins {
	if !v.mayHaveProjectPrompts() {
		return nil
	}
	return slices.DeleteFunc(v.gateway.projectPrompts.Find(ctx, v.caller), func(prompt Builtin) bool {
		server, _ := v.snapshot.Find(catalog.Prompt, prompt.name())
		return server != nil
	})
}

// ListPrompts is [View.List] for prompts, followed by those of the caller's project.
func (v *View) ListPrompts(ctx context.Context) wire.Raw {
	prompts := slices.Collect(wire.Elements(v.List(catalog.Prompt)))
	for _, prompt := range v.projectPrompts(ctx) {
		prompts = append(prompts, prompt.Definition)
	}
	return wire.Array(prompts...)
}

// runProjectPrompt answers a request that the catalog could not resolve, if it
// is about a prompt of the caller's project. Otherwise it returns unresolved.
func (c *call) runProjectPrompt(ctx context.Context, unresolved error) (wire.Object, error) {
	if c.target.kind != catalog.Prompt || fault.KindOf(unresolved) != fault.NotFound {
		return nil, unresolved
	}
	for _, prompt := range c.view.projectPrompts(ctx) {
		if prompt.name() == c.target.calledAs {
			c.target.name = prompt.name()
			c.target.server = c.view.builtinServer()
			return c.invoke(ctx, prompt)
		}
	}
	return nil, unresolved
}

func (v *View) builtinServer() *catalog.Server {
	return v.snapshot.Servers[slices.IndexFunc(v.snapshot.Servers, (*catalog.Server).IsBuiltin)]
}
