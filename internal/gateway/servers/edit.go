package servers

import (
	"context"
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/store"
)

// Entry returns a server's entry as it would stand in the configuration, with
// its secrets masked. Unless it is forEditing, every other value is hidden too.
func (r *Registry) Entry(name string, forEditing bool) (config.Server, error) {
	server, err := r.fleet.Roster().Find(name)
	if err != nil {
		return config.Server{}, err
	}
	entry := server.Entry
	entry.Disabled = config.Switch(server.Disabled)
	if !forEditing {
		return hideValues(entry), nil
	}
	return masksOf(server.ID, entry).hide(entry), nil
}

// Edit applies a JSON merge patch to a stored entry. The server keeps its id,
// and with it its pins and its users' keys. Those keys are bound to a program
// or an origin, so after a change of that they wait for confirmation.
func (r *Registry) Edit(ctx context.Context, name string, patch wire.Raw) error {
	return r.changeServer(ctx, name, func(s *fleet.Server) error {
		if s.File != "" {
			return fault.Conflict.Errorf("%q is defined in %s, which Patchbay never writes; edit it there", s.Name, s.File)
		}
		// The roster may lag behind a change on another replica, so the row itself is patched.
		return r.db.WithLock(ctx, "entry "+s.ID, func() error {
			rows, err := r.db.Servers(ctx)
			if err != nil {
				return err
			}
			i := slices.IndexFunc(rows, func(row store.Server) bool { return row.ID == s.ID })
			if i < 0 {
				return fault.NotFound.Errorf("the server %q has been removed", s.Name)
			}
			return r.patchRow(ctx, rows[i], patch)
		})
	})
}

func (r *Registry) patchRow(ctx context.Context, row store.Server, patch wire.Raw) error {
	before, err := r.unsealEntry(row)
	if err != nil {
		return err
	}
	entry, err := before.Patched(patch)
	if err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	entry, err = masksOf(row.ID, before).restore(entry)
	if err != nil {
		return err
	}
	if err := r.checkNewEntry(row.Name, entry); err != nil {
		return err
	}

	// The row says whether a stored server is disabled, so that Enable can undo it.
	disabled := row.Disabled
	if wire.Get(patch, "disabled") != nil {
		disabled = bool(entry.Disabled)
	}
	entry.Disabled = false
	if entry.Hash() == before.Hash() && disabled == row.Disabled {
		return nil
	}
	sealed, err := r.sealEntry(row.Name, entry)
	if err != nil {
		return err
	}
	return r.db.UpdateServer(ctx, row.ID, sealed, disabled)
}
