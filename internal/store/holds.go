package store

import (
	"context"
	"database/sql"
)

// A Hold records that one version of a tool, a prompt or instructions was kept from some user, and why.
type Hold struct{ Kind, Name, Hash, Reason string }

func (h *Hold) fields() []any { return []any{&h.Kind, &h.Name, &h.Hash, &h.Reason} }

// Holds returns what has been held of a server, and has not been approved since.
func (db *DB) Holds(ctx context.Context, serverID string) ([]Hold, error) {
	return queryAll[Hold](ctx, db.read, `SELECT kind, name, hash, reason FROM holds WHERE server_id = $1
		AND hash NOT IN (SELECT hash FROM pins WHERE server_id = $1 AND viewer = '')`, serverID)
}

// AddHolds stores all of the holds or none.
func (db *DB) AddHolds(ctx context.Context, serverID string, holds []Hold) error {
	if len(holds) == 0 {
		return nil
	}
	return db.inTransaction(ctx, TopicPins, func(tx *sql.Tx) error {
		for _, h := range holds {
			if _, err := tx.ExecContext(ctx, `INSERT INTO holds (server_id, kind, name, hash, reason) VALUES ($1, $2, $3, $4, $5)
				ON CONFLICT DO NOTHING`, serverID, h.Kind, h.Name, h.Hash, h.Reason); err != nil {
				return err
			}
		}
		return nil
	})
}
