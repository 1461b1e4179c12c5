package auth

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/patchbay/patchbay/internal/store"
)

// foldName gives one spelling to the names that differ only in case, or in how
// their letters are composed.
func foldName(name string) string { return norm.NFC.String(cases.Fold().String(norm.NFD.String(name))) }

// withNameLock runs f while no replica makes a user of a name, in any case.
func withNameLock(ctx context.Context, db *store.DB, name string, f func() error) error {
	return db.WithLock(ctx, "enrol "+foldName(name), f)
}

// createUser adds a user. If someone has the name in any case, it returns that
// user with store.ErrExists. The caller holds the lock on the name.
func createUser(ctx context.Context, db *store.DB, name string, role store.Role, organization string) (store.User, error) {
	if namesake, err := db.User(ctx, name); !errors.Is(err, store.ErrNotFound) {
		return namesake, cmp.Or(err, store.ErrExists)
	}
	names, err := db.UserNames(ctx)
	if err != nil {
		return store.User{}, err
	}
	folded := foldName(name)
	if i := slices.IndexFunc(names, func(other string) bool { return foldName(other) == folded }); i >= 0 {
		namesake, err := db.User(ctx, names[i])
		return namesake, cmp.Or(err, store.ErrExists)
	}
	return db.CreateUser(ctx, name, role, organization)
}
