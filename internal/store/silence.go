package store

import (
	"context"
	"database/sql/driver"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// Either end of a connection to PostgreSQL can go silent without closing it: a
// replica that is frozen, a database behind a network that drops packets. This
// file keeps the other end from waiting for ever.

const (
	// pingTimeout is how long the database may take to answer a ping.
	pingTimeout = 3 * time.Second
	// lockPingEvery keeps the connection that holds locks well within its idle timeout.
	lockPingEvery = 2 * time.Second
)

// sessionTimeouts have the database end the session of a frozen replica, and so
// release its locks. The second covers one that froze while it was being sent rows.
// They are set by statement because poolers refuse them as start-up parameters.
const sessionTimeouts = `SELECT set_config('idle_in_transaction_session_timeout', '5s', false), set_config('tcp_user_timeout', '10s', false)`

// lockTimeout does the same for locks that outlast a transaction. PostgreSQL has the setting from version 14.
const lockTimeout = `SELECT set_config(name, '10s', false) FROM pg_settings WHERE name = 'idle_session_timeout'`

// connect opens a connection outside the pool, and runs its first statements.
func (p *postgres) connect(ctx context.Context, statements string) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, p.config.ConnectTimeout+statementTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, p.config)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Exec(ctx, sessionTimeouts+"; "+statements); err != nil {
		_ = conn.Close(ctx) // The socket is closed whatever it says.
		return nil, err
	}
	return conn, nil
}

// poolOptions make the pool fail at once while the database is down, and never wait long for a ping.
func (p *postgres) poolOptions() []stdlib.OptionOpenDB {
	return []stdlib.OptionOpenDB{
		stdlib.OptionBeforeConnect(func(context.Context, *pgx.ConnConfig) error { return p.checkUp() }),
		stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, sessionTimeouts)
			return err
		}),
		// The pool's own ping has no deadline. A failure here closes the connection, which the next option finds.
		stdlib.OptionShouldPing(func(ctx context.Context, idle stdlib.ShouldPingParams) bool {
			if idle.IdleDuration > time.Second && ping(ctx, idle.Conn) != nil {
				_ = idle.Conn.Close(ctx)
			}
			return false
		}),
		stdlib.OptionResetSession(func(_ context.Context, conn *pgx.Conn) error {
			if conn.IsClosed() {
				return driver.ErrBadConn
			}
			return nil
		}),
	}
}

func (p *postgres) checkUp() error {
	if p.down.Load() {
		return outage{error: ErrDown}
	}
	return nil
}

func ping(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return conn.Ping(ctx)
}

// sockets are the open connections to the database, so that all who wait on it
// can be failed together once it is known to be silent.
type sockets struct {
	mu   sync.Mutex
	open map[*socket]bool
}

type socket struct {
	net.Conn
	all *sockets
}

// track returns a dial function whose connections are known to s.
func (s *sockets) track(dial pgconn.DialFunc) pgconn.DialFunc {
	s.open = map[*socket]bool{}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		tracked := &socket{Conn: conn, all: s}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.open[tracked] = true
		return tracked, nil
	}
}

func (c *socket) Close() error {
	c.all.mu.Lock()
	delete(c.all.open, c)
	c.all.mu.Unlock()
	return c.Conn.Close()
}

func (s *sockets) closeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.open {
		c.Conn.Close()
	}
	clear(s.open)
}
