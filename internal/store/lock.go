package store

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patchbay/patchbay/internal/base/wake"
)

const lockRetry = 50 * time.Millisecond

// locks are the names that this daemon holds. In PostgreSQL they are advisory
// locks of one connection, so they end with the daemon.
type locks struct {
	mu   sync.Mutex
	held map[string]bool
	conn *pgx.Conn
}

// WithLock runs f once nobody else, on any replica, runs under the same name. The
// guarantee lapses if the connection to the database is lost meanwhile.
func (db *DB) WithLock(ctx context.Context, name string, f func() error) error {
	for {
		if locked, err := db.tryLock(name); err != nil {
			return markOutage(err)
		} else if locked {
			defer db.unlock(name)
			return f()
		}
		if !wake.Sleep(ctx, lockRetry) {
			return ctx.Err()
		}
	}
}

func (db *DB) tryLock(name string) (locked bool, err error) {
	l := &db.locks
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[name] {
		return false, nil
	}
	if db.Shared() {
		const try = `SELECT pg_try_advisory_lock(hashtextextended($1, 0))`
		if locked, err = db.askLocks(try, name); err != nil { // The connection may have broken while idle.
			locked, err = db.askLocks(try, name)
		}
		if !locked {
			return false, err
		}
	}
	if l.held == nil {
		l.held = map[string]bool{}
	}
	l.held[name] = true
	return true, nil
}

func (db *DB) unlock(name string) {
	db.locks.mu.Lock()
	defer db.locks.mu.Unlock()
	delete(db.locks.held, name)
	if db.locks.conn != nil {
		_, _ = db.askLocks(`SELECT pg_advisory_unlock(hashtextextended($1, 0))`, name) // A failure releases it too.
	}
}

// askLocks takes no caller's context, since to cancel one statement would close
// the connection that holds every lock.
func (db *DB) askLocks(query, name string) (yes bool, err error) {
	l := &db.locks
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	if l.conn == nil {
		if l.conn, err = pgx.ConnectConfig(ctx, db.shared.config); err != nil {
			return false, err
		}
	}
	if err = l.conn.QueryRow(ctx, query, name).Scan(&yes); err != nil {
		l.disconnect()
	}
	return yes, err
}

func (l *locks) disconnect() {
	if l.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_ = l.conn.Close(ctx) // The socket is closed whatever it says.
		l.conn = nil
	}
}
