package vault

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/store"
)

// The variables from which a daemon takes Options.Key and Options.OldKey.
const (
	KeyVariable    = "PATCHBAY_MASTER_KEY"
	OldKeyVariable = "PATCHBAY_OLD_MASTER_KEY"
)

// nextSuffix marks the file that holds the new key during a rotation.
const nextSuffix = ".next"

func parseKey(text, source string) (secretKey, error) {
	raw, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(text), "="))
	if err != nil || len(raw) != keySize {
		return secretKey{}, fmt.Errorf(`%s must be %d bytes in base64, as from "openssl rand -base64 %[2]d"`, source, keySize)
	}
	return secretKey(raw), nil
}

func readKey(path string) (secretKey, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return secretKey{}, err
	}
	data, _ = textfile.Decode(data)
	return parseKey(string(data), path)
}

func writeKey(path string, k secretKey) error {
	return textfile.Write(path, []byte(base64.StdEncoding.EncodeToString(k[:])+"\n"), 0o600)
}

// masterKey returns the master key, and says where it is from.
func (o *Options) masterKey() (k secretKey, source string, err error) {
	if o.Key != "" {
		k, err = parseKey(o.Key, KeyVariable)
		return k, KeyVariable, err
	}
	k, err = readKey(o.KeyFile)
	return k, o.KeyFile, err
}

// unlock opens the keyring with the master key. It finishes a rotation that was
// cut short, and starts one if only the old key opens the ring.
func (v *Vault) unlock(ctx context.Context) error {
	o := &v.options
	wrapped, err := o.DB.Keyring(ctx)
	if errors.Is(err, store.ErrNotFound) {
		wrapped, err = o.createKeyring(ctx)
	}
	if err != nil {
		return err
	}
	master, source, err := o.masterKey()
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the master key %s is missing, and the database's secrets are encrypted with it; "+
			"restore the file or set %s. Nothing was changed", source, KeyVariable)
	} else if err != nil {
		return err
	}
	if ring := unwrap(wrapped, master); ring != nil {
		v.ring.Store(ring)
		return nil
	}
	if next, err := readKey(o.KeyFile + nextSuffix); err == nil && o.Key == "" {
		if ring := unwrap(wrapped, next); ring != nil { // A rotation was cut short.
			v.ring.Store(ring)
			return os.Rename(o.KeyFile+nextSuffix, o.KeyFile)
		}
	}
	if o.OldKey != "" {
		old, err := parseKey(o.OldKey, OldKeyVariable)
		if err != nil {
			return err
		}
		if ring := unwrap(wrapped, old); ring != nil {
			v.ring.Store(ring)
			return v.rotateAtStart(ctx, master)
		}
	}
	return fmt.Errorf("the master key in %s is not the one that encrypts the database's secrets; "+
		"put the right one there, or in %s to rotate to this one. Nothing was changed", source, OldKeyVariable)
}

// rotateAtStart moves a ring that the old key opened to the new master key.
func (v *Vault) rotateAtStart(ctx context.Context, master secretKey) error {
	err := v.rekey(ctx, master)
	if errors.Is(err, store.ErrNotFound) {
		return v.unlock(ctx) // Another replica was first.
	}
	if err != nil {
		return err
	}
	return v.reseal(ctx)
}

// createKeyring stores the first keyring, and returns whichever one was first.
func (o *Options) createKeyring(ctx context.Context) ([]byte, error) {
	master, _, err := o.masterKey()
	if errors.Is(err, fs.ErrNotExist) {
		master = newKey()
		err = writeKey(o.KeyFile, master)
	}
	if err != nil {
		return nil, err
	}
	if err := o.DB.CreateKeyring(ctx, new(keyring).withNewKey(master).wrapped); err != nil && !errors.Is(err, store.ErrExists) {
		return nil, err
	}
	return o.DB.Keyring(ctx)
}

// Rotate replaces the master key in its file, and encrypts every record again
// under a new data key. A crash at any point loses nothing.
func (v *Vault) Rotate(ctx context.Context) error {
	o := &v.options
	if o.Key != "" {
		return fault.Conflict.Errorf("the master key comes from %s; restart with the new key there and the present one in %s", KeyVariable, OldKeyVariable)
	}
	if o.DB.Shared() {
		return fault.Conflict.Errorf("replicas share the master key; restart them with the new key in %s and the present one in %s",
			KeyVariable, OldKeyVariable)
	}
	v.writing.Lock()
	defer v.writing.Unlock()
	ctx = context.WithoutCancel(ctx)
	next := newKey()
	if err := writeKey(o.KeyFile+nextSuffix, next); err != nil {
		return err
	}
	if err := v.rekey(ctx, next); err != nil {
		return err
	}
	if err := os.Rename(o.KeyFile+nextSuffix, o.KeyFile); err != nil {
		return err
	}
	return v.reseal(ctx)
}

// rekey adds a data key, and wraps the ring under another master key.
func (v *Vault) rekey(ctx context.Context, master secretKey) error {
	old := v.ring.Load()
	next := old.withNewKey(master)
	if err := v.options.DB.ReplaceKeyring(ctx, old.wrapped, next.wrapped); err != nil {
		return err
	}
	v.ring.Store(next)
	return v.options.DB.Checkpoint(ctx)
}

// reseal moves every readable record to the newest data key.
func (v *Vault) reseal(ctx context.Context) error {
	keys, err := v.Keys(ctx, "")
	if err != nil {
		return err
	}
	for _, k := range keys {
		sealed, err := v.options.Backend.Secret(ctx, k)
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return err
		}
		if plain, err := v.Unseal(sealed, label(k)); err == nil {
			if err := v.options.Backend.PutSecret(ctx, k, v.Seal(plain, label(k))); err != nil {
				return err
			}
		}
	}
	return nil
}
