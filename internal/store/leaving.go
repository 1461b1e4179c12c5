package store

import (
	"context"
	"database/sql"
	"errors"
)

// SetDisabled disables or enables a user. A change either way deletes their
// tokens, so that not even one which was being made at the time comes back to life.
func (db *DB) SetDisabled(ctx context.Context, id string, disabled bool) error {
	return db.inTransaction(ctx, TopicAccess, func(tx *sql.Tx) error {
		err := requireRow(tx.ExecContext(ctx, `UPDATE users SET disabled = $2 WHERE id = $1 AND disabled <> $2`, id, disabled))
		if errors.Is(err, ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `DELETE FROM tokens WHERE user_id = $1`, id)
		return err
	})
}

// BusyChatsOf returns the ids of a user's chats in which a turn is under way.
func (db *DB) BusyChatsOf(ctx context.Context, ownerID string) ([]string, error) {
	return queryTexts(ctx, db.read, `SELECT id FROM chats WHERE owner_id = $1 AND `+busyChats, ownerID)
}

// TransferWorkspace stores a workspace's new owner, name and plan. It returns
// ErrExists if that owner has another of the name.
func (db *DB) TransferWorkspace(ctx context.Context, w Workspace) error {
	return db.execAndNotify(ctx, TopicWorkspaces, `UPDATE workspaces SET owner_id = $2, name = $3, plan = $4, updated_at = $5 WHERE id = $1`,
		w.ID, w.OwnerID, w.Name, asJSON{v: w.Plan}, micros(now()))
}
