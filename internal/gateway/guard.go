package gateway

import (
	"context"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// Guard runs f in place of a built-in tool, for a REST route that does the
// tool's work. Limits, rules and the activity log then treat both alike.
func (g *Gateway) Guard(ctx context.Context, by *auth.Identity, tool string, arguments wire.Raw, f func(context.Context) error) error {
	if offered, err := g.permit(by, tool); err != nil {
		return err
	} else if !offered {
		return f(ctx)
	}
	ran, outcome := false, error(nil)
	result, err := g.Do(ctx, &Caller{Identity: by}, Request{
		Method: wire.CallTool,
		Params: wire.Object{wire.Field("name", wire.Quote(tool)), wire.Field("arguments", arguments)},
		standIn: func(ctx context.Context, _ *Invocation) (wire.Object, error) {
			ran, outcome = true, f(ctx)
			return wire.TextResult("done through REST"), outcome
		},
	})
	switch {
	case ran:
		return outcome
	case err == nil:
		return fault.Forbidden.Errorf("%s", wire.ResultText(result))
	}
	return err
}

// Permit returns an error unless Guard could run a tool for the caller. It is
// for a page that keeps reading what the tool reads, and so records nothing.
func (g *Gateway) Permit(by *auth.Identity, tool string) error {
	_, err := g.permit(by, tool)
	return err
}

func (g *Gateway) permit(by *auth.Identity, tool string) (offered bool, err error) {
	v := g.View(&Caller{Identity: by})
	_, offered = v.cache.builtins.tools[tool]
	switch {
	case offered && !v.Has(tool):
		err = fault.Forbidden.Errorf("this token may not use %s", tool)
	case !offered && (by.Scope.Agent || len(by.Scope.Tools) > 0 || len(by.Scope.Profiles) > 0):
		// Leaving a group out of "builtins" takes it from agents, not from people.
		err = fault.Forbidden.Errorf(`%s is turned off by "builtins" in the configuration`, tool)
	}
	return offered, err
}
