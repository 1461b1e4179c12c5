package gateway

import (
	"context"
	"maps"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream"
)

// find returns the server that a name, or its slug, stands for.
func (r *roster) find(name string) (*server, error) {
	if slug, _ := config.Slug(name); r.servers[slug] != nil {
		return r.servers[slug], nil
	}
	return nil, fault.NotFound.Errorf("there is no server %q%s", name, spell.Hint(name, maps.Keys(r.servers)))
}

// AddServer stores a new entry, and returns its slug. An admin's is started,
// and anyone else's quarantined.
func (g *Gateway) AddServer(ctx context.Context, by *auth.Identity, name string, entry config.Server) (string, error) {
	return g.addServer(ctx, by, name, entry, !by.Can(auth.Administer))
}

func (g *Gateway) addServer(ctx context.Context, by *auth.Identity, name string, entry config.Server, quarantined bool) (string, error) {
	if err := by.Require(auth.Use); err != nil {
		return "", err
	}
	slug, err := config.Slug(name)
	if err != nil {
		return "", fault.Invalid.Errorf("%w", err)
	}
	if slug == config.Self || g.isSelf(entry) {
		return "", fault.Invalid.Errorf("Patchbay cannot be one of its own servers, or share its name with one")
	}
	if err := entry.Check(); err != nil {
		return "", fault.Invalid.Errorf("the entry %w", err)
	}
	g.secrets.Register("added by "+by.UserID, entry.Secrets()...) // before a tool call that gave them is recorded
	row := store.Server{Name: slug, AddedBy: by.UserName, Disabled: bool(entry.Disabled), Quarantined: quarantined}
	entry.Disabled = false
	if row.Definition, err = g.sealEntry(slug, entry); err != nil {
		return "", fault.Invalid.Errorf("the entry is not valid text")
	}
	return slug, g.update(ctx, func(r *roster) error {
		if s := r.servers[slug]; s != nil && s.file != "" && !s.inProject() {
			return fault.Conflict.Errorf("%s already has a server %q", s.file, slug)
		} else if s != nil && !s.inProject() {
			return fault.Conflict.Errorf("there already is a server %q", slug)
		}
		if err := r.checkProposal(); quarantined && err != nil {
			return err
		}
		if err := g.forgetNamed(ctx, slug); err != nil {
			return err
		}
		return g.db.ReplaceServer(ctx, row)
	})
}

// manage lets an admin change one server.
func (g *Gateway) manage(ctx context.Context, by *auth.Identity, name string, change func(*server) error) error {
	if err := by.Require(auth.Administer); err != nil {
		return err
	}
	return g.update(ctx, func(r *roster) error {
		s, err := r.find(name)
		if err != nil {
			return err
		}
		return change(s)
	})
}

// RemoveServer stops and forgets a server that is not in the file.
func (g *Gateway) RemoveServer(ctx context.Context, by *auth.Identity, name string) error {
	return g.manage(ctx, by, name, func(s *server) error {
		if s.file != "" {
			return fault.Conflict.Errorf(`%q is defined in %s, which Patchbay never writes; remove it there, or run "patchbay servers disable %s"`, s.name, s.file, s.name)
		}
		if err := g.vault.DeleteAllOf(ctx, s.id); err != nil {
			return err
		}
		return g.db.DeleteServer(ctx, s.id)
	})
}

// Enable undoes Disable.
func (g *Gateway) Enable(ctx context.Context, by *auth.Identity, name string) error {
	return g.manage(ctx, by, name, func(s *server) error {
		if s.entry.Disabled {
			return fault.Conflict.Errorf("%q is disabled in %s, which Patchbay never writes; enable it there", s.name, s.file)
		}
		return g.db.SetServerDisabled(ctx, s.id, false)
	})
}

// Disable stops a server, and keeps it stopped.
func (g *Gateway) Disable(ctx context.Context, by *auth.Identity, name string) error {
	return g.manage(ctx, by, name, func(s *server) error { return g.db.SetServerDisabled(ctx, s.id, true) })
}

// Restart replaces a server's processes or sessions.
func (g *Gateway) Restart(ctx context.Context, by *auth.Identity, name string) error {
	return g.manage(ctx, by, name, func(s *server) error {
		if s.disabled {
			return fault.Conflict.Errorf(`%q is disabled; run "patchbay servers enable %s"`, s.name, s.name)
		}
		if s.quarantined {
			return fault.Conflict.Errorf(`%q is quarantined; run "patchbay servers approve %[1]s"`, s.name)
		}
		s.restart(ctx)
		return nil
	})
}

// Logs returns the last n lines of a server's log that came after seq.
func (g *Gateway) Logs(by *auth.Identity, name string, seq int64, n int) ([]upstream.Line, error) {
	if err := by.Require(auth.Audit); err != nil {
		return nil, err
	}
	s, err := g.roster.Load().find(name)
	if err != nil {
		return nil, err
	}
	return s.log.Lines(seq, n), nil
}
