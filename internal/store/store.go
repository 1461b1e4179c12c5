// Package store owns the database: its schema, its queries, and word of what
// changed in it. All SQL is written so that SQLite and PostgreSQL accept it.
package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/share"
)

// The errors that callers tell apart.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	ErrInUse    = errors.New("still referred to")
)

// A DB is an open, migrated database.
type DB struct {
	write   *sql.DB
	read    readPool
	signals sync.Map // Topic to *wake.Signal
	locks   locks
	file    sqliteFile // zero for PostgreSQL
	shared  *postgres  // nil for SQLite
}

// Open opens the SQLite database at path, creating and migrating it as needed.
func Open(ctx context.Context, path string) (*DB, error) {
	// SQLite gives its journal the mode of the database, which must be private.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	f.Close()
	if err != nil {
		return nil, err
	}

	dsn := "file:" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() +
		"?_pragma=busy_timeout(10000)&_pragma=foreign_keys(1)&_pragma=synchronous(normal)" +
		"&_pragma=cache_size(-256)" // KiB for each connection; the system caches the file anyway
	db := &DB{read: readPool{turns: new(share.Queue)}, file: sqliteFile{path: path, dsn: dsn, info: info}}
	db.write, err = sql.Open("sqlite", dsn+"&_pragma=journal_mode(wal)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	db.write.SetMaxOpenConns(1)
	db.read.DB, err = sql.Open("sqlite", dsn+"&_pragma=query_only(1)")
	if err != nil {
		return nil, errors.Join(err, db.write.Close())
	}
	db.read.SetMaxOpenConns(poolSize)
	db.read.SetMaxIdleConns(userReaders)
	db.read.SetConnMaxIdleTime(time.Minute)
	if err := db.migrate(ctx, goose.DialectSQLite3, "INTEGER PRIMARY KEY"); err != nil {
		return nil, errors.Join(fmt.Errorf("database %s: %w", path, err), db.Close())
	}
	// With the schema in the file and not only in its journal, damage to the file shows at once.
	_, _ = db.write.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`) // A full disk must not keep the daemon from starting.
	return db, nil
}

// Close closes the database.
func (db *DB) Close() error {
	if db.Shared() {
		db.shared.stop()
		db.shared.listening.Wait()
		db.locks.mu.Lock()
		defer db.locks.mu.Unlock()
		db.locks.disconnect()
		defer db.shared.sockets.closeAll()
	}
	return errors.Join(db.read.Close(), db.write.Close())
}

// NewID returns a random id such as "usr_k3v9x2m7q4w8z5c6".
func NewID(kind string) string {
	return kind + "_" + strings.ToLower(rand.Text()[:16])
}

// inTransaction runs f in a transaction, and notifies topic once that has committed.
func (db *DB) inTransaction(ctx context.Context, topic Topic, f func(*sql.Tx) error) error {
	tx, err := db.write.BeginTx(ctx, nil)
	if err != nil {
		return translateError(err)
	}
	defer tx.Rollback() //nolint:errcheck // After a commit it fails by design.
	if err := f(tx); err != nil {
		return translateError(err)
	}
	if db.Shared() { // Within the transaction, so that no crash can part the two.
		if _, err := tx.ExecContext(ctx, notifyStatement, db.shared.replica, string(topic)); err != nil {
			return translateError(err)
		}
	}
	if err := tx.Commit(); err != nil {
		return translateError(err)
	}
	db.wakeReaders(topic)
	return nil
}

// execAndNotify runs one statement and notifies topic. It returns ErrNotFound if the
// statement touched no row.
func (db *DB) execAndNotify(ctx context.Context, topic Topic, statement string, args ...any) error {
	if db.Shared() {
		return db.inTransaction(ctx, topic, func(tx *sql.Tx) error { return requireRow(tx.ExecContext(ctx, statement, args...)) })
	}
	if err := requireRow(db.write.ExecContext(ctx, statement, args...)); err != nil {
		return translateError(err)
	}
	db.wakeReaders(topic)
	return nil
}

// requireRow turns the result of a statement that changed no row into
// ErrNotFound.
func requireRow(result sql.Result, err error) error {
	if err != nil {
		return err
	}
	n, err := result.RowsAffected()
	if err == nil && n == 0 {
		return ErrNotFound
	}
	return err
}

// valuesClause returns the placeholders for inserting several rows. SQLite gets ?
// because its driver takes quadratic time to bind $n.
func (db *DB) valuesClause(rows, columns int) string {
	list := make([]string, rows)
	for i := range list {
		if db.Shared() {
			list[i] = placeholders(1+i*columns, columns)
		} else {
			list[i] = strings.Repeat("?,", columns-1) + "?"
		}
	}
	return "(" + strings.Join(list, "),(") + ")"
}

// translateError turns an error of either database into one of those that
// callers tell apart.
func translateError(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		switch e.Code() {
		case sqlite3.SQLITE_CONSTRAINT_UNIQUE, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY:
			return ErrExists
		case sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY:
			return ErrInUse
		case sqlite3.SQLITE_FULL:
			return fault.Unavailable.Errorf("nothing was saved, because the daemon's disk is full")
		}
	}
	switch sqlState(err) {
	case uniqueViolation:
		return ErrExists
	case foreignKeyViolation:
		return ErrInUse
	case invalidText:
		return fault.Invalid.Errorf("text must be UTF-8 without NUL characters")
	}
	return markOutage(err)
}
