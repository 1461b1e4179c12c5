package gateway

import (
	"cmp"
	"context"
	"slices"

	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

var errShuttingDown = fault.Unavailable.Errorf("Patchbay is shutting down")

// Configure puts a configuration in force, all or nothing. Only the servers
// whose entries changed are restarted.
func (g *Gateway) Configure(ctx context.Context, cfg *config.Config) error {
	g.reconciling.Lock()
	defer g.reconciling.Unlock()
	return g.reconcile(ctx, cfg)
}

// update makes a change to the stored servers, if any, and applies it before
// it returns.
func (g *Gateway) update(ctx context.Context, change func(*roster) error) error {
	g.reconciling.Lock()
	defer g.reconciling.Unlock()
	current := g.roster.Load()
	if change != nil {
		if err := change(current); err != nil {
			return err
		}
	}
	return g.reconcile(context.WithoutCancel(ctx), current.config)
}

func (g *Gateway) reconcile(ctx context.Context, cfg *config.Config) error {
	if g.closed {
		return errShuttingDown
	}
	old := g.roster.Load()
	next := &roster{config: cfg, servers: map[string]*server{}, builtin: old.builtin, rules: old.rules}
	if cfg != old.config {
		rules, err := policy.Compile(cfg.Rules)
		if err := cmp.Or(err, policy.CheckProfiles(cfg.Profiles)); err != nil {
			return fault.Invalid.Errorf("%s: %w", cfg.Path, err)
		}
		next.builtin, next.rules = g.builtins.source(cfg), rules
	}
	definitions, err := g.definitions(ctx, cfg)
	if err != nil {
		return err
	}
	if err := g.quarantineEdits(ctx, cfg.Path, definitions); err != nil {
		return err
	}
	declared, err := g.projectDefinitions(ctx, definitions, cfg.Limits)
	if err != nil {
		return err
	}
	next.scoped.workspace, next.scoped.user = len(declared) > 0, len(declared) > 0
	for _, d := range append(definitions, declared...) {
		s := old.servers[d.name]
		if s == nil || s.fingerprint != d.fingerprint {
			if s, err = g.newServer(ctx, d); err != nil {
				return err
			}
		}
		next.servers[d.name] = s
		next.scoped.user = next.scoped.user || s.personal || s.share == config.ShareUser
		next.scoped.project = next.scoped.project || s.share == config.ShareProject
		next.scoped.session = next.scoped.session || s.share == config.ShareSession
	}

	// Nothing below can fail.
	for name, before := range old.servers {
		if s := next.servers[name]; s != before {
			if gone := before.retire(); s != nil {
				s.succeed(before, gone)
			}
		}
	}
	for name, s := range next.servers {
		if s != old.servers[name] {
			s.begin(ctx)
		} else {
			s.rejudge()
		}
	}
	for _, d := range declared {
		next.servers[d.name].host(ctx, d.hosts)
	}
	g.roster.Store(next)
	g.invalidate()
	return nil
}

// definitions joins the file's entries with the stored ones, and gives each
// new entry of the file a row, for the sake of its id.
func (g *Gateway) definitions(ctx context.Context, cfg *config.Config) ([]definition, error) {
	rows, err := g.db.Servers(ctx)
	if err != nil {
		return nil, err
	}
	stored := map[string]bool{}
	var definitions []definition
	for _, row := range rows {
		stored[row.Name] = true
		entry, inFile := cfg.Servers[row.Name]
		switch {
		case inFile && row.Definition != nil:
			return nil, fault.Conflict.Errorf(`%s: the server %q was also added with the CLI or the API; rename it here, or start without it and run "patchbay servers remove %[2]s"`, cfg.Path, row.Name)
		case inFile:
			definitions = append(definitions, define(row, entry, cfg.Path, cfg.Limits))
		case row.Definition != nil:
			if entry, err = g.openEntry(row); err != nil {
				return nil, err
			}
			definitions = append(definitions, define(row, entry, "", cfg.Limits))
		}
	}
	for name, entry := range cfg.Servers {
		if !stored[name] {
			row, err := g.db.EnsureServer(ctx, name)
			if err != nil {
				return nil, err
			}
			definitions = append(definitions, define(row, entry, cfg.Path, cfg.Limits))
		}
	}
	return slices.DeleteFunc(definitions, func(d definition) bool { return d.file != "" && g.isSelf(d.entry) }), nil
}

// A definition is all that decides how a server runs.
type definition struct {
	fingerprint
	entry   config.Server
	addedBy string
	// alias is the server's name to its callers. It differs from name only for
	// a project's server, when another has that name already.
	alias string
	// hosts are the workspaces that declared a project's server, by id.
	hosts map[string]*Project
}

// A fingerprint is the part of a definition that can be compared. A server is
// replaced when it changes.
type fingerprint struct {
	id, name    string
	file        string // where the entry stands, or "" for the database
	entryHash   string
	disabled    bool
	quarantined bool
	signsIn     bool // with OAuth
	limits      config.Limits
}

func define(row store.Server, entry config.Server, file string, l config.Limits) definition {
	// Only the limits that a running connection holds on to.
	l.Sessions, l.SessionTimeout, l.ConfigSize, l.InstancesPerServer = 0, 0, 0, 0
	l.ListedTools, l.ResultSize, l.ApprovalTimeout = 0, 0, 0
	return definition{fingerprint{row.ID, row.Name, file, entry.Hash(), row.Disabled || bool(entry.Disabled), row.Quarantined, row.SignsIn && entry.URL != "", l}, entry, row.AddedBy, row.Name, nil}
}
