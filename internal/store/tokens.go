package store

import (
	"context"
	"time"
)

// TopicIssued is apart from TopicAccess because a new token changes nobody's
// rights, and so need not have every token in use checked again.
const TopicIssued Topic = "issued"

// A Scope narrows what a token, or work delegated under it, may do.
type Scope struct {
	// Agent marks a holder that acts for its user but is never an admin.
	Agent bool `json:"agent,omitempty"`
	// Profiles must each permit a tool.
	Profiles []string `json:"profiles,omitempty"`
	// Tools are lists of name patterns. Each list must match a tool.
	Tools [][]string `json:"tools,omitempty"`
	// Workspace is the id of the only workspace that the holder may use.
	Workspace string `json:"workspace,omitempty"`
	// Chat is the id of the chat on whose behalf the holder acts.
	Chat string `json:"chat,omitempty"`
}

// A TokenKind says how a token is presented. It works in no other way.
type TokenKind string

// The kinds: in a header, in a cookie, once in a link that sets a cookie, and as
// the access tokens of an MCP client that has signed in.
const (
	BearerToken  TokenKind = ""
	SessionToken TokenKind = "session"
	LinkToken    TokenKind = "link"
	ClientToken  TokenKind = "client"
)

// A Token is the record of a bearer token. The token itself is never stored.
type Token struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	UserID    string    `json:"user_id"`
	UserName  string    `json:"user"`
	Role      Role      `json:"-"`
	Scope     Scope     `json:"scope"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`

	// ClientID is set for a ClientToken, whose Name is its client's. Its latest access token ends at HashExpiresAt.
	ClientID      string    `json:"client_id,omitempty" doc:"The MCP client that signed in for it. The name is then that client's."`
	HashExpiresAt time.Time `json:"-"`

	// Memberships are those of the token's user.
	Memberships OrganizationSet `json:"-"`

	Kind TokenKind `json:"-"`
	// ParentID is the bearer token with which a browser signed in, if any.
	ParentID        string    `json:"-"`
	ParentExpiresAt time.Time `json:"-"`
}

const selectTokens = `SELECT t.id, t.name, u.id, u.name, u.role, t.scope, t.created_at, t.expires_at,
	t.kind, COALESCE(p.id, ''), COALESCE(p.expires_at, 0), t.client_id, t.hash_expires_at, ` + organizationsOfUser + `
	FROM tokens t JOIN users u ON u.id = t.user_id AND NOT u.disabled LEFT JOIN tokens p ON p.id = t.parent_id `

func (t *Token) fields() []any {
	return []any{&t.ID, &t.Name, &t.UserID, &t.UserName, &t.Role, asJSON{v: &t.Scope},
		(*micros)(&t.CreatedAt), (*micros)(&t.ExpiresAt), &t.Kind, &t.ParentID, (*micros)(&t.ParentExpiresAt),
		&t.ClientID, (*micros)(&t.HashExpiresAt), &t.Memberships}
}

// CreateToken stores the token that has this hash, and returns its record.
func (db *DB) CreateToken(ctx context.Context, t Token, hash string) (Token, error) {
	if err := db.execAndNotify(ctx, TopicIssued, `INSERT INTO tokens (id, hash, user_id, name, scope, created_at, expires_at, kind, parent_id)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, NULLIF($9, ''))`,
		NewID("tok"), hash, t.UserID, t.Name, asJSON{v: t.Scope}, micros(now()), micros(t.ExpiresAt), string(t.Kind), t.ParentID); err != nil {
		return Token{}, err
	}
	return db.TokenByHash(ctx, hash)
}

// TokenByHash finds the token that has this hash.
func (db *DB) TokenByHash(ctx context.Context, hash string) (Token, error) {
	return queryOne[Token](ctx, db.read, selectTokens+`WHERE t.hash = $1`, hash)
}

// Tokens lists one user's bearer tokens and clients' sign-ins, or everyone's if userID is empty.
func (db *DB) Tokens(ctx context.Context, userID string) ([]Token, error) {
	return queryAll[Token](ctx, db.read, selectTokens+`WHERE (t.kind = '' OR t.hash_expires_at > 0 AND t.expires_at > $2)
		AND $1 IN ('', u.id) ORDER BY t.created_at, t.id`, userID, micros(now()))
}

// AllTokens lists the tokens of every kind that have not expired.
func (db *DB) AllTokens(ctx context.Context) ([]Token, error) {
	return queryAll[Token](ctx, db.read, selectTokens+`WHERE t.expires_at = 0 OR t.expires_at > $1`, micros(now()))
}

// PruneSessions deletes the sessions, links and clients' sign-ins that have expired.
func (db *DB) PruneSessions(ctx context.Context) error {
	_, err := db.write.ExecContext(ctx, `DELETE FROM tokens WHERE kind <> '' AND expires_at < $1`, micros(now()))
	return err
}

// DeleteToken deletes a token of one user, or of anyone if userID is empty.
func (db *DB) DeleteToken(ctx context.Context, id, userID string) error {
	return db.execAndNotify(ctx, TopicAccess, `DELETE FROM tokens WHERE id = $1 AND $2 IN ('', user_id)`, id, userID)
}
