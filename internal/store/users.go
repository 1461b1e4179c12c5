package store

import (
	"context"
	"database/sql"
	"time"
)

// TopicAccess changes with users and organizations, and when a token is revoked.
const TopicAccess Topic = "access"

// A Role is what a user may do.
type Role string

// The roles.
const (
	RoleAdmin   Role = "admin"
	RoleMember  Role = "member"
	RoleAuditor Role = "auditor"
)

// A User is a person who signs in.
type User struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Role      Role      `json:"role" enum:"admin,member,auditor"`
	CreatedAt time.Time `json:"created_at"`
	// Disabled says that the user has no tokens, and can get none.
	Disabled    bool            `json:"disabled,omitempty"`
	Memberships OrganizationSet `json:"-"`
}

const selectUsers = `SELECT id, name, role, created_at, disabled, ` + organizationsOfUser + ` FROM users u `

func (u *User) fields() []any {
	return []any{&u.ID, &u.Name, &u.Role, (*micros)(&u.CreatedAt), &u.Disabled, &u.Memberships}
}

// An Organization is a group of users.
type Organization struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"created_at"`
}

func (o *Organization) fields() []any { return []any{&o.ID, &o.Name, (*micros)(&o.CreatedAt)} }

// CreateUser adds a user to the named organization, which is created if it
// does not exist.
func (db *DB) CreateUser(ctx context.Context, name string, role Role, organization string) (User, error) {
	u := User{ID: NewID("usr"), Name: name, Role: role, CreatedAt: now(), Memberships: OrganizationSet(organization)}
	at := micros(u.CreatedAt)
	return u, db.inTransaction(ctx, TopicAccess, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO users (id, name, role, created_at) VALUES ($1, $2, $3, $4)`,
			u.ID, u.Name, u.Role, at); err != nil {
			return err
		}
		return joinOrganization(ctx, tx, u.ID, organization)
	})
}

// User finds a user by id or name.
func (db *DB) User(ctx context.Context, idOrName string) (User, error) {
	return queryOne[User](ctx, db.read, selectUsers+`WHERE id = $1 OR name = $1`, idOrName)
}

// Users lists every user by name.
func (db *DB) Users(ctx context.Context) ([]User, error) {
	return queryAll[User](ctx, db.read, selectUsers+`ORDER BY name`)
}

// UserNames lists every user's name, in no order.
func (db *DB) UserNames(ctx context.Context) ([]string, error) {
	return queryTexts(ctx, db.read, `SELECT name FROM users`)
}

// SetRole changes a user's role.
func (db *DB) SetRole(ctx context.Context, id string, role Role) error {
	return db.execAndNotify(ctx, TopicAccess, `UPDATE users SET role = $2 WHERE id = $1`, id, role)
}

// DeleteUser deletes a user, or returns ErrInUse. Their budgets go too. Their
// activity and usage stay, under a name that a new user cannot take and so inherit them.
func (db *DB) DeleteUser(ctx context.Context, id string) error {
	defer db.Notify(TopicBudgets)
	defer db.Notify(TopicServers)
	return db.inTransaction(ctx, TopicAccess, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `UPDATE activity SET user_name = user_name || ' (deleted)'
			WHERE user_name = (SELECT name FROM users WHERE id = $1)`, id); err != nil {
			return err
		}
		for _, statement := range []string{
			`INSERT INTO former_users (id, name) SELECT id, name FROM users WHERE id = $1 ON CONFLICT DO NOTHING`,
			`DELETE FROM budgets WHERE subject = 'user' AND name = (SELECT name FROM users WHERE id = $1)`,
			`UPDATE servers SET added_by = added_by || ' (deleted)' WHERE added_by = (SELECT name FROM users WHERE id = $1)`,
			`DELETE FROM users WHERE id = $1`,
		} {
			if _, err := tx.ExecContext(ctx, statement, id); err != nil {
				return err
			}
		}
		return nil
	})
}

// OrganizationsOf lists a user's organizations in the order of joining.
func (db *DB) OrganizationsOf(ctx context.Context, userID string) ([]Organization, error) {
	return queryAll[Organization](ctx, db.read, `SELECT o.id, o.name, o.created_at
		FROM organizations o JOIN memberships m ON m.organization_id = o.id
		WHERE m.user_id = $1 ORDER BY m.created_at, o.name`, userID)
}

// now returns the time as the database will give it back.
func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }
