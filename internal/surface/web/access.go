package web

import (
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

func (d *dashboard) accessRoutes() {
	tokens, users := d.ops.Tokens, d.ops.Users
	d.page("/settings/tokens", tokens.List.Declaration, d.tokensPage)
	d.action("/settings/tokens", tokens.Create.Declaration, func(r request) (outcome, error) {
		created, err := do(r, tokens.Create, operation.NewToken{
			User:      r.field("user"),
			Name:      r.field("name"),
			Agent:     r.isChecked("agent"),
			Profile:   r.field("profile"),
			ExpiresIn: r.field("lifetime"),
		})
		return outcome{result: newToken(created)}, err
	})
	form(d, "/settings/tokens/{id}/revoke", tokens.Revoke, "Revoked the token",
		func(r request) operation.TokenID { return operation.TokenID{ID: r.PathValue("id")} })

	d.page("/settings/users", users.List.Declaration, func(r request) (page, error) {
		all, err := read(r, users.List, none)
		if err != nil {
			return page{}, err
		}
		workspaces, err := read(r, users.Workspaces, none)
		return page{title: "Users", body: usersPage(all, workspaces), watch: []*wake.Signal{d.ops.Changes.Access, d.ops.Changes.Workspaces}}, err
	})
	d.action("/settings/users", users.Create.Declaration, func(r request) (outcome, error) {
		user := operation.NewUser{Name: r.field("name"), Role: store.Role(r.field("role")), Organization: r.field("organization")}
		added, err := do(r, users.Create, user)
		return outcome{Notice: "Added " + added.Name + ". A token lets them sign in."}, err
	})
	form(d, "/settings/users/{id}/role", users.SetRole, "",
		func(r request) operation.RoleChange {
			return operation.RoleChange{User: r.PathValue("id"), Role: store.Role(r.field("role"))}
		})
	userInPath := func(r request) operation.UserRef { return operation.UserRef{User: r.PathValue("id")} }
	form(d, "/settings/users/{id}/disable", users.Disable, "Disabled the user", userInPath)
	form(d, "/settings/users/{id}/enable", users.Enable, "Enabled the user, who has to sign in again", userInPath)
	form(d, "/settings/users/{id}/delete", users.Delete, "", func(r request) operation.UserDeletion {
		// The field "heir" is sent only with "transfer:".
		return operation.UserDeletion{User: r.PathValue("id"), Workspaces: r.field("workspaces") + r.field("heir")}
	})
}

func (d *dashboard) tokensPage(r request) (page, error) {
	tokens, err := read(r, d.ops.Tokens.List, none)
	if err != nil {
		return page{}, err
	}
	profiles, err := read(r, d.ops.Tokens.Profiles, none)
	choices := append([]option{{label: "Every tool"}}, optionsOf(profiles...)...)
	return page{title: "Tokens", body: tokensPage(tokens, choices), watch: []*wake.Signal{d.ops.Changes.Access, d.ops.Changes.NewTokens}}, err
}
