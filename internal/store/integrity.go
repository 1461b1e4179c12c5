package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// A sqliteFile is the file that a SQLite database was opened from.
type sqliteFile struct {
	path, dsn string
	info      os.FileInfo
}

// CheckFile returns an error if the SQLite file has been deleted or replaced.
// SQLite goes on writing to such a file, and all of that is lost when it closes.
func (db *DB) CheckFile() error {
	if db.Shared() {
		return nil
	}
	if info, err := os.Stat(db.file.path); err != nil || !os.SameFile(info, db.file.info) {
		return fmt.Errorf("the database %s has been deleted or replaced since the daemon opened it", db.file.path)
	}
	return nil
}

// CheckIntegrity reads the whole SQLite file, and returns an error if it is damaged.
// Any other failure, such as a lack of descriptors, says nothing about the file and is not reported.
func (db *DB) CheckIntegrity(ctx context.Context) error {
	if db.Shared() {
		return nil
	}
	// The pool's connections would answer from their caches.
	fresh, err := sql.Open("sqlite", db.file.dsn+"&mode=rw&_pragma=query_only(1)")
	if err != nil {
		return err
	}
	defer fresh.Close()
	var verdict string
	err = fresh.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict)
	switch {
	case isDamage(err):
		verdict = err.Error()
	case err != nil || verdict == "ok":
		return nil
	}
	return fmt.Errorf("the database %s is damaged: %s", db.file.path, strings.Join(strings.Fields(verdict), " "))
}

func isDamage(err error) bool {
	const primaryCode = 0xff
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && (e.Code()&primaryCode == sqlite3.SQLITE_CORRUPT || e.Code() == sqlite3.SQLITE_NOTADB || e.Code() == sqlite3.SQLITE_IOERR_SHORT_READ)
}
