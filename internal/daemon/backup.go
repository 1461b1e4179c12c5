package daemon

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// scratchDir has the copies of the database that are on their way in or out. A daemon empties it as it starts.
func (h Home) scratchDir() string { return h.Path("scratch") }

// withScratchFile calls use with the path of a private file that does not exist yet.
func (d *Daemon) withScratchFile(use func(path string) error) error {
	// A backup must work even when the home has been deleted, which is when it matters most.
	if err := os.MkdirAll(d.options.Home.scratchDir(), 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(d.options.Home.scratchDir(), "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return use(filepath.Join(dir, "patchbay.db"))
}

// Backup calls send with a copy of the database, and its size.
func (d *Daemon) Backup(ctx context.Context, send func(io.Reader, int64)) error {
	return d.withScratchFile(func(path string) error {
		if err := d.Activity.Flush(ctx); err != nil {
			return err
		}
		if err := d.DB.Backup(ctx, path); err != nil {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		_ = os.RemoveAll(filepath.Dir(path)) // Where the system allows it, the copy is gone however the sending ends.
		info, err := f.Stat()
		if err == nil {
			send(f, info.Size())
		}
		return err
	})
}

// Restore replaces the database with a backup. masterKey is the one of the
// installation that it was taken from, if that is another.
func (d *Daemon) Restore(ctx context.Context, backup io.Reader, masterKey string, force bool) error {
	return d.withScratchFile(func(path string) error {
		f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		if _, err := io.Copy(f, backup); errors.Join(err, f.Close()) != nil {
			return fault.Invalid.Errorf("the backup was cut short on its way, or the daemon's disk is full. Nothing was changed")
		}
		source, err := store.Open(ctx, path)
		if err != nil {
			return fault.Invalid.Errorf("this cannot be read as a backup: %s", strings.TrimPrefix(err.Error(), "database "+path+": "))
		}
		defer source.Close()
		if used, err := d.DB.HasUserData(ctx); err != nil {
			return err
		} else if used && !force {
			return fault.Conflict.Errorf("this installation has data of its own, which a restore replaces; back it up, and then use --force")
		}
		ctx := context.WithoutCancel(ctx) // The caller's token is about to go.
		restore := func() error { return d.Vault.Restore(ctx, source, masterKey) }
		if err := d.Workspaces.KeepAcrossRestore(ctx, source, restore); err != nil {
			return err
		}
		return d.adoptRestored(ctx)
	})
}

// adoptRestored adds to a restored database what a start would add: the admin's
// token, and the pins of a configuration file that the backup has never seen.
func (d *Daemon) adoptRestored(ctx context.Context) error {
	err := errors.Join(d.Workspaces.Templates.FromFile().PinFirstLoad(ctx), d.Chats.Models.FileProviders().PinFirstLoad(ctx))
	if d.options.AdminToken != "" {
		return errors.Join(err, d.Auth.Bootstrap(ctx, "", d.options.AdminToken))
	}
	return errors.Join(err, d.Auth.RenewTokenFile(ctx, d.options.Home.TokenFile()))
}
