// Package vault keeps secrets at rest. Each record is encrypted and
// authenticated together with the names of its subject and its user, so a
// record that is copied to another's place cannot be read there.
package vault

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
)

// A Key names one record.
type Key = store.SecretKey

// Everyone is the user of a record that all users share.
const Everyone = ""

// A Record is a set of secret values.
type Record struct {
	Fields map[string]string `json:"fields"`
	// Details go with the values, and are not themselves secret.
	Details json.RawMessage `json:"details,omitempty"`
	// Audience is the program or origin to which the owner agreed to give them.
	Audience  string    `json:"audience,omitempty"`
	UpdatedAt time.Time `json:"updated_at"`
	// Owner is the user under whom the record was found.
	Owner string `json:"-"`
}

// Exists tells a stored record from the zero one that stands for none.
func (r Record) Exists() bool { return !r.UpdatedAt.IsZero() }

// A Backend holds sealed records, and never sees their contents.
type Backend interface {
	// Secret returns store.ErrNotFound if there is no such record.
	Secret(ctx context.Context, k Key) ([]byte, error)
	PutSecret(ctx context.Context, k Key, sealed []byte) error
	// DeleteSecret succeeds if there is no such record.
	DeleteSecret(ctx context.Context, k Key) error
	// SecretKeys lists the records whose subject or user is id, or all for "".
	SecretKeys(ctx context.Context, id string) ([]Key, error)
}

// Options say where a vault keeps its records and finds its master key.
type Options struct {
	// DB holds the keyring, and the records unless Backend is set.
	DB      *store.DB
	Backend Backend
	// KeyFile holds the master key. It is created with the vault.
	KeyFile string
	// Key, in base64, is the master key in place of the file's.
	Key string
	// OldKey, in base64, is a master key to rotate away from.
	OldKey string
	// Secrets learns each value that is stored or read. It defaults to a new set.
	Secrets *redact.Set
}

// A Vault seals and opens secrets.
type Vault struct {
	options Options
	ring    atomic.Pointer[keyring]
	// writing is locked for reading by Put and Delete, and for writing by a
	// rotation, a restore or a renewal, which must not overlap with them.
	writing sync.RWMutex
}

// Open unlocks the vault, or creates it. With a wrong or missing master key it
// fails and changes nothing.
func Open(ctx context.Context, o Options) (*Vault, error) {
	if o.Backend == nil {
		o.Backend = o.DB
	}
	if o.Secrets == nil {
		o.Secrets = new(redact.Set)
	}
	v := &Vault{options: o}
	if err := v.unlock(ctx); err != nil {
		return nil, err
	}
	return v, v.moveRecordsToBackend(ctx)
}

// WithLock runs f while it holds a record's lock, which excludes every other
// caller on any replica.
func (v *Vault) WithLock(ctx context.Context, k Key, f func() error) error {
	return v.options.DB.WithLock(ctx, label(k), f)
}

// Changed wakes readers whenever a record changes.
func (v *Vault) Changed() *wake.Signal { return v.options.DB.Signal(store.TopicSecrets) }

// Secrets returns the values that have passed through the vault.
func (v *Vault) Secrets() *redact.Set { return v.options.Secrets }

func (v *Vault) registerSecrets(k Key, r Record) {
	v.options.Secrets.Register(label(k), slices.Collect(maps.Values(r.Fields))...)
}

// label names a record. It is authenticated with the record's content, so it
// must never change.
func label(k Key) string { return fmt.Sprintf("record %q %q %q", k.Subject, k.UserID, k.Kind) }

// Get returns a record, or the zero Record if there is none.
func (v *Vault) Get(ctx context.Context, k Key) (r Record, err error) {
	sealed, err := v.options.Backend.Secret(ctx, k)
	if errors.Is(err, store.ErrNotFound) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	plain, err := v.Unseal(sealed, label(k))
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(plain, &r)
	r.Owner = k.UserID
	v.registerSecrets(k, r)
	return r, err
}

// Resolve returns the record of k's user, or else the one for everyone.
func (v *Vault) Resolve(ctx context.Context, k Key) (Record, error) {
	r, err := v.Get(ctx, k)
	if err != nil || r.Exists() || k.UserID == Everyone {
		return r, err
	}
	k.UserID = Everyone
	return v.Get(ctx, k)
}

// Put stores a record in place of the one before, and dates it.
func (v *Vault) Put(ctx context.Context, k Key, r Record) error {
	r.UpdatedAt = time.Now().UTC()
	v.writing.RLock()
	defer v.writing.RUnlock()
	defer v.options.DB.Notify(store.TopicSecrets)
	return v.write(ctx, k, r)
}

// Renew stores new values in a record that Get returned, as when a token is
// refreshed. The record keeps its date, and nobody is woken. Renew does nothing
// if the record has been replaced or deleted since.
func (v *Vault) Renew(ctx context.Context, k Key, r Record) error {
	v.writing.Lock()
	defer v.writing.Unlock()
	if stored, err := v.Get(ctx, k); err != nil || !stored.UpdatedAt.Equal(r.UpdatedAt) {
		return err
	}
	return v.write(ctx, k, r)
}

func (v *Vault) write(ctx context.Context, k Key, r Record) error {
	v.registerSecrets(k, r)
	plain, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return v.options.Backend.PutSecret(ctx, k, v.Seal(plain, label(k)))
}

// Delete deletes a record, if there is one.
func (v *Vault) Delete(ctx context.Context, k Key) error {
	v.writing.RLock()
	defer v.writing.RUnlock()
	defer v.options.DB.Notify(store.TopicSecrets)
	return v.options.Backend.DeleteSecret(ctx, k)
}

// Keys lists the records whose subject or user is id, or all of them for "".
func (v *Vault) Keys(ctx context.Context, id string) ([]Key, error) {
	return v.options.Backend.SecretKeys(ctx, id)
}

// DeleteAllOf deletes every record whose subject or user is id.
func (v *Vault) DeleteAllOf(ctx context.Context, id string) error {
	if id == "" {
		return nil
	}
	keys, err := v.Keys(ctx, id)
	for _, k := range keys {
		err = errors.Join(err, v.Delete(ctx, k))
	}
	return err
}
