package servers

import (
	"context"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream"
)

// Add stores a new entry, and returns its slug. The server is started if it
// comes from someone who could approve it, and is otherwise quarantined and sandboxed.
func (r *Registry) Add(ctx context.Context, by *auth.Identity, name string, entry config.Server) (string, error) {
	server, err := r.prepareNew(by, name, entry)
	if err != nil {
		return "", err
	}
	row, err := r.newRow(by, server.Name, server.Entry, server.Quarantined)
	if err != nil {
		return "", err
	}
	return server.Name, r.change(ctx, func(roster *fleet.Roster) error { return r.insert(ctx, roster, row) })
}

// AddWithOwnKeys is Add, except that the keys in the entry become the caller's
// own credentials. Each other user then has to connect theirs.
func (r *Registry) AddWithOwnKeys(ctx context.Context, by *auth.Identity, name string, entry config.Server) (string, error) {
	server, err := r.prepareNew(by, name, entry)
	if err != nil {
		return "", err
	}
	taken := clients.TakeKeys(server.Name, server.Entry)
	if len(taken.Keys) > 0 && entry.Share == config.ShareGlobal {
		return "", fault.Invalid.Errorf(`an entry with "share": "global" runs once for everyone, so its keys cannot be only yours`)
	}
	server.Entry, server.Keys = taken.Entry, taken.Keys
	return server.Name, r.change(ctx, func(roster *fleet.Roster) error {
		return r.addWithKeys(context.WithoutCancel(ctx), by, roster, server)
	})
}

// prepareNew checks a new server, and quarantines and sandboxes it unless it
// comes from someone who could approve it.
func (r *Registry) prepareNew(by *auth.Identity, name string, entry config.Server) (clients.Server, error) {
	slug, err := config.Slug(name)
	if err != nil {
		return clients.Server{}, fault.Invalid.Errorf("%w", err)
	}
	if entry.LinkedBy != "" {
		return clients.Server{}, fault.Invalid.Errorf(`"linkedBy" is set only by "patchbay link"`)
	}
	needsApproval := !access.Can(by, access.Administer, access.Installation{})
	if needsApproval {
		if len(wire.Marshal(entry)) > maxProposalSize {
			return clients.Server{}, fault.Invalid.Errorf("a proposed entry may be at most %d KiB long", maxProposalSize>>10)
		}
		entry = sandboxProposal(entry)
	}
	return clients.Server{Name: slug, Entry: entry, Quarantined: needsApproval}, r.checkNewEntry(slug, entry)
}

func (r *Registry) checkNewEntry(slug string, entry config.Server) error {
	if slug == config.Self || r.isSelf(entry) {
		return fault.Invalid.Errorf("Patchbay cannot be one of its own servers, or share its name with one")
	}
	if err := entry.Check(); err != nil {
		return fault.Invalid.Errorf("the entry %w", err)
	}
	return nil
}

// newRow returns what is stored for a new entry.
func (r *Registry) newRow(by *auth.Identity, slug string, entry config.Server, quarantined bool) (row store.Server, err error) {
	row = store.Server{Name: slug, AddedBy: by.UserName, Disabled: bool(entry.Disabled), Quarantined: quarantined}
	entry.Disabled = false // The row holds this from now on, so that Enable can undo it.
	row.Definition, err = r.sealEntry(slug, entry)
	return row, err
}

// insert stores a new server's row. The caller holds r.mu.
func (r *Registry) insert(ctx context.Context, roster *fleet.Roster, row store.Server) error {
	if err := checkNameIsFree(roster, row.Name); err != nil {
		return err
	}
	if row.Quarantined {
		if err := checkRoomInQuarantine(roster, row.AddedBy); err != nil {
			return err
		}
	}
	if err := r.deleteLeftoverCredentials(ctx, row.Name); err != nil {
		return err
	}
	return r.db.ReplaceServer(ctx, row)
}

// checkNameIsFree lets a new server take the name of a project's, which then gets another.
func checkNameIsFree(roster *fleet.Roster, name string) error {
	existing := roster.Get(name)
	switch {
	case existing == nil || existing.InProject():
		return nil
	case existing.File != "":
		return fault.Conflict.Errorf("%s already has a server %q", existing.File, name)
	}
	return fault.Conflict.Errorf("there already is a server %q", name)
}

// deleteLeftoverCredentials deletes the keys of a server that once stood in the
// file under a name, so that a new server of that name does not inherit them.
func (r *Registry) deleteLeftoverCredentials(ctx context.Context, name string) error {
	rows, err := r.db.Servers(ctx)
	for _, row := range rows {
		if row.Name == name {
			return r.vault.DeleteAllOf(ctx, row.ID)
		}
	}
	return err
}

// Remove stops and forgets a server that is not in the file.
func (r *Registry) Remove(ctx context.Context, name string) error {
	var removed *fleet.Server
	err := r.changeServer(ctx, name, func(s *fleet.Server) error {
		removed = s
		if s.File != "" {
			return fault.Conflict.Errorf(`%q is defined in %s, which Patchbay never writes; remove it there, or run "patchbay servers disable %[1]s"`,
				s.Name, s.File)
		}
		if err := r.vault.DeleteAllOf(ctx, s.ID); err != nil {
			return err
		}
		return r.db.DeleteServer(ctx, s.ID)
	})
	if err == nil {
		removed.RemoveSandboxFiles()
	}
	return err
}

// Enable undoes Disable.
func (r *Registry) Enable(ctx context.Context, name string) error {
	return r.changeServer(ctx, name, func(s *fleet.Server) error {
		if s.Entry.Disabled {
			return fault.Conflict.Errorf("%q is disabled in %s, which Patchbay never writes; enable it there", s.Name, s.File)
		}
		return r.db.SetServerDisabled(ctx, s.ID, false)
	})
}

// Disable stops a server, and keeps it stopped.
func (r *Registry) Disable(ctx context.Context, name string) error {
	return r.changeServer(ctx, name, func(s *fleet.Server) error { return r.db.SetServerDisabled(ctx, s.ID, true) })
}

// Restart replaces a server's processes or sessions.
func (r *Registry) Restart(ctx context.Context, name string) error {
	return r.changeServer(ctx, name, func(s *fleet.Server) error {
		switch {
		case s.Disabled:
			return fault.Conflict.Errorf(`%q is disabled; run "patchbay servers enable %[1]s"`, s.Name)
		case s.Quarantined:
			return fault.Conflict.Errorf(`%q is quarantined; run "patchbay servers approve %[1]s"`, s.Name)
		}
		s.Restart()
		return nil
	})
}

// Logs returns the last lines of a server's log, up to a limit, that came after a sequence number.
func (r *Registry) Logs(name string, after int64, limit int) ([]upstream.Line, error) {
	server, err := r.fleet.Roster().Find(name)
	if err != nil {
		return nil, err
	}
	return server.Log.Lines(after, limit), nil
}
