package store

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"io"
	"io/fs"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// migrate brings the schema up to date, and refuses one that a newer Patchbay
// wrote. serialKey is the dialect's type for a key that counts up.
func (db *DB) migrate(ctx context.Context, dialect goose.Dialect, serialKey string) error {
	dir, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db.write, dialectFS{FS: dir, serialKey: serialKey})
	if err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > known {
		return fmt.Errorf("its schema is version %d and this Patchbay knows only up to %d; upgrade Patchbay", current, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// A dialectFS spells out SERIAL_KEY, the one column type on which the
// databases disagree, in the files that it opens.
type dialectFS struct {
	fs.FS
	serialKey string
}

func (d dialectFS) Open(name string) (fs.File, error) {
	f, err := d.FS.Open(name)
	if err != nil || name == "." {
		return f, err
	}
	text, err := io.ReadAll(f)
	text = bytes.ReplaceAll(text, []byte("SERIAL_KEY"), []byte(d.serialKey))
	return rewrittenFile{File: f, text: bytes.NewReader(text)}, err
}

type rewrittenFile struct {
	fs.File
	text io.Reader
}

func (f rewrittenFile) Read(p []byte) (int, error) { return f.text.Read(p) }
