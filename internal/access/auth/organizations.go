package auth

import (
	"context"
	"errors"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// Organization returns the one that has an id or a name.
func (d *Directory) Organization(ctx context.Context, idOrName string) (store.Organization, error) {
	o, err := d.db.Organization(ctx, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		err = fault.NotFound.Errorf(`there is no organization %q; "patchbay orgs list" shows them`, idOrName)
	}
	return o, err
}

// CheckOrganizationName refuses a name that no organization can have.
func CheckOrganizationName(name string) error { return checkName(name, "org_") }

// CreateOrganization adds an organization without members.
func (d *Directory) CreateOrganization(ctx context.Context, name string) (store.Organization, error) {
	if err := CheckOrganizationName(name); err != nil {
		return store.Organization{}, err
	}
	existing, err := d.db.Organizations(ctx)
	if err != nil {
		return store.Organization{}, err
	}
	for _, other := range existing {
		if other.Name != name && foldName(other.Name) == foldName(name) {
			return store.Organization{}, fault.Conflict.Errorf("there already is an organization %q, and names must differ in more than case", other.Name)
		}
	}
	o, err := d.db.CreateOrganization(ctx, name)
	if errors.Is(err, store.ErrExists) {
		err = fault.Conflict.Errorf("there already is an organization %q", name)
	}
	return o, err
}

// DeleteOrganization deletes an organization that has no members or templates.
func (d *Directory) DeleteOrganization(ctx context.Context, name string) error {
	o, err := d.Organization(ctx, name)
	if err != nil {
		return err
	}
	err = d.db.DeleteOrganization(ctx, o)
	if errors.Is(err, store.ErrNotFound) {
		return fault.Conflict.Errorf(`%q still has members or templates; see "patchbay orgs remove" and "patchbay templates"`, o.Name)
	}
	return err
}

// DescribeMembership puts a change of membership into words, for the activity log.
func DescribeMembership(user, organization string, isMember bool) string {
	if isMember {
		return user + " joined " + organization
	}
	return user + " left " + organization
}

// SetMember puts a user in an organization or takes them out. It is repeatable.
func (d *Directory) SetMember(ctx context.Context, organization, user string, member bool) error {
	o, err := d.Organization(ctx, organization)
	if err != nil {
		return err
	}
	u, err := d.user(ctx, user)
	if err != nil {
		return err
	}
	change := d.db.RemoveMember
	if member {
		change = d.db.AddMember
	}
	err = change(ctx, o.ID, u.ID)
	if errors.Is(err, store.ErrExists) || errors.Is(err, store.ErrNotFound) {
		return nil // It is already as it should be.
	}
	return err
}
