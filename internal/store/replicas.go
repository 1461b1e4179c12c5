package store

import (
	"context"
	"strings"
	"time"
)

// TopicReplicas changes when a replica joins or leaves.
const TopicReplicas Topic = "replicas"

// A Replica is a daemon that uses a shared database.
type Replica struct {
	ID string
	// URL is where the other replicas reach it.
	URL        string
	AliveUntil time.Time
}

func (r *Replica) fields() []any { return []any{&r.ID, &r.URL, (*micros)(&r.AliveUntil)} }

// ReplicaID is this daemon's id until it exits, or empty if the database is not shared.
func (db *DB) ReplicaID() string {
	if !db.Shared() {
		return ""
	}
	return db.shared.replica
}

// ReplicaHandle adds this replica's id to a handle for something in its memory,
// such as a session. Another replica can then tell where to forward a request
// that has the handle.
func (db *DB) ReplicaHandle(handle string) string {
	if !db.Shared() {
		return handle
	}
	return handle + "." + db.shared.replica
}

// ReplicaOfHandle returns the id of the replica that marked a handle with ReplicaHandle, if any did.
func ReplicaOfHandle(handle string) string {
	if i := strings.LastIndex(handle, ".rep_"); i >= 0 {
		return handle[i+1:]
	}
	return ""
}

// PutReplica adds or renews a replica, and forgets those that are long dead.
func (db *DB) PutReplica(ctx context.Context, r Replica) error {
	_, err := db.write.ExecContext(ctx, `INSERT INTO replicas (id, url, alive_until) VALUES ($1, $2, $3)
		ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until`, r.ID, r.URL, micros(r.AliveUntil))
	if err == nil {
		_, err = db.write.ExecContext(ctx, `DELETE FROM replicas WHERE alive_until < $1`, micros(now().Add(-time.Hour)))
	}
	return translateError(err)
}

// DeleteReplica removes a replica that is shutting down.
func (db *DB) DeleteReplica(ctx context.Context, id string) error {
	return db.execAndNotify(ctx, TopicReplicas, `DELETE FROM replicas WHERE id = $1`, id)
}

// Replicas lists the replicas that are alive.
func (db *DB) Replicas(ctx context.Context) ([]Replica, error) {
	return queryAll[Replica](ctx, db.read, `SELECT id, url, alive_until FROM replicas WHERE alive_until > $1`, micros(now()))
}

// Claim records that this replica holds the state of a name until some time.
func (db *DB) Claim(ctx context.Context, name string, until time.Time) error {
	_, err := db.write.ExecContext(ctx, `DELETE FROM claims WHERE expires_at < $1`, micros(now()))
	if err == nil {
		_, err = db.write.ExecContext(ctx, `INSERT INTO claims (name, replica_id, expires_at) VALUES ($1, $2, $3)
			ON CONFLICT (name) DO UPDATE SET replica_id = $2, expires_at = $3`, name, db.ReplicaID(), micros(until))
	}
	return translateError(err)
}

// ReplicaOfClaim returns the id of the replica that last claimed a name.
func (db *DB) ReplicaOfClaim(ctx context.Context, name string) (string, error) {
	id, err := queryOne[textRow](ctx, db.read, `SELECT replica_id FROM claims WHERE name = $1`, name)
	return string(id), err
}
