package store

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patchbay/patchbay/internal/base/wake"
)

// A Topic names a part of the database that can change.
type Topic string

// allTopics stands for every topic.
const allTopics Topic = "*"

const (
	// notifyStatement tells the other replicas of a change. It takes the sender's
	// id and a topic.
	notifyStatement = `SELECT pg_notify('patchbay', $1 || ' ' || $2)`
	// pingEvery, pingTimeout and secondOpinion together are how soon a database that went silent is noticed.
	pingEvery      = time.Second
	secondOpinion  = 2 * time.Second
	reconnectEvery = 250 * time.Millisecond
	// staleAfter is how long a replica that is cut off trusts what it has read.
	staleAfter = time.Minute
)

// Signal returns the signal that wakes the readers of a topic.
func (db *DB) Signal(topic Topic) *wake.Signal {
	s, ok := db.signals.Load(topic)
	if !ok {
		s, _ = db.signals.LoadOrStore(topic, new(wake.Signal))
	}
	return s.(*wake.Signal)
}

// Notify wakes the readers of a topic, on every replica. Call it after the
// change is committed.
func (db *DB) Notify(topic Topic) {
	db.wakeReaders(topic)
	if !db.Shared() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), statementTimeout)
	defer cancel()
	if _, err := db.write.ExecContext(ctx, notifyStatement, db.shared.replica, string(topic)); err != nil {
		slog.Warn("the other replicas were not told of a change", "topic", topic, "error", err)
	}
}

// WakeAll has every reader in this daemon read again.
func (db *DB) WakeAll() {
	db.signals.Range(func(_, s any) bool {
		s.(*wake.Signal).Broadcast()
		return true
	})
}

func (db *DB) wakeReaders(topic Topic) {
	if topic == allTopics {
		db.WakeAll()
	} else {
		db.Signal(topic).Broadcast()
	}
}

func (db *DB) subscribe(ctx context.Context) (*pgx.Conn, error) {
	return db.shared.connect(ctx, `LISTEN patchbay`)
}

// listen passes on what other replicas announce, until ctx ends.
func (db *DB) listen(ctx context.Context, conn *pgx.Conn) {
	for conn != nil {
		err := db.receive(ctx, conn)
		_ = conn.Close(ctx) // It is broken, or no longer wanted.
		if ctx.Err() != nil {
			return
		}
		conn = db.reconnect(ctx, err)
	}
}

// receive wakes readers for each notification until the connection fails. It
// pings a connection that is silent.
func (db *DB) receive(ctx context.Context, conn *pgx.Conn) error {
	for {
		waiting, cancel := context.WithTimeout(ctx, pingEvery)
		n, err := conn.WaitForNotification(waiting)
		cancel()
		if err == nil {
			if from, topic, _ := strings.Cut(n.Payload, " "); from != db.shared.replica {
				db.wakeReaders(Topic(topic))
			}
			continue
		}
		if err := ping(ctx, conn); err != nil {
			return err
		}
	}
}

// reconnect tries to listen again until it succeeds, or returns nil if ctx ends
// first. Notifications were lost in both directions meanwhile, so it has every
// replica read everything again.
func (db *DB) reconnect(ctx context.Context, cause error) *pgx.Conn {
	// The trouble may be that one connection's, or this process may have been the one that stalled.
	second, cancel := context.WithTimeout(ctx, secondOpinion)
	defer cancel()
	if conn, err := db.subscribe(second); err == nil {
		db.write.SetMaxIdleConns(0) // Those in the pool may be broken too.
		db.write.SetMaxIdleConns(poolSize)
		db.Notify(allTopics)
		return conn
	}

	slog.Error("the database is not answering; will keep trying", "error", cause)
	db.shared.down.Store(true)
	db.shared.sockets.closeAll()                    // Whoever waits on one would wait for ever.
	db.write.SetMaxIdleConns(0)                     // Those in the pool are closed.
	stale := time.AfterFunc(staleAfter, db.WakeAll) // Readers fail to reread, and stop granting.
	defer stale.Stop()
	for wake.Sleep(ctx, reconnectEvery) {
		if conn, err := db.subscribe(ctx); err == nil {
			db.write.SetMaxIdleConns(poolSize)
			db.shared.down.Store(false)
			db.Notify(allTopics)
			slog.Info("the database is answering again")
			return conn
		}
	}
	return nil
}
