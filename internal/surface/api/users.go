package api

import (
	"context"
	"net/http"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

// A NewUser is the body of POST /users.
type NewUser = operation.NewUser

// A UserChange is a user's new role.
type UserChange struct {
	Role store.Role `json:"role" enum:"admin,member,auditor"`
}

// A UserList is a page of users.
type UserList struct {
	Users []auth.Person `json:"users"`
	Page
}

// A NewOrganization is an organization to add.
type NewOrganization struct {
	Name string `json:"name"`
}

// An OrganizationList is a page of organizations.
type OrganizationList struct {
	Organizations []store.Organization `json:"organizations"`
	Page
}

// UserPath names a user in a route.
type UserPath struct {
	User string `path:"user" doc:"A name or an id."`
}

// OrganizationPath names an organization in a route.
type OrganizationPath struct {
	Organization string `path:"org" doc:"A name or an id."`
}

type changeUserRequest struct {
	UserPath
	Body UserChange
}

func (p *UserPath) ref() operation.UserRef { return operation.UserRef{User: p.User} }

type deleteUserRequest struct {
	UserPath
	Workspaces string `query:"workspaces" doc:"What becomes of the user's workspaces: delete, or transfer:USER."`
}

type memberPath struct {
	OrganizationPath
	UserPath
}

func (a *API) userRoutes() {
	ops := a.ops.Users
	routeGiving(a, endpoint{pattern: "GET /me", summary: "Describe the caller"}, ops.Me, noInput, func(me operation.Me) auth.Person { return me.Person })
	listRoute(a, endpoint{pattern: "GET /users", summary: "List the users"}, ops.List,
		func(p auth.Person) string { return p.ID },
		func(users []auth.Person, next Page) UserList { return UserList{Users: users, Page: next} })
	route(a, endpoint{pattern: "POST /users", summary: "Add a user", status: http.StatusCreated}, ops.Create, wholeBody)
	route(a, endpoint{pattern: "PATCH /users/{user}", summary: "Change a user's role"}, ops.SetRole,
		func(r *changeUserRequest) operation.RoleChange {
			return operation.RoleChange{User: r.User, Role: r.Body.Role}
		})
	route(a, endpoint{pattern: "POST /users/{user}/disable", summary: "End a user's tokens and work, and keep them out"}, ops.Disable, (*UserPath).ref)
	route(a, endpoint{pattern: "POST /users/{user}/enable", summary: "Let a disabled user sign in again"}, ops.Enable, (*UserPath).ref)
	register(a, endpoint{pattern: "DELETE /users/{user}", summary: "Delete a user with their tokens and credentials"}, ops.Delete.Declaration,
		func(ctx context.Context, c operation.Caller, r *deleteUserRequest) (*none, error) {
			_, err := ops.Delete.Do(ctx, c, operation.UserDeletion{User: r.User, Workspaces: r.Workspaces})
			return nil, err
		})
}

func (a *API) organizationRoutes() {
	ops := a.ops.Organizations
	listRoute(a, endpoint{pattern: "GET /orgs", summary: "List organizations"}, ops.List,
		func(o store.Organization) string { return o.ID },
		func(all []store.Organization, next Page) OrganizationList {
			return OrganizationList{Organizations: all, Page: next}
		})
	route(a, endpoint{pattern: "POST /orgs", summary: "Add an organization", status: http.StatusCreated}, ops.Create,
		func(r *body[NewOrganization]) operation.OrganizationRef {
			return operation.OrganizationRef{Organization: r.Body.Name}
		})
	action(a, endpoint{pattern: "DELETE /orgs/{org}", summary: "Delete an organization that has no members"}, ops.Delete,
		func(p *OrganizationPath) operation.OrganizationRef {
			return operation.OrganizationRef{Organization: p.Organization}
		})
	action(a, endpoint{pattern: "PUT /orgs/{org}/members/{user}", summary: "Put a user in an organization"}, ops.SetMember,
		func(p *memberPath) operation.Membership {
			return operation.Membership{Organization: p.Organization, User: p.User, IsMember: true}
		})
	action(a, endpoint{pattern: "DELETE /orgs/{org}/members/{user}", summary: "Take a user out of an organization"}, ops.SetMember,
		func(p *memberPath) operation.Membership {
			return operation.Membership{Organization: p.Organization, User: p.User, IsMember: false}
		})
}
