package web

import (
	"maps"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

func (d *dashboard) accessRoutes() {
	access := []*wake.Signal{d.Auth.Changed()}
	d.page("/settings/tokens", auth.Read, func(r request) (page, error) {
		tokens, err := d.Auth.Tokens(r.Context(), r.by)
		profiles := append([]option{{"", "Every tool"}}, optionsOf(slices.Sorted(maps.Keys(d.Gateway.Config().Profiles))...)...)
		return page{title: "Tokens", body: tokensPage(tokens, profiles), watch: access}, err
	})
	d.action("/settings/tokens", auth.Own, d.createToken)
	d.action("/settings/tokens/{id}/revoke", auth.Own, func(r request) (outcome, error) {
		return outcome{Notice: "Revoked the token"}, d.Auth.RevokeToken(r.Context(), r.by, r.PathValue("id"))
	})
	d.page("/settings/users", auth.Audit, func(r request) (page, error) {
		users, err := d.Auth.Users(r.Context(), r.by)
		return page{title: "Users", body: usersPage(users), watch: access}, err
	})
	d.action("/settings/users", auth.Administer, func(r request) (outcome, error) {
		p, err := d.Auth.CreateUser(r.Context(), r.by, r.field("name"), store.Role(r.field("role")), auth.DefaultOrganization)
		return outcome{Notice: "Added " + p.Name + ". A token lets them sign in."}, err
	})
	d.action("/settings/users/{id}/role", auth.Administer, func(r request) (outcome, error) {
		return outcome{}, errorOf(d.Auth.SetRole(r.Context(), r.by, r.PathValue("id"), store.Role(r.field("role"))))
	})
	d.action("/settings/users/{id}/delete", auth.Administer, func(r request) (outcome, error) {
		return outcome{}, d.Auth.DeleteUser(r.Context(), r.by, r.PathValue("id"))
	})
}

func (d *dashboard) createToken(r request) (outcome, error) {
	req := auth.TokenRequest{User: r.field("user"), Name: r.field("name"), Scope: store.Scope{Agent: r.field("agent") != ""}}
	if profile := r.field("profile"); profile != "" {
		if err := d.Gateway.Fleet.Roster().Policy.CheckProfile(profile); err != nil {
			return outcome{}, err
		}
		req.Scope.Profiles = []string{profile}
	}
	if text := r.field("lifetime"); text != "" {
		lifetime, err := config.ParseDuration(text)
		if err != nil {
			return outcome{}, fault.Invalid.Errorf("the lifetime: %w", err)
		}
		req.Lifetime = time.Duration(lifetime)
	}
	secret, _, err := d.Auth.CreateToken(r.Context(), r.by, req)
	return outcome{result: newToken(secret)}, err
}
