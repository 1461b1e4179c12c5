package auth

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// An Enroller creates users, and keeps their roles and organizations, by what a provider says of them.
type Enroller struct {
	DB   *store.DB
	Auth *Service
}

// SetRole gives a user the role that their groups call for, and returns the user as they are then.
func (e Enroller) SetRole(ctx context.Context, u store.User, role store.Role) (store.User, error) {
	if err := e.DB.SetRole(ctx, u.ID, role); err != nil {
		return u, err
	}
	u.Role = role
	e.Auth.NoteChange(u, "users/role", fmt.Sprintf("%s, as %s, by their groups", u.Name, role))
	return u, nil
}

// SyncMemberships applies what a provider said of a user's groups at one moment,
// as [store.DB.SyncMemberships] does, and returns the user as they are then.
func (e Enroller) SyncMemberships(ctx context.Context, u store.User, wanted map[string]bool, asOf time.Time) (store.User, error) {
	changed, err := e.DB.SyncMemberships(ctx, u.ID, wanted, asOf)
	if err != nil || len(changed) == 0 {
		return u, err
	}
	for _, organization := range slices.Sorted(maps.Keys(changed)) {
		e.Auth.NoteChange(u, "organizations/members", DescribeMembership(u.Name, organization, changed[organization])+", by their groups")
	}
	e.Auth.Refresh(ctx)
	return e.DB.User(ctx, u.ID)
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
func (e Enroller) Enrol(ctx context.Context, c Claim) (store.User, error) {
	u, err := e.findOrEnrol(ctx, c)
	if err == nil && u.Disabled {
		err = DisabledError(u)
	}
	return u, err
}

func (e Enroller) findOrEnrol(ctx context.Context, c Claim) (store.User, error) {
	u, err := e.DB.UserByIdentity(ctx, c.Issuer, c.Subject)
	if !errors.Is(err, store.ErrNotFound) {
		return u, err
	}
	if err := checkName(c.Name, "usr_"); err != nil {
		return u, fault.Forbidden.Errorf("the provider calls you %.100q, but %w", c.Name, err)
	}
	err = withNameLock(ctx, e.DB, c.Name, func() (err error) {
		u, err = e.createOrLink(ctx, c)
		return err
	})
	return u, err
}

// createOrLink gives a claim its user. The caller holds the lock on the name.
func (e Enroller) createOrLink(ctx context.Context, c Claim) (store.User, error) {
	u, err := e.DB.UserByIdentity(ctx, c.Issuer, c.Subject)
	if !errors.Is(err, store.ErrNotFound) {
		return u, err // Another sign-in was first, or the database has failed.
	}
	errTaken := fault.Forbidden.Errorf("the name %q belongs to another user of Patchbay; ask an admin", c.Name)
	u, err = createUser(ctx, e.DB, c.Name, c.Role, DefaultOrganization)
	switch {
	case err == nil:
		e.Auth.NoteChange(u, "users/create", fmt.Sprintf("%s, as %s, at their first sign-in", u.Name, u.Role))
	case !errors.Is(err, store.ErrExists):
		return u, err
	case !c.NameVerified || u.Name == AdminUser:
		return u, errTaken
	}
	err = e.DB.LinkIdentity(ctx, c.Issuer, c.Subject, u.ID)
	if errors.Is(err, store.ErrExists) {
		return u, errTaken
	}
	return u, err
}
