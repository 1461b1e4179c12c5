package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A backup is a SQLite database, whichever kind it was taken from. So an old
// one is migrated like any other, and its schema says which tables to copy.

// rowsPerInsert keeps a statement within what both databases bind quickly.
const rowsPerInsert = 32

type column struct {
	name, kind string
	key        int
}

func (c *column) fields() []any { return []any{&c.name, &c.kind, &c.key} }

type table struct {
	name    string
	columns []column
}

// order puts a row before any that refer to it, as a session does to its token.
func (t table) order() string {
	if slices.ContainsFunc(t.columns, func(c column) bool { return c.name == "parent_id" }) {
		return ` ORDER BY parent_id IS NOT NULL`
	}
	return ""
}

// tables describes the tables of a SQLite database that a backup keeps. They
// are in the order of their creation, so each comes after those that it refers
// to.
func (db *DB) tables(ctx context.Context) (tables []table, err error) {
	names, err := queryTexts(ctx, db.read, `SELECT name FROM sqlite_schema WHERE type = 'table'
		AND name NOT LIKE 'sqlite%' AND name NOT IN ('goose_db_version', 'replicas', 'approvals', 'claims') ORDER BY rowid`)
	for _, name := range names {
		columns, err := queryAll[column](ctx, db.read, `SELECT name, type, pk FROM pragma_table_info($1)`, name)
		if err != nil {
			return nil, err
		}
		tables = append(tables, table{name: name, columns: columns})
	}
	return tables, err
}

// Backup writes the database, as it stands at one moment, to a new file.
func (db *DB) Backup(ctx context.Context, path string) (err error) {
	backup, err := Open(ctx, path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, backup.Close()) }()
	tables, err := backup.tables(ctx)
	if err != nil {
		return err
	}
	return backup.replaceFrom(ctx, db, tables)
}

// Restore replaces everything in the database with what is in a backup, all
// or nothing.
func (db *DB) Restore(ctx context.Context, backup *DB) error {
	tables, err := backup.tables(ctx)
	if err != nil {
		return err
	}
	return db.replaceFrom(ctx, backup, tables)
}

// HasUserData reports whether the database holds more than a first start makes.
func (db *DB) HasUserData(ctx context.Context) (used bool, err error) {
	err = db.read.QueryRowContext(ctx, `SELECT (SELECT COUNT(*) FROM users) > 1 OR EXISTS (SELECT 1 FROM secrets)
		OR EXISTS (SELECT 1 FROM servers WHERE definition IS NOT NULL) OR EXISTS (SELECT 1 FROM templates)
		OR EXISTS (SELECT 1 FROM providers) OR EXISTS (SELECT 1 FROM workspaces) OR EXISTS (SELECT 1 FROM chats)
		OR EXISTS (SELECT 1 FROM budgets) OR EXISTS (SELECT 1 FROM activity WHERE `+isNotChange+`)`).Scan(&used)
	return used, translateError(err)
}

// replaceFrom empties the tables and fills them from one snapshot of source, in
// one transaction.
func (db *DB) replaceFrom(ctx context.Context, source *DB, tables []table) error {
	options := &sql.TxOptions{ReadOnly: true}
	if source.Shared() {
		options.Isolation = sql.LevelRepeatableRead
	}
	snapshot, err := source.read.BeginTx(ctx, options)
	if err != nil {
		return translateError(err)
	}
	defer snapshot.Rollback() //nolint:errcheck // It only reads.
	return db.inTransaction(ctx, allTopics, func(tx *sql.Tx) error {
		for _, t := range slices.Backward(tables) {
			statement := `DELETE FROM ` + quote(t.name)
			if db.Shared() { // SQLite's one writer needs no lock.
				statement = `LOCK TABLE ` + quote(t.name) + ` IN EXCLUSIVE MODE; ` + statement
			}
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		for _, t := range tables {
			if err := db.copyRows(ctx, tx, snapshot, t); err != nil {
				return fmt.Errorf("table %s: %w", t.name, err)
			}
		}
		return nil
	})
}

// copyRows copies one table from a snapshot into a transaction of this
// database, rowsPerInsert rows at a time.
func (db *DB) copyRows(ctx context.Context, to, from *sql.Tx, t table) error {
	names, row := make([]string, len(t.columns)), make([]any, len(t.columns))
	for i, c := range t.columns {
		names[i] = quote(c.name)
		switch c.kind {
		case "BOOLEAN":
			row[i] = new(sql.NullBool) // SQLite holds an integer.
		case "BYTEA":
			row[i] = new(sql.Null[[]byte])
		default:
			row[i] = new(any)
		}
	}
	list := strings.Join(names, ", ")
	rows, err := from.QueryContext(ctx, `SELECT `+list+` FROM `+quote(t.name)+t.order())
	if err != nil {
		return err
	}
	defer rows.Close()
	var args []any
	for more := true; more; {
		more = rows.Next()
		if more {
			if err := rows.Scan(row...); err != nil {
				return err
			}
			for _, cell := range row {
				args = append(args, portableValue(cell))
			}
		}
		if n := len(args) / len(row); n == rowsPerInsert || !more && n > 0 {
			if _, err := to.ExecContext(ctx, `INSERT INTO `+quote(t.name)+` (`+list+`) VALUES `+db.valuesClause(n, len(row)), args...); err != nil {
				return err
			}
			args = args[:0]
		}
	}
	if key := t.columns[0]; db.Shared() && key.key == 1 && key.kind == "INTEGER" {
		// A SERIAL_KEY goes on from the highest id. Without a sequence this does nothing.
		if _, err := to.ExecContext(ctx, `SELECT setval(pg_get_serial_sequence($1, $2), MAX(`+names[0]+`)) FROM `+quote(t.name), t.name,
			key.name); err != nil {
			return err
		}
	}
	return rows.Err()
}

// portableValue returns a scanned cell as a value that both databases take.
func portableValue(cell any) any {
	switch c := cell.(type) {
	case *sql.NullBool:
		return *c
	case *sql.Null[[]byte]:
		if !c.Valid {
			return nil
		}
		return append([]byte{}, c.V...)
	}
	value := *cell.(*any)
	if s, ok := value.(string); ok {
		return sanitizeText(s)
	}
	return value
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
