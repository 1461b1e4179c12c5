package auth

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/store"
)

// AdminTokenVariable names the environment variable that sets the admin's token.
const AdminTokenVariable = "PATCHBAY_ADMIN_TOKEN"

const minAdminToken = 24

// Bootstrap creates the admin on a first start, and gives them a token: preset
// if that is not empty, and otherwise one in the file at path.
//
// Whoever can write a home can read its SQLite database too, so renewing a lost
// token gives nothing away. Of replicas, only the first writes the file.
func (s *Service) Bootstrap(ctx context.Context, path, preset string) error {
	if preset != "" && (len(preset) < minAdminToken || strings.ContainsFunc(preset, func(r rune) bool { return r <= ' ' || r > '~' })) {
		return fmt.Errorf(`%s must have at least %d characters of ASCII and no spaces, as from "openssl rand -hex 32"`, AdminTokenVariable, minAdminToken)
	}
	admin, err := s.db.User(ctx, AdminUser)
	first := errors.Is(err, store.ErrNotFound)
	if first {
		admin, err = s.db.CreateUser(ctx, AdminUser, store.RoleAdmin, DefaultOrganization)
	}
	switch {
	case err != nil:
		return err
	case preset != "":
		return s.presetToken(ctx, admin, preset)
	case s.db.Shared() && !first:
		return nil
	}
	return s.RenewTokenFile(ctx, path)
}

// RenewTokenFile sees that the file at path holds an admin's token that works.
func (s *Service) RenewTokenFile(ctx context.Context, path string) error {
	if saved, err := os.ReadFile(path); err == nil {
		if _, err := s.Authenticate(ctx, strings.TrimSpace(string(saved))); !errors.Is(err, ErrRevoked) {
			return err
		}
	}
	admin, err := s.db.User(ctx, AdminUser)
	if err != nil {
		return err
	}
	token, _, err := s.Issue(ctx, store.Token{UserID: admin.ID, Name: FileTokenName})
	if err != nil {
		return err
	}
	return textfile.Write(path, []byte(token+"\n"), 0o600)
}

// presetToken makes token the admin's, in place of the variable's last value.
func (s *Service) presetToken(ctx context.Context, admin store.User, token string) error {
	hash := HashOf(token)
	current, err := s.db.TokenByHash(ctx, hash)
	if errors.Is(err, store.ErrNotFound) {
		current, err = s.db.CreateToken(ctx, store.Token{UserID: admin.ID, Name: AdminTokenVariable}, hash)
	}
	if err != nil {
		return err
	} else if current.UserID != admin.ID {
		return fmt.Errorf("%s is a token of %s; choose a new value", AdminTokenVariable, current.UserName)
	}
	tokens, err := s.db.Tokens(ctx, admin.ID)
	for _, t := range tokens {
		if t.Name == AdminTokenVariable && t.ID != current.ID {
			err = errors.Join(err, s.db.DeleteToken(ctx, t.ID, admin.ID))
		}
	}
	return err
}
