package auth

import (
	"context"
	"crypto/sha256"
	"maps"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
)

// This file keeps the tokens that are in use, so that checking one needs no query,
// and so that a change to one reaches the sessions and streams that it has open.

// A knownToken is a token that has been seen, and was valid when last read.
type knownToken struct {
	identity *Identity
	revoke   context.CancelFunc
	outdated <-chan struct{} // closed by the next change to users or tokens
}

// keyOf returns the key for an identity that is found by an id, and not by a token.
// The salt is random, so no text that a caller presents can lead to it.
func (s *Service) keyOf(id string) [sha256.Size]byte { return sha256.Sum256([]byte(s.keySalt + id)) }

// cached returns a token's holder if nothing has changed since it was read.
func (s *Service) cached(hash [sha256.Size]byte) *Identity {
	s.mu.RLock()
	known := s.known[hash]
	s.mu.RUnlock()
	if known == nil || known.identity.valid.Err() != nil {
		return nil
	}
	if isClosed(known.outdated) {
		return nil
	}
	return known.identity
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// remember notes what the database has just said of a token, and returns its holder. t is the zero Token
// if there is no such token. If the holder's rights have changed, their earlier identity is revoked.
func (s *Service) remember(hash [sha256.Size]byte, t store.Token, outdated <-chan struct{}) (*Identity, error) {
	valid := t.ID != "" && (t.ExpiresAt.IsZero() || time.Now().Before(t.ExpiresAt))
	s.mu.Lock()
	defer s.mu.Unlock()
	if before := s.known[hash]; before != nil {
		isUnchanged := before.identity.Role == t.Role && before.identity.TokenID == t.ID && before.identity.UserID == t.UserID
		if valid && isUnchanged && isClosed(outdated) && !isClosed(before.outdated) {
			return before.identity, nil // What is known is newer than this reading.
		}
		if valid && isUnchanged {
			s.known[hash] = &knownToken{identity: before.identity, revoke: before.revoke, outdated: outdated}
			if last := before.identity.organizations.Swap(new(t.Memberships)); *last != t.Memberships {
				s.organizationsChanged.Broadcast()
			}
			return before.identity, nil
		}
		before.revoke()
		delete(s.known, hash)
	}
	if !valid {
		return nil, ErrRevoked
	}
	id := identityOf(store.User{ID: t.UserID, Name: t.UserName, Role: t.Role, Memberships: t.Memberships})
	id.TokenID, id.Scope, id.kind = t.ID, t.Scope, t.Kind
	id.bearerID, id.bearerExpiry = t.ParentID, t.ParentExpiresAt
	if t.Kind == store.BearerToken {
		id.bearerID, id.bearerExpiry = t.ID, t.ExpiresAt
	}
	known := &knownToken{identity: id, outdated: outdated}
	id.valid, known.revoke = contextUntil(t.ExpiresAt)
	s.known[hash] = known
	return id, nil
}

// contextUntil returns a context that ends at an expiry, unless that is zero.
func contextUntil(expiry time.Time) (context.Context, context.CancelFunc) {
	if expiry.IsZero() {
		return context.WithCancel(context.Background())
	}
	return context.WithDeadline(context.Background(), expiry)
}

// Run rereads the tokens in use whenever users or tokens change, so that a
// revocation also ends streams that are open. It returns when ctx ends.
func (s *Service) Run(ctx context.Context) {
	for ctx.Err() == nil {
		outdated := s.db.Signal(store.TopicAccess).Wait()
		if err := s.reread(ctx, outdated); err != nil {
			wake.Sleep(ctx, time.Second)
			continue
		}
		wake.Sleep(ctx, 100*time.Millisecond)
		select {
		case <-outdated:
		case <-time.After(time.Hour): // This forgets the tokens that have expired.
		case <-ctx.Done():
		}
	}
}

// Refresh does at once what Run does soon after a change, so that this replica's
// open sessions have felt the change by the time that it is reported as made.
func (s *Service) Refresh(ctx context.Context) {
	_ = s.reread(ctx, s.Changed().Wait()) // Run tries again.
}

// reread checks every token in use with two queries, however many there are.
func (s *Service) reread(ctx context.Context, outdated <-chan struct{}) error {
	s.forgetExpiredAccessTokens()
	s.mu.RLock()
	inUse := maps.Clone(s.known)
	s.mu.RUnlock()
	if len(inUse) == 0 {
		return nil
	}
	tokens, err := s.db.AllTokens(ctx)
	var users []store.User
	needsUsers := false
	for _, known := range inUse {
		needsUsers = needsUsers || known.identity.hasStandInToken()
	}
	if err == nil && needsUsers {
		users, err = s.db.Users(ctx)
	}
	if err != nil {
		return err
	}
	tokenByID, userByID := make(map[string]store.Token, len(tokens)), make(map[string]store.User, len(users))
	for _, t := range tokens {
		tokenByID[t.ID] = t
	}
	for _, u := range users {
		userByID[u.ID] = u
	}
	for hash, known := range inUse {
		t := tokenByID[known.identity.TokenID]
		if u, ok := userByID[known.identity.UserID]; ok && known.identity.hasStandInToken() {
			t = standInToken(known.identity.TokenID, u, known.identity.bearerExpiry)
		}
		_, _ = s.remember(hash, t, outdated) // Its effect is all that is wanted.
	}
	return nil
}
