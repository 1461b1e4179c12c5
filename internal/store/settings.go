package store

import (
	"context"
	"database/sql"
)

// A SettingKind is a kind of entry in the configuration file, other than a
// server, whose approved versions are kept.
type SettingKind struct {
	Name  string
	table string
	topic Topic
}

// The kinds of setting.
var (
	TemplateSettings = SettingKind{Name: "template", table: "template_pins", topic: TopicTemplates}
	ProviderSettings = SettingKind{Name: "provider", table: "provider_pins", topic: TopicModels}
)

// SettingPins maps the names of a file's settings of one kind to the digests of
// their approved versions.
type SettingPins map[string]string

func (p *SettingPins) fields() []any { return []any{asJSON{v: p}} }

// InitSettingPins stores a file's first pins. It leaves a file that has any alone.
func (db *DB) InitSettingPins(ctx context.Context, kind SettingKind, path string, pins SettingPins) error {
	return db.inTransaction(ctx, kind.topic, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO `+kind.table+` (path, pins) VALUES ($1, $2) ON CONFLICT DO NOTHING`, path, asJSON{v: pins})
		return err
	})
}

// SettingPins returns a file's pins, or ErrNotFound before InitSettingPins.
func (db *DB) SettingPins(ctx context.Context, kind SettingKind, path string) (SettingPins, error) {
	return queryOne[SettingPins](ctx, db.read, `SELECT pins FROM `+kind.table+` WHERE path = $1`, path)
}

// PinSetting replaces one of a file's pins, and keeps the rest.
func (db *DB) PinSetting(ctx context.Context, kind SettingKind, path, name, digest string) error {
	return db.inTransaction(ctx, kind.topic, func(tx *sql.Tx) error {
		// An update that changes nothing locks the row in both databases.
		pins, err := queryOne[SettingPins](ctx, tx, `UPDATE `+kind.table+` SET pins = pins WHERE path = $1 RETURNING pins`, path)
		if err != nil {
			return err
		}
		pins[name] = digest
		_, err = tx.ExecContext(ctx, `UPDATE `+kind.table+` SET pins = $2 WHERE path = $1`, path, asJSON{v: pins})
		return err
	})
}
