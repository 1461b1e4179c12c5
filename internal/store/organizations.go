package store

import (
	"context"
	"database/sql"
)

// A Membership puts a user in an organization. Both are given by name.
type Membership struct{ Organization, User string }

func (m *Membership) fields() []any { return []any{&m.Organization, &m.User} }

// Organization finds an organization by id or name.
func (db *DB) Organization(ctx context.Context, idOrName string) (Organization, error) {
	return queryOne[Organization](ctx, db.read, `SELECT id, name, created_at FROM organizations WHERE id = $1 OR name = $1`, idOrName)
}

// Organizations lists every organization by name.
func (db *DB) Organizations(ctx context.Context) ([]Organization, error) {
	return queryAll[Organization](ctx, db.read, `SELECT id, name, created_at FROM organizations ORDER BY name`)
}

// CreateOrganization adds an organization without members.
func (db *DB) CreateOrganization(ctx context.Context, name string) (Organization, error) {
	o := Organization{ID: NewID("org"), Name: name, CreatedAt: now()}
	return o, db.execAndNotify(ctx, TopicAccess, `INSERT INTO organizations (id, name, created_at) VALUES ($1, $2, $3)`, o.ID, o.Name,
		micros(o.CreatedAt))
}

// DeleteOrganization deletes an organization with its budgets. It returns
// ErrNotFound if the organization is gone, or has members or templates.
func (db *DB) DeleteOrganization(ctx context.Context, o Organization) error {
	defer db.Notify(TopicBudgets)
	return db.inTransaction(ctx, TopicAccess, func(tx *sql.Tx) error {
		if err := requireRow(tx.ExecContext(ctx, `DELETE FROM organizations
			WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM memberships WHERE organization_id = $1)
			AND NOT EXISTS (SELECT 1 FROM templates WHERE organization_id = $1)`, o.ID)); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM budgets WHERE subject = 'organization' AND name = $1`, o.Name)
		return err
	})
}

// Memberships lists who is in which organization, in the order of joining.
func (db *DB) Memberships(ctx context.Context) ([]Membership, error) {
	return queryAll[Membership](ctx, db.read, `SELECT o.name, u.name FROM memberships m
		JOIN organizations o ON o.id = m.organization_id JOIN users u ON u.id = m.user_id ORDER BY m.created_at, o.name, u.name`)
}

// AddMember puts a user in an organization, or returns ErrExists.
func (db *DB) AddMember(ctx context.Context, organizationID, userID string) error {
	return db.execAndNotify(ctx, TopicAccess, `INSERT INTO memberships (organization_id, user_id, created_at) VALUES ($1, $2, $3)`,
		organizationID, userID, micros(now()))
}

// RemoveMember takes a user out of an organization, or returns ErrNotFound.
func (db *DB) RemoveMember(ctx context.Context, organizationID, userID string) error {
	return db.execAndNotify(ctx, TopicAccess, `DELETE FROM memberships WHERE organization_id = $1 AND user_id = $2`, organizationID, userID)
}
