package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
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
	return s.remember(hash, foreignToken(u, expiry), outdated)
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

// foreignToken returns the record that stands for a provider's token. For a
// disabled user that is the zero Token.
func foreignToken(u store.User, expiry time.Time) store.Token {
	if u.Disabled {
		return store.Token{}
	}
	return store.Token{
		ID: providerToken, UserID: u.ID, UserName: u.Name, Role: u.Role, Memberships: u.Memberships,
		Scope: store.Scope{Agent: true}, ExpiresAt: expiry,
	}
}

// SyncMemberships applies what a provider said of a user's groups at one moment,
// as [store.DB.SyncMemberships] does, and returns the user as they are then.
func (s *Service) SyncMemberships(ctx context.Context, u store.User, wanted map[string]bool, asOf time.Time) (store.User, error) {
	changed, err := s.db.SyncMemberships(ctx, u.ID, wanted, asOf)
	if err != nil || len(changed) == 0 {
		return u, err
	}
	for _, organization := range slices.Sorted(maps.Keys(changed)) {
		s.NoteChange(u, "organizations/members", DescribeMembership(u.Name, organization, changed[organization])+", by their groups")
	}
	s.Refresh(ctx)
	return s.db.User(ctx, u.ID)
}

// A Claim is what a provider says about someone who has signed in.
type Claim struct {
	Issuer, Subject string
	Name            string
	// NameVerified says that Name is an email address that the provider checked.
	NameVerified bool
	Role         store.Role
}

// Enrol returns the user whom a claim is about, and at their first sign-in
// creates them. One whom an admin created is taken over only by a verified name.
// A disabled user is refused, whatever the provider says.
func (s *Service) Enrol(ctx context.Context, c Claim) (store.User, error) {
	u, err := s.findOrEnrol(ctx, c)
	if err == nil && u.Disabled {
		err = DisabledError(u)
	}
	return u, err
}

// DisabledError tells a disabled user, or whoever acts for them, why they are refused.
func DisabledError(u store.User) error {
	return fault.Forbidden.Errorf("the user %s is disabled; an admin can enable them", u.Name)
}

func (s *Service) findOrEnrol(ctx context.Context, c Claim) (store.User, error) {
	u, err := s.db.UserByIdentity(ctx, c.Issuer, c.Subject)
	if !errors.Is(err, store.ErrNotFound) {
		return u, err
	}
	if err := checkName(c.Name, "usr_"); err != nil {
		return u, fault.Forbidden.Errorf("the provider calls you %.100q, but %w", c.Name, err)
	}
	err = withNameLock(ctx, s.db, c.Name, func() (err error) {
		u, err = s.createOrLink(ctx, c)
		return err
	})
	return u, err
}

// createOrLink gives a claim its user. The caller holds the lock on the name.
func (s *Service) createOrLink(ctx context.Context, c Claim) (store.User, error) {
	u, err := s.db.UserByIdentity(ctx, c.Issuer, c.Subject)
	if !errors.Is(err, store.ErrNotFound) {
		return u, err // Another sign-in was first, or the database has failed.
	}
	errTaken := fault.Forbidden.Errorf("the name %q belongs to another user of Patchbay; ask an admin", c.Name)
	u, err = createUser(ctx, s.db, c.Name, c.Role, DefaultOrganization)
	switch {
	case err == nil:
		s.NoteChange(u, "users/create", fmt.Sprintf("%s, as %s, at their first sign-in", u.Name, u.Role))
	case !errors.Is(err, store.ErrExists):
	case !c.NameVerified || u.Name == AdminUser:
		return u, errTaken
	default:
		err = nil
	}
	if err == nil {
		err = s.db.LinkIdentity(ctx, c.Issuer, c.Subject, u.ID)
	}
	if errors.Is(err, store.ErrExists) {
		return u, errTaken
	}
	return u, err
}

// SignedIn returns the identity with which to start the session of a user whom
// a provider has vouched for, and which ends at expiry.
func SignedIn(u store.User, expiry time.Time) *Identity {
	id := identityOf(u)
	id.bearerExpiry = expiry
	return id
}
