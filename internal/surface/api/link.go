package api

import (
	"context"

	"github.com/patchbay/patchbay/internal/operation"
)

func (a *API) linkRoutes() {
	ops := a.ops.Link
	route(a, endpoint{pattern: "PUT /link", summary: "Mount a team's Patchbay in this one"}, ops.Set, wholeBody)
	register(a, endpoint{pattern: "DELETE /link", summary: "Remove the team's Patchbay from this one"}, ops.Remove.Declaration,
		func(ctx context.Context, c operation.Caller, _ *none) (*none, error) {
			_, err := ops.Remove.Do(ctx, c, none{})
			return nil, err
		})
}
