package store

import (
	"context"
	"encoding/json"
)

// A Template is a workspace template that was added through the API.
type Template struct {
	Organization, Name string
	Definition         json.RawMessage
}

func (t *Template) fields() []any { return []any{&t.Organization, &t.Name, asJSON{v: &t.Definition}} }

// PutTemplate adds or replaces a template. It returns ErrNotFound if there is
// no organization of that name.
func (db *DB) PutTemplate(ctx context.Context, t Template) error {
	return db.execAndNotify(ctx, TopicTemplates, `INSERT INTO templates (organization_id, name, definition)
		SELECT id, $2, $3 FROM organizations WHERE name = $1
		ON CONFLICT (organization_id, name) DO UPDATE SET definition = excluded.definition`, t.Organization, t.Name, asJSON{v: t.Definition})
}

// Templates lists the templates of every organization.
func (db *DB) Templates(ctx context.Context) ([]Template, error) {
	return queryAll[Template](ctx, db.read, `SELECT o.name, t.name, t.definition
		FROM templates t JOIN organizations o ON o.id = t.organization_id ORDER BY o.name, t.name`)
}

// DeleteTemplate deletes a template of the organization of that name.
func (db *DB) DeleteTemplate(ctx context.Context, organization, name string) error {
	return db.execAndNotify(ctx, TopicTemplates, `DELETE FROM templates
		WHERE name = $2 AND organization_id IN (SELECT id FROM organizations WHERE name = $1)`, organization, name)
}
