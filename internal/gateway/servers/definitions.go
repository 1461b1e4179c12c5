package servers

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/store"
)

// configuredDefinitions joins the file's entries with the stored ones. Each new
// entry of the file gets a row in the database, which gives it a lasting id.
func (r *Registry) configuredDefinitions(ctx context.Context, cfg *config.Config) ([]fleet.Definition, error) {
	rows, err := r.db.Servers(ctx)
	if err != nil {
		return nil, err
	}
	var definitions []fleet.Definition
	var storedKeys []string
	hasRow := map[string]bool{}
	for _, row := range rows {
		hasRow[row.Name] = true
		entry, inFile := cfg.Servers[row.Name]
		isStored := row.Definition != nil
		switch {
		case inFile && isStored:
			return nil, fault.Conflict.Errorf(`%s: the server %q was also added with the CLI or the API; `+
				`rename it here, or start without it and run "patchbay servers remove %[2]s"`, cfg.Path, row.Name)
		case inFile:
			definitions = append(definitions, r.define(row, entry, cfg.Path, cfg.Limits))
		case isStored:
			if entry, err = r.unsealEntry(row); err != nil {
				return nil, err
			}
			storedKeys = append(storedKeys, clients.Secrets(entry)...)
			definitions = append(definitions, r.define(row, entry, "", cfg.Limits))
		}
	}
	// A server that is quarantined or disabled never starts, and its keys are secret all the same.
	r.vault.Secrets().Register("stored entries", storedKeys...)
	for name, entry := range cfg.Servers {
		if hasRow[name] {
			continue
		}
		row, err := r.db.EnsureServer(ctx, name)
		if err != nil {
			return nil, err
		}
		definitions = append(definitions, r.define(row, entry, cfg.Path, cfg.Limits))
	}
	// A client's file may have Patchbay's own entry among the rest.
	return slices.DeleteFunc(definitions, func(d fleet.Definition) bool { return d.File != "" && r.isSelf(d.Entry) }), nil
}

// define joins an entry with its row. file is empty for a stored entry.
func (r *Registry) define(row store.Server, entry config.Server, file string, limits config.Limits) fleet.Definition {
	return fleet.Definition{
		Fingerprint: fleet.Fingerprint{
			ID:          row.ID,
			Name:        row.Name,
			File:        file,
			EntryHash:   entry.Hash(),
			Disabled:    row.Disabled || bool(entry.Disabled),
			Quarantined: row.Quarantined,
			SignsIn:     row.SignsIn && entry.URL != "",
			Limits:      fleet.ConnectionLimits(limits),
		},
		Entry:   entry,
		AddedBy: row.AddedBy,
		Alias:   row.Name,
		Dir:     r.baseDirectory(file),
	}
}

// baseDirectory returns where an entry's relative paths start. That is at the
// file that has them, but never in the daemon's home, which holds its keys.
func (r *Registry) baseDirectory(file string) string {
	if !r.OutsideHome(file) {
		return textfile.ExpandHome("~")
	}
	dir := filepath.Dir(file)
	if folder := filepath.Base(dir); folder == ".vscode" || folder == ".cursor" {
		return filepath.Dir(dir)
	}
	return dir
}

// sealEntry returns an entry as it is stored: encrypted, since it may hold keys.
func (r *Registry) sealEntry(name string, entry config.Server) ([]byte, error) {
	plain, err := json.Marshal(entry)
	if err != nil {
		return nil, fault.Invalid.Errorf("the entry is not valid text")
	}
	return r.vault.Seal(plain, "entry "+name), nil
}

func (r *Registry) unsealEntry(row store.Server) (config.Server, error) {
	var entry config.Server
	plain, err := r.vault.Unseal(row.Definition, "entry "+row.Name)
	if err == nil {
		err = json.Unmarshal(plain, &entry)
	}
	if err != nil {
		return entry, fmt.Errorf("the stored entry of %s: %w", row.Name, err)
	}
	return entry, nil
}
