package auth

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

const maxName = 254 // the longest email address

// A Directory keeps the users and their organizations.
type Directory struct {
	db          *store.DB
	afterDelete []func(ctx context.Context, userID string) error
}

// NewDirectory returns the directory that is stored in db.
func NewDirectory(db *store.DB) *Directory { return &Directory{db: db} }

// A Person is a user with the names of their organizations.
type Person struct {
	store.User
	Organizations []string `json:"organizations"`
}

// checkName admits email addresses. It refuses what could pass for an id or
// for another name, or would not fit in one segment of a URL.
func checkName(name, idPrefix string) error {
	alphanumeric := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) }
	isForbidden := func(r rune) bool { return !alphanumeric(r) && !strings.ContainsRune(".@+-_'", r) }
	startsWell := strings.IndexFunc(name, alphanumeric) == 0 && !strings.HasPrefix(name, idPrefix)
	if len(name) > maxName || !startsWell || strings.ContainsFunc(name, isForbidden) {
		return fault.Invalid.Errorf(
			"a name must be a letter or a digit and then those or . @ + - _ ', at most %d bytes in all, and not start with %s", maxName, idPrefix)
	}
	return nil
}

func checkRole(role store.Role) error {
	if !slices.Contains([]store.Role{store.RoleAdmin, store.RoleMember, store.RoleAuditor}, role) {
		return fault.Invalid.Errorf("the role must be admin, member or auditor")
	}
	return nil
}

// DisabledError tells a disabled user, or whoever acts for them, why they are refused.
func DisabledError(u store.User) error {
	return fault.Forbidden.Errorf("the user %s is disabled; an admin can enable them", u.Name)
}

func (d *Directory) user(ctx context.Context, idOrName string) (store.User, error) {
	u, err := d.db.User(ctx, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		err = fault.NotFound.Errorf(`there is no user %q; "patchbay users list" shows them`, idOrName)
	}
	return u, err
}

// Person returns the user who has an id or a name.
func (d *Directory) Person(ctx context.Context, idOrName string) (Person, error) {
	u, err := d.user(ctx, idOrName)
	if err != nil {
		return Person{}, err
	}
	p := Person{User: u, Organizations: []string{}}
	organizations, err := d.db.OrganizationsOf(ctx, u.ID)
	for _, o := range organizations {
		p.Organizations = append(p.Organizations, o.Name)
	}
	return p, err
}

// Users lists everyone by name.
func (d *Directory) Users(ctx context.Context) ([]Person, error) {
	users, err := d.db.Users(ctx)
	if err != nil {
		return nil, err
	}
	memberships, err := d.db.Memberships(ctx)
	joined := map[string][]string{}
	for _, m := range memberships {
		joined[m.User] = append(joined[m.User], m.Organization)
	}
	people := make([]Person, len(users))
	for i, u := range users {
		people[i] = Person{User: u, Organizations: append([]string{}, joined[u.Name]...)}
	}
	return people, err
}

// CreateUser adds a user, by default as a member of the default organization.
func (d *Directory) CreateUser(ctx context.Context, name string, role store.Role, organization string) (Person, error) {
	role = cmp.Or(role, store.RoleMember)
	if err := cmp.Or(checkName(name, "usr_"), checkRole(role)); err != nil {
		return Person{}, err
	}
	o := store.Organization{Name: DefaultOrganization}
	if organization != "" {
		var err error
		if o, err = d.Organization(ctx, organization); err != nil {
			return Person{}, err
		}
	}
	var u store.User
	err := withNameLock(ctx, d.db, name, func() (err error) {
		u, err = createUser(ctx, d.db, name, role, o.Name)
		return err
	})
	if errors.Is(err, store.ErrExists) && u.Name != name {
		err = fault.Conflict.Errorf("there already is a user %q, and names must differ in more than case", u.Name)
	} else if errors.Is(err, store.ErrExists) {
		err = fault.Conflict.Errorf("there already is a user %q", name)
	}
	return Person{User: u, Organizations: []string{o.Name}}, err
}

// Changeable returns a user whom an admin may demote, disable or delete. The first admin
// stays, so that the token in the home always works.
func (d *Directory) Changeable(ctx context.Context, name string) (store.User, error) {
	u, err := d.user(ctx, name)
	if u.Name == AdminUser {
		err = fault.Conflict.Errorf("the user %q always exists, and is always an admin", AdminUser)
	}
	return u, err
}

// SetRole changes a user's role, which ends their open streams.
func (d *Directory) SetRole(ctx context.Context, name string, role store.Role) (Person, error) {
	u, err := d.Changeable(ctx, name)
	if err := cmp.Or(err, checkRole(role)); err != nil {
		return Person{}, err
	}
	if err := d.db.SetRole(ctx, u.ID, role); err != nil {
		return Person{}, err
	}
	return d.Person(ctx, u.ID)
}

// AfterDelete adds a step that clears up after a deleted user. Call it while
// the daemon is being wired.
func (d *Directory) AfterDelete(f func(ctx context.Context, userID string) error) {
	d.afterDelete = append(d.afterDelete, f)
}

// DeleteUser deletes a user with their tokens and credentials.
func (d *Directory) DeleteUser(ctx context.Context, name string) error {
	u, err := d.Changeable(ctx, name)
	if err != nil {
		return err
	}
	err = d.db.DeleteUser(ctx, u.ID)
	if errors.Is(err, store.ErrInUse) {
		return fault.Conflict.Errorf("%q still has workspaces; delete those first", u.Name)
	}
	if err != nil {
		return err
	}
	for _, f := range d.afterDelete {
		err = errors.Join(err, f(context.WithoutCancel(ctx), u.ID))
	}
	return err
}
