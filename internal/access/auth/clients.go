package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"maps"
	"time"

	"github.com/patchbay/patchbay/internal/store"
)

// AccessTokenPrefix begins the access tokens that MCP clients get by signing in.
const AccessTokenPrefix = "pba_"

// An accessToken is one that has been seen. All the access tokens of one sign-in
// share an identity, so that the client's sessions outlast each of them.
type accessToken struct {
	// identityKey is where Service.known has that identity.
	identityKey [sha256.Size]byte
	expiresAt   time.Time
}

// authenticateClient returns the holder of an access token.
func (s *Service) authenticateClient(ctx context.Context, token string) (*Identity, error) {
	hash := sha256.Sum256([]byte(token))
	s.mu.RLock()
	seen := s.accessTokens[hash]
	s.mu.RUnlock()
	if id := s.cached(seen.identityKey); id != nil && time.Now().Before(seen.expiresAt) {
		return id, nil
	}

	outdated := s.Changed().Wait()
	t, err := s.db.TokenByHash(ctx, HashOf(token))
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, ErrRevoked
	case err != nil:
		slog.Error("cannot check a token", "error", err)
		return nil, errUnchecked
	case t.Kind != store.ClientToken || time.Now().After(t.HashExpiresAt):
		return nil, ErrRevoked
	}
	seen = accessToken{identityKey: s.keyOf(t.ID), expiresAt: t.HashExpiresAt}
	s.mu.Lock()
	s.accessTokens[hash] = seen
	s.mu.Unlock()
	return s.remember(seen.identityKey, t, outdated)
}

func (s *Service) forgetExpiredAccessTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(s.accessTokens, func(_ [sha256.Size]byte, t accessToken) bool { return now.After(t.expiresAt) })
}
