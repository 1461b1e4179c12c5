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

// A Person is a user with the names of their organizations.
type Person struct {
	store.User
	Organizations []string `json:"organizations"`
}

// checkName admits email addresses. It refuses what could pass for an id or
// for another name, or would not fit in one segment of a URL.
func checkName(name, idPrefix string) error {
	alphanumeric := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) }
	if len(name) > maxName || strings.IndexFunc(name, alphanumeric) != 0 || strings.HasPrefix(name, idPrefix) ||
		strings.ContainsFunc(name, func(r rune) bool { return !alphanumeric(r) && !strings.ContainsRune(".@+-_'", r) }) {
		return fault.Invalid.Errorf("a name must be a letter or a digit and then those or . @ + - _ ', at most %d bytes in all, and not start with %s", maxName, idPrefix)
	}
	return nil
}

func checkRole(role store.Role) error {
	if !slices.Contains([]store.Role{store.RoleAdmin, store.RoleMember, store.RoleAuditor}, role) {
		return fault.Invalid.Errorf("the role must be admin, member or auditor")
	}
	return nil
}

func (s *Service) user(ctx context.Context, idOrName string) (store.User, error) {
	u, err := s.db.User(ctx, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		err = fault.NotFound.Errorf(`there is no user %q; "patchbay users list" shows them`, idOrName)
	}
	return u, err
}

func (s *Service) person(ctx context.Context, idOrName string) (Person, error) {
	u, err := s.user(ctx, idOrName)
	if err != nil {
		return Person{}, err
	}
	p := Person{u, []string{}}
	organizations, err := s.db.OrganizationsOf(ctx, u.ID)
	for _, o := range organizations {
		p.Organizations = append(p.Organizations, o.Name)
	}
	return p, err
}

// Me returns the user for whom the caller acts.
func (s *Service) Me(ctx context.Context, by *Identity) (Person, error) {
	return s.person(ctx, by.UserID)
}

// Users lists everyone by name.
func (s *Service) Users(ctx context.Context, by *Identity) ([]Person, error) {
	if err := by.Require(Audit); err != nil {
		return nil, err
	}
	users, err := s.db.Users(ctx)
	if err != nil {
		return nil, err
	}
	memberships, err := s.db.Memberships(ctx)
	joined := map[string][]string{}
	for _, m := range memberships {
		joined[m.User] = append(joined[m.User], m.Organization)
	}
	people := make([]Person, len(users))
	for i, u := range users {
		people[i] = Person{u, append([]string{}, joined[u.Name]...)}
	}
	return people, err
}

// CreateUser adds a user, by default as a member of the default organization.
func (s *Service) CreateUser(ctx context.Context, by *Identity, name string, role store.Role, organization string) (Person, error) {
	role = cmp.Or(role, store.RoleMember)
	if err := cmp.Or(by.Require(Administer), checkName(name, "usr_"), checkRole(role)); err != nil {
		return Person{}, err
	}
	o := store.Organization{Name: DefaultOrganization}
	if organization != "" {
		var err error
		if o, err = s.organization(ctx, organization); err != nil {
			return Person{}, err
		}
	}
	u, err := s.db.CreateUser(ctx, name, role, o.Name)
	if errors.Is(err, store.ErrExists) {
		err = fault.Conflict.Errorf("there already is a user %q", name)
	}
	return Person{u, []string{o.Name}}, err
}

// changeable returns a user whom an admin may demote or delete. The first admin
// stays, so that the token in the home always opens the door.
func (s *Service) changeable(ctx context.Context, by *Identity, name string) (store.User, error) {
	if err := by.Require(Administer); err != nil {
		return store.User{}, err
	}
	u, err := s.user(ctx, name)
	if u.Name == AdminUser {
		err = fault.Conflict.Errorf("the user %q always exists, and is always an admin", AdminUser)
	}
	return u, err
}

// SetRole changes a user's role, which ends their open streams.
func (s *Service) SetRole(ctx context.Context, by *Identity, name string, role store.Role) (Person, error) {
	u, err := s.changeable(ctx, by, name)
	if err := cmp.Or(err, checkRole(role)); err != nil {
		return Person{}, err
	}
	if err := s.db.SetRole(ctx, u.ID, role); err != nil {
		return Person{}, err
	}
	return s.person(ctx, u.ID)
}

// AfterDelete adds a step that clears up after a deleted user. Call it while
// the daemon is being wired.
func (s *Service) AfterDelete(f func(ctx context.Context, userID string) error) {
	s.afterDelete = append(s.afterDelete, f)
}

// DeleteUser deletes a user with their tokens and credentials.
func (s *Service) DeleteUser(ctx context.Context, by *Identity, name string) error {
	u, err := s.changeable(ctx, by, name)
	if err != nil {
		return err
	}
	if err = s.db.DeleteUser(ctx, u.ID); errors.Is(err, store.ErrInUse) {
		return fault.Conflict.Errorf("%q still has workspaces; delete those first", u.Name)
	} else if err != nil {
		return err
	}
	for _, f := range s.afterDelete {
		err = errors.Join(err, f(context.WithoutCancel(ctx), u.ID))
	}
	return err
}
