package api

import (
	"context"
	"net/http"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/store"
)

// A NewUser is a user to add.
type NewUser struct {
	Name         string     `json:"name"`
	Role         store.Role `json:"role,omitempty" enum:"admin,member,auditor" doc:"Defaults to member."`
	Organization string     `json:"organization,omitempty" doc:"Defaults to the default organization."`
}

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

func (a *API) userRoutes() {
	route(a, op{pattern: "GET /me", right: auth.Read, summary: "Describe the caller"},
		func(ctx context.Context, by *auth.Identity, _ *none) (auth.Person, error) { return a.Auth.Me(ctx, by) })
	route(a, op{pattern: "GET /users", right: auth.Audit, summary: "List the users"},
		func(ctx context.Context, by *auth.Identity, in *Paging) (list UserList, err error) {
			if list.Users, err = a.Auth.Users(ctx, by); err == nil {
				list.Users, list.Page, err = page(list.Users, *in, func(p auth.Person) string { return p.ID })
			}
			return list, err
		})
	route(a, op{pattern: "POST /users", right: auth.Administer, summary: "Add a user", status: http.StatusCreated},
		func(ctx context.Context, by *auth.Identity, in *body[NewUser]) (auth.Person, error) {
			return a.Auth.CreateUser(ctx, by, in.Body.Name, in.Body.Role, in.Body.Organization)
		})
	route(a, op{pattern: "PATCH /users/{user}", right: auth.Administer, summary: "Change a user's role"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			UserPath
			Body UserChange
		}) (auth.Person, error) {
			return a.Auth.SetRole(ctx, by, in.User, in.Body.Role)
		})
	action(a, op{pattern: "DELETE /users/{user}", right: auth.Administer, summary: "Delete a user with their tokens and credentials"},
		func(ctx context.Context, by *auth.Identity, in *UserPath) error {
			return a.Auth.DeleteUser(ctx, by, in.User)
		})
}

func (a *API) organizationRoutes() {
	route(a, op{pattern: "GET /orgs", right: auth.Read, summary: "List organizations"},
		func(ctx context.Context, by *auth.Identity, in *Paging) (list OrganizationList, err error) {
			if list.Organizations, err = a.Auth.Organizations(ctx, by); err == nil {
				list.Organizations, list.Page, err = page(list.Organizations, *in, func(o store.Organization) string { return o.ID })
			}
			return list, err
		})
	route(a, op{pattern: "POST /orgs", right: auth.Administer, summary: "Add an organization", status: http.StatusCreated},
		func(ctx context.Context, by *auth.Identity, in *body[NewOrganization]) (store.Organization, error) {
			return a.Auth.CreateOrganization(ctx, by, in.Body.Name)
		})
	action(a, op{pattern: "DELETE /orgs/{org}", right: auth.Administer, summary: "Delete an organization that has no members"},
		func(ctx context.Context, by *auth.Identity, in *OrganizationPath) error {
			return a.Auth.DeleteOrganization(ctx, by, in.Organization)
		})
	for method, summary := range map[string]string{http.MethodPut: "Put a user in an organization", http.MethodDelete: "Take a user out of an organization"} {
		action(a, op{pattern: method + " /orgs/{org}/members/{user}", right: auth.Administer, summary: summary},
			func(ctx context.Context, by *auth.Identity, in *struct {
				OrganizationPath
				UserPath
			}) error {
				return a.Auth.SetMember(ctx, by, in.Organization, in.User, method == http.MethodPut)
			})
	}
}
