package store

import (
	"context"
	"database/sql"
	"errors"
)

// TopicPins changes when a pin is added.
const TopicPins Topic = "pins"

// A Pin admits one version of a tool, a prompt or instructions to one user, or
// to everyone if Viewer is empty.
type Pin struct {
	Viewer, Kind, Name, Hash string
	// Definition is what was hashed. Pins leaves it out.
	Definition string
}

func (p *Pin) fields() []any { return []any{&p.Viewer, &p.Kind, &p.Name, &p.Hash, &p.Definition} }

// Pins returns a server's pins.
func (db *DB) Pins(ctx context.Context, serverID string) ([]Pin, error) {
	return queryAll[Pin](ctx, db.read, `SELECT viewer, kind, name, hash, '' FROM pins WHERE server_id = $1`, serverID)
}

// PinnedDefinition returns the latest definition that was admitted to p's
// viewer under p's name, or "" if there is none.
func (db *DB) PinnedDefinition(ctx context.Context, serverID string, p Pin) (string, error) {
	p, err := queryOne[Pin](ctx, db.read, `SELECT viewer, kind, name, hash, definition FROM pins
		WHERE server_id = $1 AND viewer IN ('', $2) AND kind = $3 AND name = $4 ORDER BY id DESC LIMIT 1`,
		serverID, p.Viewer, p.Kind, p.Name)
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return p.Definition, err
}

// AddPins stores all of the pins or none.
func (db *DB) AddPins(ctx context.Context, serverID string, pins []Pin) error {
	if len(pins) == 0 {
		return nil
	}
	return db.inTransaction(ctx, TopicPins, func(tx *sql.Tx) error {
		insert, err := tx.PrepareContext(ctx, `INSERT INTO pins (server_id, viewer, kind, name, hash, definition)
			VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`)
		if err != nil {
			return err
		}
		defer insert.Close()
		for _, p := range pins {
			if _, err := insert.ExecContext(ctx, serverID, p.Viewer, p.Kind, p.Name, p.Hash, p.Definition); err != nil {
				return err
			}
		}
		return nil
	})
}
