package store

import (
	"context"
	"encoding/json"
)

// TopicModels is notified when a provider or a model changes.
const TopicModels Topic = "models"

// A Provider is a model provider that was added through the API. Its
// definition never holds a key.
type Provider struct {
	ID, Name   string
	Definition json.RawMessage
}

func (p *Provider) fields() []any { return []any{&p.ID, &p.Name, asJSON{v: &p.Definition}} }

// A Model is a model that was added through the API.
type Model struct {
	Name       string
	Definition json.RawMessage
}

func (m *Model) fields() []any { return []any{&m.Name, asJSON{v: &m.Definition}} }

// Providers lists the providers by name.
func (db *DB) Providers(ctx context.Context) ([]Provider, error) {
	return queryAll[Provider](ctx, db.read, `SELECT id, name, definition FROM providers ORDER BY name`)
}

// PutProvider adds a provider, or replaces the one of its name.
func (db *DB) PutProvider(ctx context.Context, p Provider) error {
	return db.execAndNotify(ctx, TopicModels, `INSERT INTO providers (id, name, definition) VALUES ($1, $2, $3)
		ON CONFLICT (name) DO UPDATE SET id = $1, definition = $3`, p.ID, p.Name, string(p.Definition))
}

// DeleteProvider deletes a provider, and leaves its models.
func (db *DB) DeleteProvider(ctx context.Context, name string) error {
	return db.execAndNotify(ctx, TopicModels, `DELETE FROM providers WHERE name = $1`, name)
}

// Models lists the models by name.
func (db *DB) Models(ctx context.Context) ([]Model, error) {
	return queryAll[Model](ctx, db.read, `SELECT name, definition FROM models ORDER BY name`)
}

// PutModel adds a model, or replaces the one of its name.
func (db *DB) PutModel(ctx context.Context, m Model) error {
	return db.execAndNotify(ctx, TopicModels, `INSERT INTO models (name, definition) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET definition = $2`, m.Name, string(m.Definition))
}

// DeleteModel deletes a model.
func (db *DB) DeleteModel(ctx context.Context, name string) error {
	return db.execAndNotify(ctx, TopicModels, `DELETE FROM models WHERE name = $1`, name)
}
