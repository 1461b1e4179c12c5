package store

import (
	"context"
	"database/sql"
)

// SetServerQuarantined quarantines or releases a server.
func (db *DB) SetServerQuarantined(ctx context.Context, id string, quarantined bool) error {
	return db.execAndNotify(ctx, TopicServers, `UPDATE servers SET quarantined = $2 WHERE id = $1`, id, quarantined)
}

// ApprovedLaunches returns the hashes of what may run from a configuration file.
func (db *DB) ApprovedLaunches(ctx context.Context, file string) (hashes []string, err error) {
	return queryTexts(ctx, db.read, `SELECT hash FROM launches WHERE file = $1`, file)
}

// ApproveLaunches adds to what may run from a configuration file.
func (db *DB) ApproveLaunches(ctx context.Context, file string, hashes ...string) error {
	return db.inTransaction(ctx, TopicServers, func(tx *sql.Tx) error {
		for _, hash := range hashes {
			if _, err := tx.ExecContext(ctx, `INSERT INTO launches (file, hash) VALUES ($1, $2) ON CONFLICT DO NOTHING`, file, hash); err != nil {
				return err
			}
		}
		return nil
	})
}

// ReplaceLaunch stores prefix+rest among a file's approvals, in place of any other that starts with prefix.
func (db *DB) ReplaceLaunch(ctx context.Context, file, prefix, rest string) error {
	return db.inTransaction(ctx, TopicServers, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM launches WHERE file = $1 AND substr(hash, 1, $2) = $3`, file, len(prefix), prefix); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO launches (file, hash) VALUES ($1, $2) ON CONFLICT DO NOTHING`, file, prefix+rest)
		return err
	})
}

// ForgetLaunches withdraws every approval for a file.
func (db *DB) ForgetLaunches(ctx context.Context, file string) error {
	_, err := db.write.ExecContext(ctx, `DELETE FROM launches WHERE file = $1`, file)
	return err
}
