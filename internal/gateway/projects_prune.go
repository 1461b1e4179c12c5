package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/store"
)

// PruneProjects forgets the servers of repositories that no workspace has any
// more. Where one can return, what a person decided about a server is kept.
func (g *Gateway) PruneProjects(ctx context.Context, inUse func(context.Context) (map[string]bool, error), canReturn func(repository string) bool) error {
	// A row is younger than its workspace, so the rows are read first.
	rows, err := g.db.Servers(ctx)
	rows = slices.DeleteFunc(rows, func(row store.Server) bool { return !strings.Contains(row.Name, projectRow) })
	if err != nil || len(rows) == 0 {
		return err
	}
	used, err := inUse(ctx)
	if err != nil {
		return err
	}
	for _, row := range rows {
		_, repository, _ := strings.Cut(row.Name, projectRow)
		if used[repository] {
			continue
		}
		if canReturn(repository) {
			if decided, err := g.decided(ctx, row, projectFile+repository); err != nil {
				return err
			} else if decided {
				continue
			}
		} else if err := errors.Join(g.db.ForgetLaunches(ctx, projectFile+repository), g.vault.DeleteAllOf(ctx, row.ID)); err != nil {
			return err
		}
		if err := g.db.DeleteServer(ctx, row.ID); err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return nil
}

// decided reports whether anyone has approved, disabled or connected a server.
func (g *Gateway) decided(ctx context.Context, row store.Server, file string) (bool, error) {
	approved, err := g.db.ApprovedLaunches(ctx, file)
	if err != nil || row.Disabled || slices.ContainsFunc(approved, func(launch string) bool { return strings.HasPrefix(launch, row.ID+":") }) {
		return true, err
	}
	keys, err := g.vault.Keys(ctx, row.ID)
	return len(keys) > 0, err
}
