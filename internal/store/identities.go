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

// An Author is a person as commits name them.
type Author struct {
	Name  string `json:"name,omitempty" maxLength:"254"`
	Email string `json:"email,omitempty" maxLength:"254"`
}

func (a *Author) fields() []any { return []any{&a.Name, &a.Email} }

// SetClaimedAuthor stores the name and address that a provider gives its subject.
// One that is empty leaves the stored one, since not every token has both.
func (db *DB) SetClaimedAuthor(ctx context.Context, issuer, subject string, claimed Author) error {
	_, err := db.write.ExecContext(ctx, `UPDATE identities
		SET full_name = COALESCE(NULLIF($1, ''), full_name), email = COALESCE(NULLIF($2, ''), email)
		WHERE issuer = $3 AND subject = $4 AND ($1 NOT IN ('', full_name) OR $2 NOT IN ('', email))`,
		claimed.Name, claimed.Email, issuer, subject)
	return err
}

// ClaimedAuthor returns what a provider has said of a user, or ErrNotFound if they have no provider.
func (db *DB) ClaimedAuthor(ctx context.Context, userID string) (Author, error) {
	return queryOne[Author](ctx, db.read, `SELECT full_name, email FROM identities WHERE user_id = $1 ORDER BY full_name = '', issuer LIMIT 1`, userID)
}
