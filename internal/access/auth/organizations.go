package auth

import (
	"cmp"
	"context"
	"errors"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

func (s *Service) organization(ctx context.Context, idOrName string) (store.Organization, error) {
	o, err := s.db.Organization(ctx, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		err = fault.NotFound.Errorf(`there is no organization %q; "patchbay orgs list" shows them`, idOrName)
	}
	return o, err
}

// Organizations lists the caller's organizations in the order of joining, or
// all of them for one who may audit.
func (s *Service) Organizations(ctx context.Context, by *Identity) ([]store.Organization, error) {
	if by.Can(Audit) {
		return s.db.Organizations(ctx)
	}
	return s.db.OrganizationsOf(ctx, by.UserID)
}

// CreateOrganization adds an organization without members.
func (s *Service) CreateOrganization(ctx context.Context, by *Identity, name string) (store.Organization, error) {
	if err := cmp.Or(by.Require(Administer), checkName(name, "org_")); err != nil {
		return store.Organization{}, err
	}
	o, err := s.db.CreateOrganization(ctx, name)
	if errors.Is(err, store.ErrExists) {
		err = fault.Conflict.Errorf("there already is an organization %q", name)
	}
	return o, err
}

// DeleteOrganization deletes an organization that has no members or templates.
func (s *Service) DeleteOrganization(ctx context.Context, by *Identity, name string) error {
	if err := by.Require(Administer); err != nil {
		return err
	}
	o, err := s.organization(ctx, name)
	if err != nil {
		return err
	}
	if err = s.db.DeleteOrganization(ctx, o.ID); errors.Is(err, store.ErrNotFound) {
		return fault.Conflict.Errorf(`%q still has members or templates; see "patchbay orgs remove" and "patchbay templates"`, o.Name)
	}
	return err
}

// SetMember puts a user in an organization or takes them out. It is repeatable.
func (s *Service) SetMember(ctx context.Context, by *Identity, organization, user string, member bool) error {
	if err := by.Require(Administer); err != nil {
		return err
	}
	o, err := s.organization(ctx, organization)
	if err != nil {
		return err
	}
	u, err := s.user(ctx, user)
	if err != nil {
		return err
	}
	change := s.db.RemoveMember
	if member {
		change = s.db.AddMember
	}
	if err := change(ctx, o.ID, u.ID); !errors.Is(err, store.ErrExists) && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}
