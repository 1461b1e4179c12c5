package auth

import (
	"context"
	"time"

	"github.com/patchbay/patchbay/internal/store"
)

// delegateToken is the id of the record that stands for all the work done for a user without a token.
const delegateToken = "delegate"

// Delegate returns the identity of lasting work that is done for a user within a scope, such as a chat's
// call or its agent's session. Like the holder of a token, it follows the user's organizations, and it
// is revoked when their role changes or they are disabled.
func (s *Service) Delegate(ctx context.Context, userID string, scope store.Scope) (*Identity, error) {
	shared, err := s.sharedDelegate(ctx, userID)
	if err != nil {
		return nil, err
	}
	id := *shared
	id.TokenID, id.Scope = "", scope
	id.Scope.Agent = true
	return &id, nil
}

// sharedDelegate returns the identity that all of a user's delegates are copies of.
func (s *Service) sharedDelegate(ctx context.Context, userID string) (*Identity, error) {
	key := s.keyOf(userID)
	if id := s.cached(key); id != nil {
		return id, nil
	}
	outdated := s.Changed().Wait()
	u, err := s.db.User(ctx, userID)
	if err != nil {
		return nil, err
	}
	if u.Disabled {
		return nil, DisabledError(u)
	}
	return s.remember(key, standInToken(delegateToken, u, time.Time{}), outdated)
}

// standInToken returns the record that stands for an agent who has no stored token: the holder
// of a provider's token, or a delegate. For a disabled user that is the zero Token.
func standInToken(id string, u store.User, expiry time.Time) store.Token {
	if u.Disabled {
		return store.Token{}
	}
	return store.Token{
		ID: id, UserID: u.ID, UserName: u.Name, Role: u.Role, Memberships: u.Memberships,
		Scope: store.Scope{Agent: true}, ExpiresAt: expiry,
	}
}

// hasStandInToken reports whether the identity was made from a standInToken.
func (id *Identity) hasStandInToken() bool {
	return id.TokenID == providerToken || id.TokenID == delegateToken
}
