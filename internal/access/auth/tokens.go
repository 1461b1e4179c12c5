package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/store"
)

// The names that the first start creates.
const (
	AdminUser           = "admin"
	DefaultOrganization = "default"
	// FileTokenName is the name of the token that is kept in the token file.
	FileTokenName = "admin.token"
)

// HashOf returns what is stored in place of a token or another secret.
func HashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Issue makes a token for t.UserID, and returns it with its record. It is for the
// daemon's own use: a token that a caller asks for comes from CreateToken.
func (s *Service) Issue(ctx context.Context, t store.Token) (string, store.Token, error) {
	token := "pb_" + strings.ToLower(rand.Text())
	t, err := s.db.CreateToken(ctx, t, HashOf(token))
	return token, t, err
}

// A TokenRequest describes a token to make.
type TokenRequest struct {
	UserID   string
	Name     string
	Scope    store.Scope
	Lifetime time.Duration // or 0 for ever
}

// CreateToken makes a token that is under all of its maker's limits, and ends no later than theirs.
func (s *Service) CreateToken(ctx context.Context, by *Identity, r TokenRequest) (string, store.Token, error) {
	t := store.Token{UserID: r.UserID, Name: r.Name}
	if r.Lifetime > 0 {
		t.ExpiresAt = time.Now().Add(r.Lifetime)
	}
	t.Scope, t.ExpiresAt = by.LimitNewToken(r.Scope, t.ExpiresAt)
	return s.Issue(ctx, t)
}

// LimitNewToken returns the limits and the expiry of a token that the caller makes:
// it is under all of their limits too, and ends no later than their own token.
// A zero expiry means never.
func (id *Identity) LimitNewToken(scope store.Scope, expiry time.Time) (store.Scope, time.Time) {
	scope.Profiles = slices.Concat(scope.Profiles, id.Scope.Profiles)
	scope.Tools = slices.Concat(scope.Tools, id.Scope.Tools)
	if !id.bearerExpiry.IsZero() && (expiry.IsZero() || expiry.After(id.bearerExpiry)) {
		expiry = id.bearerExpiry
	}
	return scope, expiry
}

// Revoke deletes a token of one user's, or of anyone's if ownerID is empty. If it
// was the one in the token file, the file gets a new one, so that the commands keep working.
func (s *Service) Revoke(ctx context.Context, id, ownerID string) error {
	saved, _ := os.ReadFile(s.TokenFile) // A daemon that is given its admin's token keeps no file.
	inFile, notValid := s.Authenticate(ctx, strings.TrimSpace(string(saved)))
	if err := s.db.DeleteToken(ctx, id, ownerID); err != nil || notValid != nil || inFile.TokenID != id {
		return err
	}
	return s.RenewTokenFile(context.WithoutCancel(ctx), s.TokenFile) // The caller's own token may just have ended.
}
