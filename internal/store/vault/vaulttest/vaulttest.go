// Package vaulttest gives tests a real vault.
package vaulttest

import (
	"path/filepath"
	"testing"

	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// Open returns an empty vault in db, under a new master key.
func Open(t testing.TB, db *store.DB) *vault.Vault {
	t.Helper()
	v, err := vault.Open(t.Context(), vault.Options{DB: db, KeyFile: filepath.Join(t.TempDir(), "master.key")})
	if err != nil {
		t.Fatal(err)
	}
	return v
}
