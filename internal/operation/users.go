package operation

import (
	"context"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/store"
)

// A NewUser is a user to add.
type NewUser struct {
	Name         string     `json:"name"`
	Role         store.Role `json:"role,omitempty" enum:"admin,member,auditor" doc:"Defaults to member."`
	Organization string     `json:"organization,omitempty" doc:"Defaults to the default organization."`
}

// A UserRef is a user's name or id.
type UserRef struct{ User string }

// A RoleChange is a user's new role.
type RoleChange struct {
	User string
	Role store.Role
}

// Me is the user for whom a caller acts.
type Me struct {
	auth.Person
	Agent bool `json:"agent" jsonschema:"Whether this caller has an agent's rights: whatever the role, it cannot approve or change settings."`
}

// Users has the operations on people.
type Users struct {
	Me      Op[None, Me]
	List    Op[None, []auth.Person]
	Create  Op[NewUser, auth.Person]
	SetRole Op[RoleChange, auth.Person]
	Disable Op[UserRef, auth.Person]
	Enable  Op[UserRef, auth.Person]
	Delete  Op[UserDeletion, store.User]
	// Workspaces gives the names of everyone's workspaces, by the id of their owner, and nothing of what is in them.
	Workspaces Op[None, map[string][]string]
}

func identityTool(name string) Tool { return Tool{Group: "identity", Name: name} }

func declareUsers(s *Set) (ops Users) {
	directory := s.services.Directory
	ops.Me = declare(s, Spec{Name: "describe the caller", Right: access.Read, Tool: identityTool("get_authenticated_user"), Binding: access.BoundByName},
		func(ctx context.Context, c Caller, _ None) (Me, error) {
			person, err := directory.Person(ctx, c.UserID)
			return Me{Person: person, Agent: c.Scope.Agent}, err
		})
	ops.List = declare(s, Spec{Name: "list users", Right: access.Audit},
		func(ctx context.Context, _ Caller, _ None) ([]auth.Person, error) { return directory.Users(ctx) })
	ops.Create = declare(s, Spec{Name: "add a user", Right: access.Administer},
		func(ctx context.Context, _ Caller, in NewUser) (auth.Person, error) {
			return directory.CreateUser(ctx, in.Name, in.Role, in.Organization)
		})
	ops.SetRole = declare(s, Spec{Name: "change a user's role", Right: access.Administer},
		func(ctx context.Context, _ Caller, in RoleChange) (auth.Person, error) {
			return directory.SetRole(ctx, in.User, in.Role)
		})
	ops.Disable = declare(s, Spec{Name: "disable a user", Right: access.Administer}, s.disableUser)
	ops.Enable = declare(s, Spec{Name: "enable a user", Right: access.Administer}, s.enableUser)
	ops.Delete = declare(s, Spec{Name: "delete a user", Right: access.Administer}, s.deleteUser)
	ops.Workspaces = declare(s, Spec{Name: "name everyone's workspaces", Right: access.Audit},
		func(ctx context.Context, _ Caller, _ None) (map[string][]string, error) {
			all, err := s.services.DB.Workspaces(ctx, "")
			names := map[string][]string{}
			for _, w := range all {
				names[w.OwnerID] = append(names[w.OwnerID], w.Name)
			}
			return names, err
		})
	return ops
}

// An OrganizationRef is an organization's name or, once it exists, its id.
type OrganizationRef struct{ Organization string }

// A Membership says whether a user is in an organization.
type Membership struct {
	Organization, User string
	IsMember           bool
}

// Organizations has the operations on the groups that users and templates belong to.
type Organizations struct {
	// Own gives the caller's organizations, in the order of joining. List gives
	// the same, except that admins and auditors get every organization.
	Own       Op[None, []store.Organization]
	List      Op[None, []store.Organization]
	Create    Op[OrganizationRef, store.Organization]
	Delete    Op[OrganizationRef, None]
	SetMember Op[Membership, None]
}

func declareOrganizations(s *Set) (ops Organizations) {
	db, directory := s.services.DB, s.services.Directory
	listTool := identityTool("list_organizations")
	ops.Own = declare(s, Spec{Name: "list one's own organizations", Right: access.Read, Tool: listTool},
		func(ctx context.Context, c Caller, _ None) ([]store.Organization, error) {
			return db.OrganizationsOf(ctx, c.UserID)
		})
	ops.List = declare(s, Spec{Name: "list organizations", Right: access.Read, Tool: listTool, Binding: access.BoundByName},
		func(ctx context.Context, c Caller, _ None) ([]store.Organization, error) {
			if c.may(access.Audit) {
				return db.Organizations(ctx)
			}
			return db.OrganizationsOf(ctx, c.UserID)
		})
	ops.Create = declare(s, Spec{Name: "add an organization", Right: access.Administer},
		func(ctx context.Context, _ Caller, in OrganizationRef) (store.Organization, error) {
			return directory.CreateOrganization(ctx, in.Organization)
		})
	ops.Delete = declareAction(s, Spec{Name: "delete an organization", Right: access.Administer},
		func(ctx context.Context, _ Caller, in OrganizationRef) error {
			if err := directory.DeleteOrganization(ctx, in.Organization); err != nil {
				return err
			}
			return s.services.Budgets.Reload(ctx)
		})
	ops.SetMember = declareAction(s, Spec{Name: "change an organization's members", Right: access.Administer},
		func(ctx context.Context, _ Caller, in Membership) error {
			defer s.services.Auth.Refresh(ctx)
			return directory.SetMember(ctx, in.Organization, in.User, in.IsMember)
		})
	return ops
}
