package store

import (
	"context"
	"database/sql"
	"time"
)

// An OAuthClient is an MCP client that people can sign in with.
type OAuthClient struct {
	// ID is one that Patchbay gave it, or the address of its metadata document.
	ID, Name     string
	RedirectURIs []string
	// SecretHash is empty for a client that has no secret.
	SecretHash string
}

func (c *OAuthClient) fields() []any {
	return []any{&c.ID, &c.Name, asJSON{v: &c.RedirectURIs}, &c.SecretHash}
}

// OAuthClient finds a client by its id.
func (db *DB) OAuthClient(ctx context.Context, id string) (OAuthClient, error) {
	return queryOne[OAuthClient](ctx, db.read, `SELECT id, name, redirect_uris, secret_hash FROM oauth_clients WHERE id = $1`, id)
}

// RegisterOAuthClient stores a new client. Of those that nobody has authorized, it keeps only the newest.
func (db *DB) RegisterOAuthClient(ctx context.Context, c OAuthClient, keepUnauthorized int) error {
	return db.inTransaction(ctx, TopicIssued, func(tx *sql.Tx) error {
		if err := putOAuthClient(ctx, tx, c, false); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM oauth_clients WHERE NOT authorized AND created_at <=
			(SELECT created_at FROM oauth_clients WHERE NOT authorized ORDER BY created_at DESC LIMIT 1 OFFSET $1)`, keepUnauthorized)
		return err
	})
}

func putOAuthClient(ctx context.Context, tx *sql.Tx, c OAuthClient, authorized bool) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO oauth_clients (id, name, redirect_uris, secret_hash, authorized, created_at)
		VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (id) DO UPDATE SET name = $2, redirect_uris = $3, authorized = $5`,
		c.ID, c.Name, asJSON{v: c.RedirectURIs}, c.SecretHash, authorized, micros(now()))
	return err
}

// A Grant is a person's consent to one client. It goes when its token does.
type Grant struct {
	// FamilyHash is that of the code until that is spent, and then of what every refresh token begins with.
	FamilyHash string
	// SecretHash is that of the code, or of the refresh token, that can be used next.
	SecretHash string
	// RedirectURI and Challenge are what the code is bound to. Challenge is empty once that is spent.
	RedirectURI, Challenge string
	Resource               string
	EndsAt                 time.Time

	// These are the token's. Its expiry is the code's until that is spent, and then EndsAt.
	TokenID, ClientID, UserID, UserName string
	ExpiresAt                           time.Time
}

// AwaitsCode reports whether the grant's code has yet to be traded for tokens.
func (g *Grant) AwaitsCode() bool { return g.Challenge != "" }

func (g *Grant) fields() []any {
	return []any{&g.FamilyHash, &g.SecretHash, &g.RedirectURI, &g.Challenge, &g.Resource, (*micros)(&g.EndsAt),
		&g.TokenID, &g.ClientID, &g.UserID, &g.UserName, (*micros)(&g.ExpiresAt)}
}

// CreateGrant stores a grant with a token that has no access token yet, and
// keeps its client for good. It returns the token's id.
func (db *DB) CreateGrant(ctx context.Context, g Grant, client OAuthClient, scope Scope) (string, error) {
	id := NewID("tok")
	return id, db.inTransaction(ctx, TopicIssued, func(tx *sql.Tx) error {
		if err := putOAuthClient(ctx, tx, client, true); err != nil {
			return err
		}
		// The column needs a unique hash before there is an access token. The id will do, since no token hashes to it.
		if _, err := tx.ExecContext(ctx, `INSERT INTO tokens (id, hash, user_id, name, scope, created_at, expires_at, kind, client_id)
			VALUES ($1, $1, $2, $3, $4, $5, $6, $7, $8)`,
			id, g.UserID, client.Name, asJSON{v: scope}, micros(now()), micros(g.ExpiresAt), string(ClientToken), client.ID); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO oauth_grants (family_hash, token_id, secret_hash, redirect_uri, challenge, resource, ends_at)
			VALUES ($1, $2, $3, $4, $5, $6, $7)`, g.FamilyHash, id, g.SecretHash, g.RedirectURI, g.Challenge, g.Resource, micros(g.EndsAt))
		return err
	})
}

// Grant finds the grant that a code or a refresh token belongs to.
func (db *DB) Grant(ctx context.Context, familyHash string) (Grant, error) {
	return queryOne[Grant](ctx, db.read, `SELECT family_hash, secret_hash, redirect_uri, challenge, resource, ends_at,
		t.id, t.client_id, u.id, u.name, t.expires_at
		FROM oauth_grants JOIN tokens t ON t.id = token_id JOIN users u ON u.id = t.user_id AND NOT u.disabled WHERE family_hash = $1`, familyHash)
}

// A Rotation is what a grant's next tokens are stored as.
type Rotation struct {
	FamilyHash, RefreshHash, AccessHash string
	AccessExpiry                        time.Time
}

// RotateGrant spends a grant's code or refresh token on a new refresh token and a
// new access token. Of several who try with the same one, all but one get ErrNotFound.
// Nobody's rights change, so the tokens in use need not be checked again.
func (db *DB) RotateGrant(ctx context.Context, g Grant, next Rotation) error {
	return db.inTransaction(ctx, TopicIssued, func(tx *sql.Tx) error {
		// The token comes first, as it does when it is deleted, so that the two cannot deadlock.
		if _, err := tx.ExecContext(ctx, `UPDATE tokens SET hash = $2, hash_expires_at = $3, expires_at = $4 WHERE id = $1`,
			g.TokenID, next.AccessHash, micros(next.AccessExpiry), micros(g.EndsAt)); err != nil {
			return err
		}
		return requireRow(tx.ExecContext(ctx, `UPDATE oauth_grants SET family_hash = $3, secret_hash = $4, challenge = ''
			WHERE family_hash = $1 AND secret_hash = $2`, g.FamilyHash, g.SecretHash, next.FamilyHash, next.RefreshHash))
	})
}

// DeleteClientTokens deletes the tokens of the clients that have an id or a name:
// one user's, or everyone's if userID is empty. It returns ErrNotFound if there is none.
func (db *DB) DeleteClientTokens(ctx context.Context, client, userID string) error {
	return db.execAndNotify(ctx, TopicAccess, `DELETE FROM tokens WHERE client_id <> '' AND $1 IN (client_id, name) AND $2 IN ('', user_id)`,
		client, userID)
}
