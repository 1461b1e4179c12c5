package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/patchbay/patchbay/internal/store"
)

// providerToken is the TokenID of every token that a provider issued, so that
// what a caller began with one can go on with its successor.
const providerToken = "sso"

// A Provider is the company's authorization server.
type Provider interface {
	// Verify returns the holder of an access token, and when it expires.
	Verify(ctx context.Context, token string) (store.User, time.Time, error)
}

// authenticateForeign admits the holder of a provider's token, as an agent.
func (s *Service) authenticateForeign(ctx context.Context, token string) (*Identity, error) {
	hash := sha256.Sum256([]byte(token))
	if id := s.cached(hash); id != nil {
		return id, nil
	}
	outdated := s.db.Signal(store.TopicAccess).Wait()
	u, expiry, err := s.holderOfForeign(ctx, hash, token)
	if store.IsOutage(err) {
		return nil, errUnchecked
	} else if err != nil {
		return nil, err
	}
	return s.remember(hash, standInToken(providerToken, u, expiry), outdated)
}

// holderOfForeign asks the provider only about a token that is new here, so that
// the groups in it are applied once, and do not undo a later change.
func (s *Service) holderOfForeign(ctx context.Context, hash [sha256.Size]byte, token string) (store.User, time.Time, error) {
	s.mu.RLock()
	known := s.known[hash]
	s.mu.RUnlock()
	if known != nil && known.identity.valid.Err() == nil {
		if u, err := s.db.User(ctx, known.identity.UserID); !errors.Is(err, store.ErrNotFound) {
			return u, known.identity.bearerExpiry, err
		}
	}
	return s.Provider.Verify(ctx, token)
}
