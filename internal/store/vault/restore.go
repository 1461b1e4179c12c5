package vault

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// Restore replaces the vault's database with a backup, which it alters. key is
// the master key of the backup's installation in base64, or empty if that is
// this one's. The master key in use stays.
func (v *Vault) Restore(ctx context.Context, backup *store.DB, key string) error {
	master, _, err := v.options.masterKey()
	if err != nil {
		return err
	}
	theirs := master
	if key != "" {
		theirs, err = parseKey(key, "the backup's master key")
		if err != nil {
			return fault.Invalid.Errorf("%w", err)
		}
	}
	wrapped, err := backup.Keyring(ctx)
	if err != nil {
		return fault.Invalid.Errorf("this is not a backup of Patchbay")
	}
	ring := unwrap(wrapped, theirs)
	if ring == nil {
		return fault.Conflict.Errorf("the backup's secrets are encrypted with another master key; give that one with --master-key. Nothing was changed")
	}
	ring = ring.withNewKey(master)
	if err := backup.ReplaceKeyring(ctx, wrapped, ring.wrapped); err != nil {
		return err
	}
	v.writing.Lock()
	defer v.writing.Unlock()
	if err := v.options.DB.Restore(ctx, backup); err != nil {
		return err
	}
	v.ring.Store(ring)
	defer v.options.DB.Notify(store.TopicSecrets)
	v.options.DB.WakeAll() // Some readers woke before the ring was in place.
	return v.moveRecordsToBackend(ctx)
}

// moveRecordsToBackend moves any records in the database to the vault's
// backend, if that is not the database itself.
func (v *Vault) moveRecordsToBackend(ctx context.Context) error {
	db, backend := v.options.DB, v.options.Backend
	if backend == Backend(db) {
		return nil
	}
	keys, err := db.SecretKeys(ctx, "")
	for _, k := range keys {
		sealed, err := db.Secret(ctx, k)
		if err == nil {
			err = backend.PutSecret(ctx, k, sealed)
		}
		if err == nil {
			err = db.DeleteSecret(ctx, k)
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	return err
}

// WatchKeyring loads the keyring again whenever a restore on another replica
// replaces it, until ctx ends.
func (v *Vault) WatchKeyring(ctx context.Context) {
	var refused []byte
	for range v.Changed().Changes(ctx, 100*time.Millisecond) {
		current := v.ring.Load()
		wrapped, err := v.options.DB.Keyring(ctx)
		if err != nil || bytes.Equal(wrapped, current.wrapped) || bytes.Equal(wrapped, refused) {
			continue
		}
		master, source, err := v.options.masterKey()
		ring := unwrap(wrapped, master)
		if err != nil || ring == nil {
			slog.Error("another replica has changed the master key; restart this one with the new key", "in", source)
			refused = wrapped
			continue
		}
		swapped := v.ring.CompareAndSwap(current, ring)
		if swapped {
			v.options.DB.WakeAll()
		}
	}
}
