package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// The names that the first start creates.
const (
	AdminUser           = "admin"
	DefaultOrganization = "default"
)

// Issue makes a token for t.UserID, and returns it with its record. It checks
// nobody's rights: it is for the daemon's own use.
func (s *Service) Issue(ctx context.Context, t store.Token) (string, store.Token, error) {
	token := "pb_" + strings.ToLower(rand.Text())
	hash := sha256.Sum256([]byte(token))
	t, err := s.db.CreateToken(ctx, t, hex.EncodeToString(hash[:]))
	return token, t, err
}

// A TokenRequest describes a token to make.
type TokenRequest struct {
	// User defaults to the caller. Only an admin may name another.
	User     string
	Name     string
	Scope    store.Scope
	Lifetime time.Duration // or 0 for ever
}

// CreateToken makes a token that has no more rights than its maker's.
func (s *Service) CreateToken(ctx context.Context, by *Identity, r TokenRequest) (string, store.Token, error) {
	right := Administer
	if r.User == "" || r.User == by.UserName || r.User == by.UserID {
		right = Own
	}
	if err := by.Require(right); err != nil {
		return "", store.Token{}, err
	}
	u, err := s.user(ctx, cmp.Or(r.User, by.UserID))
	if err != nil {
		return "", store.Token{}, err
	}
	t := store.Token{UserID: u.ID, Name: r.Name, Scope: r.Scope}
	t.Scope.Profiles, t.Scope.Tools = append(t.Scope.Profiles, by.Scope.Profiles...), append(t.Scope.Tools, by.Scope.Tools...)
	if r.Lifetime > 0 {
		t.ExpiresAt = time.Now().Add(r.Lifetime)
	}
	if expiry := by.bearerExpiry; !expiry.IsZero() && (t.ExpiresAt.IsZero() || t.ExpiresAt.After(expiry)) {
		t.ExpiresAt = expiry
	}
	return s.Issue(ctx, t)
}

// Tokens lists the caller's tokens, or everyone's for one who may audit.
func (s *Service) Tokens(ctx context.Context, by *Identity) ([]store.Token, error) {
	if by.Can(Audit) {
		return s.db.Tokens(ctx, "")
	}
	if err := by.Require(Own); err != nil {
		return nil, err
	}
	return s.db.Tokens(ctx, by.UserID)
}

// RevokeToken deletes one of the caller's tokens, or for an admin anyone's.
func (s *Service) RevokeToken(ctx context.Context, by *Identity, id string) error {
	if err := by.Require(Own); err != nil {
		return err
	}
	owner := by.UserID
	if by.Can(Administer) {
		owner = ""
	}
	err := s.db.DeleteToken(ctx, id, owner)
	if errors.Is(err, store.ErrNotFound) {
		return fault.NotFound.Errorf(`there is no such token; "patchbay tokens list" shows their ids`)
	}
	return err
}
