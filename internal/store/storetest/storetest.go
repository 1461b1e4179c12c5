// Package storetest gives tests a real database.
package storetest

import (
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/patchbay/patchbay/internal/store"
)

// ServerVariable names the environment variable that has tests run on
// PostgreSQL. It holds the URL of a server on which databases may be created.
const ServerVariable = "PATCHBAY_TEST_POSTGRES"

// Open returns an empty database that is closed when the test ends.
func Open(t testing.TB) *store.DB {
	t.Helper()
	if server := os.Getenv(ServerVariable); server != "" {
		return OpenPostgres(t, NewDatabase(t, server))
	}
	path := filepath.Join(t.TempDir(), "patchbay.db")
	WriteEmpty(t, path)
	db, err := store.Open(t.Context(), path)
	return closing(t, db, err)
}

// WriteEmpty writes a SQLite database that has today's schema and no data. Under the
// race detector the migrations take longer than most tests, so they run only once.
func WriteEmpty(t testing.TB, path string) {
	t.Helper()
	contents, err := emptyDatabase()
	if err == nil {
		err = os.WriteFile(path, contents, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

var emptyDatabase = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "storetest")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "empty.db")
	db, err := store.Open(context.Background(), path)
	if err == nil {
		err = db.Close()
	}
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
})

// OpenPostgres opens the database at a URL until the test ends.
func OpenPostgres(t testing.TB, url string) *store.DB {
	t.Helper()
	db, err := store.OpenPostgres(t.Context(), url)
	return closing(t, db, err)
}

// NewDatabase creates a database on a PostgreSQL server, and returns its URL.
func NewDatabase(t testing.TB, server string) string {
	t.Helper()
	u, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	name := store.NewID("test")
	Exec(t, server, "CREATE DATABASE "+name)
	u.Path = "/" + name
	return u.String()
}

// Exec runs a statement in the PostgreSQL database at a URL.
func Exec(t testing.TB, url, statement string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err == nil {
		_, err = conn.Exec(t.Context(), statement)
		err = errors.Join(err, conn.Close(t.Context()))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func closing(t testing.TB, db *store.DB, err error) *store.DB {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	return db
}

// User adds a user to the organization "default".
func User(t testing.TB, db *store.DB, name string, role store.Role) store.User {
	t.Helper()
	u, err := db.CreateUser(t.Context(), name, role, "default")
	if err != nil {
		t.Fatal(err)
	}
	return u
}
