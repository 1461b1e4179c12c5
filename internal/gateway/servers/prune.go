package servers

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/store"
)

// Repositories tells PruneProjects which repositories still matter.
type Repositories struct {
	// InUse returns those that any workspace has.
	InUse func(context.Context) (map[string]bool, error)
	// CanReturn reports whether a later workspace could have this one again.
	CanReturn func(repository string) bool
}

// PruneProjects forgets the servers of repositories that no workspace has any
// more. If a repository can return, what a person decided about a server is kept.
func (r *Registry) PruneProjects(ctx context.Context, repositories Repositories) error {
	// A row is younger than its workspace, so the rows are read first.
	rows, err := r.db.Servers(ctx)
	rows = slices.DeleteFunc(rows, func(row store.Server) bool { return !strings.Contains(row.Name, projectRowSeparator) })
	if err != nil || len(rows) == 0 {
		return err
	}
	inUse, err := repositories.InUse(ctx)
	if err != nil {
		return err
	}
	for _, row := range rows {
		_, repository, _ := strings.Cut(row.Name, projectRowSeparator)
		if inUse[repository] {
			continue
		}
		if err := r.pruneRow(ctx, row, projectFilePrefix+repository, repositories.CanReturn(repository)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Registry) pruneRow(ctx context.Context, row store.Server, file string, canReturn bool) error {
	if canReturn {
		decided, err := r.hasDecision(ctx, row, file)
		if err != nil || decided {
			return err
		}
	} else if err := errors.Join(r.db.ForgetLaunches(ctx, file), r.vault.DeleteAllOf(ctx, row.ID)); err != nil {
		return err
	}
	err := r.db.DeleteServer(ctx, row.ID)
	if errors.Is(err, store.ErrNotFound) {
		return nil // Another replica was first.
	}
	return err
}

// hasDecision reports whether anyone has approved, disabled or connected a server.
func (r *Registry) hasDecision(ctx context.Context, row store.Server, file string) (bool, error) {
	approved, err := r.db.ApprovedLaunches(ctx, file)
	if err != nil {
		return false, err
	}
	isApproved := slices.ContainsFunc(approved, func(launch string) bool { return strings.HasPrefix(launch, row.ID+":") })
	if isApproved || row.Disabled {
		return true, nil
	}
	keys, err := r.vault.Keys(ctx, row.ID)
	return len(keys) > 0, err
}
