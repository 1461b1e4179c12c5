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

// WithLock waits until nobody on any replica holds the named lock, and runs f
// while holding it. The lock is lost if the connection to the database breaks.
func (db *DB) WithLock(ctx context.Context, name string, f func() error) error {
	for {
		locked, err := db.tryLock(name)
		if err != nil {
			return markOutage(err)
		}
		if locked {
			defer db.unlock(name)
			defer db.keepLocks()()
			return f()
		}
		if !wake.Sleep(ctx, lockRetry) {
			return ctx.Err()
		}
	}
}

// keepLocks shows the database that this replica is alive, until stop is called.
// The locks of one that is frozen are released.
func (db *DB) keepLocks() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	if db.Shared() {
		wg.Go(func() {
			for wake.Sleep(ctx, lockPingEvery) {
				db.pingLocks()
			}
		})
	}
	return func() { cancel(); wg.Wait() }
}

func (db *DB) pingLocks() {
	l := &db.locks
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil && ping(context.Background(), l.conn) != nil {
		l.disconnect()
	}
}

// tryLock takes the named lock if it is free, both in this daemon and among the
// replicas.
func (db *DB) tryLock(name string) (locked bool, err error) {
	l := &db.locks
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[name] {
		return false, nil
	}
	if db.Shared() {
		const try = `SELECT pg_try_advisory_lock(hashtextextended($1, 0))`
		locked, err = db.queryLock(try, name)
		if err != nil { // The connection may have broken while idle.
			locked, err = db.queryLock(try, name)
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
		_, _ = db.queryLock(`SELECT pg_advisory_unlock(hashtextextended($1, 0))`, name) // A failure releases it too.
	}
}

// queryLock runs an advisory lock's statement on the connection that holds the
// locks. It takes no caller's context, because cancelling one statement would
// close that connection and release every lock. The caller holds db.locks.mu.
func (db *DB) queryLock(query, name string) (yes bool, err error) {
	l := &db.locks
	ctx, cancel := context.WithTimeout(context.Background(), 2*statementTimeout)
	defer cancel()
	if l.conn == nil {
		if err := db.shared.checkUp(); err != nil {
			return false, err
		}
		l.conn, err = db.shared.connect(ctx, lockTimeout)
		if err != nil {
			return false, err
		}
	}
	err = l.conn.QueryRow(ctx, query, name).Scan(&yes)
	if err != nil {
		l.disconnect()
	}
	return yes, err
}

func (l *locks) disconnect() {
	if l.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
		defer cancel()
		_ = l.conn.Close(ctx) // The socket is closed whatever it says.
		l.conn = nil
	}
}
