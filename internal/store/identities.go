package store

import "context"

// UserByIdentity finds the user whom a provider knows by this subject.
func (db *DB) UserByIdentity(ctx context.Context, issuer, subject string) (User, error) {
	return queryOne[User](ctx, db.read, selectUsers+`WHERE id = (SELECT user_id FROM identities WHERE issuer = $1 AND subject = $2)`, issuer, subject)
}

// LinkIdentity says who a provider's subject is. It returns ErrExists if either
// the subject or the user is already linked at that provider.
func (db *DB) LinkIdentity(ctx context.Context, issuer, subject, userID string) error {
	_, err := db.write.ExecContext(ctx, `INSERT INTO identities (issuer, subject, user_id) VALUES ($1, $2, $3)`, issuer, subject, userID)
	return translateError(err)
}
