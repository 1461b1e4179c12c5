package store

import (
	"context"
	"database/sql"
	"time"
)

// TopicApprovals changes when a call is parked, answered or withdrawn.
const TopicApprovals Topic = "approvals"

// An Approval is a call that waits for a person, as replicas share it.
type Approval struct {
	ID string
	// Sealed describes the call, whose arguments may be secret.
	Sealed []byte
	// AnsweredBy is empty while it waits.
	AnsweredBy string
	Approved   bool
}

const (
	approvalColumns = `id, sealed, answered_by, approved`
	// stillWaiting is the condition for an approval that can still be answered. It
	// takes the time as $1.
	stillWaiting = `answered_by = '' AND expires_at > $1 AND replica_id IN (SELECT id FROM replicas WHERE alive_until > $1)`
)

func (a *Approval) fields() []any { return []any{&a.ID, &a.Sealed, &a.AnsweredBy, &a.Approved} }

// CreateApproval parks a call of this replica's, and clears away any that dead
// replicas left.
func (db *DB) CreateApproval(ctx context.Context, id string, sealed []byte, expires time.Time) error {
	return db.inTransaction(ctx, TopicApprovals, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM approvals WHERE expires_at < $1`, micros(now().Add(-time.Minute))); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO approvals (id, replica_id, sealed, expires_at, answered_by, approved)
			VALUES ($1, $2, $3, $4, '', FALSE)`, id, db.ReplicaID(), sealed, micros(expires))
		return err
	})
}

// Approvals lists the calls that wait on a living replica, oldest first.
func (db *DB) Approvals(ctx context.Context) ([]Approval, error) {
	return queryAll[Approval](ctx, db.read, `SELECT `+approvalColumns+` FROM approvals WHERE `+stillWaiting+` ORDER BY expires_at`, micros(now()))
}

// AnswerApproval records the first answer to a waiting call, or returns ErrNotFound.
func (db *DB) AnswerApproval(ctx context.Context, id, by string, approved bool) error {
	return db.execAndNotify(ctx, TopicApprovals, `UPDATE approvals SET answered_by = $3, approved = $4 WHERE id = $2 AND `+stillWaiting,
		micros(now()), sanitizeText(id), by, approved)
}

// ApprovalAnswer returns an approval without its call, or ErrNotFound until it is answered.
func (db *DB) ApprovalAnswer(ctx context.Context, id string) (Approval, error) {
	return queryOne[Approval](ctx, db.read, `SELECT id, NULL, answered_by, approved FROM approvals WHERE id = $1 AND answered_by <> ''`, id)
}

// TakeApproval deletes an approval, and returns it as it last stood.
func (db *DB) TakeApproval(ctx context.Context, id string) (a Approval, err error) {
	err = db.inTransaction(ctx, TopicApprovals, func(tx *sql.Tx) error {
		a, err = queryOne[Approval](ctx, tx, `DELETE FROM approvals WHERE id = $1 RETURNING id, NULL, answered_by, approved`, id)
		return err
	})
	return a, err
}
