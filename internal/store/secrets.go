package store

import "context"

// TopicSecrets changes with the vault's records.
const TopicSecrets Topic = "secrets"

// A SecretKey names one record of the vault.
type SecretKey struct {
	// Subject is the stored id of what the secret is for, such as a server's.
	Subject string
	// UserID is whose it is, or empty for everyone's.
	UserID string
	// Kind tells apart the records of one subject and user. It is usually empty.
	Kind string
}

func (k *SecretKey) fields() []any { return []any{&k.Subject, &k.UserID, &k.Kind} }

type blobRow []byte

func (b *blobRow) fields() []any { return []any{(*[]byte)(b)} }

// Secret returns a sealed record.
func (db *DB) Secret(ctx context.Context, k SecretKey) ([]byte, error) {
	return queryOne[blobRow](ctx, db.read, `SELECT sealed FROM secrets WHERE subject = $1 AND user_id = $2 AND kind = $3`,
		k.Subject, k.UserID, k.Kind)
}

// PutSecret stores a sealed record in place of the one before.
func (db *DB) PutSecret(ctx context.Context, k SecretKey, sealed []byte) error {
	_, err := db.write.ExecContext(ctx, `INSERT INTO secrets (subject, user_id, kind, sealed) VALUES ($1, $2, $3, $4)
		ON CONFLICT (subject, user_id, kind) DO UPDATE SET sealed = excluded.sealed`, k.Subject, k.UserID, k.Kind, sealed)
	return translateError(err)
}

// DeleteSecret deletes a record, if there is one.
func (db *DB) DeleteSecret(ctx context.Context, k SecretKey) error {
	_, err := db.write.ExecContext(ctx, `DELETE FROM secrets WHERE subject = $1 AND user_id = $2 AND kind = $3`,
		k.Subject, k.UserID, k.Kind)
	return translateError(err)
}

// SecretKeys lists the records whose subject or user is id, or all of them if
// id is empty.
func (db *DB) SecretKeys(ctx context.Context, id string) ([]SecretKey, error) {
	return queryAll[SecretKey](ctx, db.read, `SELECT subject, user_id, kind FROM secrets
		WHERE $1 = '' OR subject = $1 OR user_id = $1 ORDER BY subject, user_id, kind`, id)
}

// Keyring returns the vault's wrapped data keys.
func (db *DB) Keyring(ctx context.Context) ([]byte, error) {
	return queryOne[blobRow](ctx, db.read, `SELECT wrapped FROM keyring`)
}

// CreateKeyring stores the first keyring, or returns ErrExists.
func (db *DB) CreateKeyring(ctx context.Context, wrapped []byte) error {
	return db.execAndNotify(ctx, TopicSecrets, `INSERT INTO keyring (id, wrapped) VALUES (1, $1)`, wrapped)
}

// ReplaceKeyring replaces the keyring, or returns ErrNotFound if it is no
// longer the old one.
func (db *DB) ReplaceKeyring(ctx context.Context, old, wrapped []byte) error {
	return db.execAndNotify(ctx, TopicSecrets, `UPDATE keyring SET wrapped = $2 WHERE wrapped = $1`, old, wrapped)
}

// Checkpoint makes what is committed survive a loss of power too.
func (db *DB) Checkpoint(ctx context.Context) error {
	if db.Shared() {
		return nil // PostgreSQL's commits do.
	}
	_, err := db.write.ExecContext(ctx, `PRAGMA wal_checkpoint(FULL)`)
	return err
}
