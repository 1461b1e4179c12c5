package store

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
)

// An OrganizationSet is the names of someone's organizations, sorted and joined
// by spaces, which no name has. Unlike a slice it can be the key of a cache.
type OrganizationSet string

// organizationsOfUser selects the OrganizationSet of the user whom a query calls u.
const organizationsOfUser = `COALESCE((SELECT string_agg(o.name, ' ' ORDER BY o.name)
	FROM memberships m JOIN organizations o ON o.id = m.organization_id WHERE m.user_id = u.id), '')`

// All yields the names.
func (s OrganizationSet) All() iter.Seq[string] { return strings.FieldsSeq(string(s)) }

// Has reports whether the set has a name.
func (s OrganizationSet) Has(name string) bool {
	for member := range s.All() {
		if member == name {
			return true
		}
	}
	return false
}

// SyncMemberships puts a user into the organizations that wanted maps to true,
// which are created if need be, and takes them out of those that it maps to false.
// It does nothing if a statement newer than asOf has been applied already.
// It returns the part of wanted that made a difference.
func (db *DB) SyncMemberships(ctx context.Context, userID string, wanted map[string]bool, asOf time.Time) (changed map[string]bool, err error) {
	changed = map[string]bool{}
	err = db.inTransaction(ctx, TopicIssued, func(tx *sql.Tx) error {
		const advance = `UPDATE users SET groups_as_of = $2 WHERE id = $1 AND groups_as_of <= $2`
		if err := requireRow(tx.ExecContext(ctx, advance, userID, micros(asOf))); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(wanted)) {
			change := leaveOrganization
			if wanted[name] {
				change = joinOrganization
			}
			switch err := change(ctx, tx, userID, name); {
			case err == nil:
				changed[name] = wanted[name]
			case !errors.Is(err, ErrNotFound):
				return err
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	case len(changed) > 0: // Most sign-ins change nothing, and so need not have every token checked again.
		db.Notify(TopicAccess)
	}
	return changed, nil
}

// joinOrganization returns ErrNotFound if the user is a member already.
func joinOrganization(ctx context.Context, tx *sql.Tx, userID, name string) error {
	at := micros(now())
	if _, err := tx.ExecContext(ctx, `INSERT INTO organizations (id, name, created_at) VALUES ($1, $2, $3)
		ON CONFLICT (name) DO NOTHING`, NewID("org"), name, at); err != nil {
		return err
	}
	return requireRow(tx.ExecContext(ctx, `INSERT INTO memberships (user_id, organization_id, created_at)
		VALUES ($1, (SELECT id FROM organizations WHERE name = $2), $3) ON CONFLICT DO NOTHING`, userID, name, at))
}

// leaveOrganization returns ErrNotFound if the user is not a member.
func leaveOrganization(ctx context.Context, tx *sql.Tx, userID, name string) error {
	return requireRow(tx.ExecContext(ctx, `DELETE FROM memberships
		WHERE user_id = $1 AND organization_id = (SELECT id FROM organizations WHERE name = $2)`, userID, name))
}
