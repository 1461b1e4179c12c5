// Package sso signs people and MCP clients in through a company's OpenID
// Connect provider, and maps its groups to roles.
package sso

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// Settings say which provider to trust, and how to read its tokens.
type Settings struct {
	Issuer string
	// ClientID is Patchbay's own, for the dashboard and `patchbay login`.
	// Without it only MCP clients sign in.
	ClientID, ClientSecret string
	// Scopes are asked for beside openid, profile and email.
	Scopes []string
	// Audiences name Patchbay in access tokens, as its own URLs always do.
	Audiences []string
	// GroupsClaim defaults to "groups".
	GroupsClaim string
	// With no MemberGroups, everyone whom the provider signs in is a member.
	AdminGroups, AuditorGroups, MemberGroups []string
	// Organizations are each GROUP=ORG: the group's members are in that organization.
	Organizations []string
}

// A Service is Patchbay's side of the sign-ins. It keeps no state between
// requests, so any replica can take any step.
type Service struct {
	Settings
	// URL is where people and clients reach Patchbay.
	URL   string
	DB    *store.DB
	Auth  *auth.Service
	Vault *vault.Vault

	provider atomic.Pointer[oidc.Provider]
}

// Mount adds the routes, none of which needs a token.
func (s *Service) Mount(mux *http.ServeMux) {
	if s.ClientID != "" {
		mux.Handle("GET "+LoginPath, s.handler(s.startSignIn))
		mux.Handle("GET "+callbackPath, s.handler(s.finishSignIn))
		mux.Handle("POST "+TokenPath, s.handler(s.redeemCode))
	}
}

func withClient(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, &http.Client{Timeout: 15 * time.Second})
}

// discover reads the provider's configuration on first use, so that the daemon
// can start while the provider is down.
func (s *Service) discover(ctx context.Context) (*oidc.Provider, error) {
	if p := s.provider.Load(); p != nil {
		return p, nil
	}
	p, err := oidc.NewProvider(withClient(ctx), s.Issuer)
	if err != nil {
		slog.Error("cannot read the sign-in provider's configuration", "issuer", s.Issuer, "error", err)
		return nil, fault.Unavailable.Errorf("the sign-in provider at %s is not answering as it should; Patchbay's log has the cause", s.Issuer)
	}
	s.provider.Store(p)
	return p, nil
}

// AllScopes returns the scopes to ask the provider for.
func (s *Settings) AllScopes() []string {
	return append([]string{oidc.ScopeOpenID, "profile", "email"}, s.Scopes...)
}

func isMCP(path string) bool { return path == "/mcp" || strings.HasPrefix(path, "/mcp/") }

// isAudience reports whether a token's audience is this installation.
func (s *Service) isAudience(audience string) bool {
	path, ours := strings.CutPrefix(audience, s.URL)
	return ours && (path == "" || path == "/" || isMCP(path)) || slices.Contains(s.Audiences, audience)
}

// Verify implements auth.Provider.
func (s *Service) Verify(ctx context.Context, raw string) (u store.User, expiry time.Time, err error) {
	p, err := s.discover(ctx)
	if err != nil {
		return u, expiry, err
	}
	token, err := p.Verifier(&oidc.Config{SkipClientIDCheck: true}).Verify(ctx, raw)
	switch {
	case errors.As(err, new(*oidc.TokenExpiredError)):
		return u, expiry, fault.Unauthenticated.Errorf("the token has expired")
	case err != nil:
		return u, expiry, fault.Unauthenticated.Errorf("the token could not be verified as one from %s", s.Issuer)
	case !slices.ContainsFunc(token.Audience, s.isAudience):
		return u, expiry, fault.Unauthenticated.Errorf("the token is for %.200q, and not for %s/mcp", token.Audience, s.URL)
	}
	u, err = s.userFromClaims(ctx, claimsOf(token), false)
	return u, token.Expiry, err
}

// rolesByRank has the roles from the least to the most that they may do.
var rolesByRank = []store.Role{store.RoleAuditor, store.RoleMember, store.RoleAdmin}

// claims are what the provider says of someone. Which member has the groups is a setting.
type claims map[string]json.RawMessage

// claimsOf reads a token, or an answer of the UserInfo endpoint.
func claimsOf(source interface{ Claims(any) error }) (c claims) {
	_ = source.Claims(&c) // Then they name nobody.
	return c
}

func (c claims) text(name string) string { return cmp.Or(stringsOfClaim(c[name])...) }

func (s *Service) groupsClaim() string { return cmp.Or(s.GroupsClaim, "groups") }

// userFromClaims returns the user whom claims name, with the role that their groups give. Only a
// fresh sign-in raises a role, since an access token may be older than a demotion.
func (s *Service) userFromClaims(ctx context.Context, c claims, fresh bool) (store.User, error) {
	if c.text("sub") == "" {
		return store.User{}, fault.Unauthenticated.Errorf("the token does not say who holds it")
	}
	listed := c[s.groupsClaim()]
	role, ok := s.roleOf(stringsOfClaim(listed))
	if !ok {
		// Someone who is turned away may have sessions from before, which must lose their organizations.
		if known, err := s.DB.UserByIdentity(ctx, s.Issuer, c.text("sub")); err == nil {
			if _, err := s.syncOrganizations(ctx, known, c, fresh); err != nil {
				return store.User{}, err
			}
		}
		return store.User{}, fault.Forbidden.Errorf("you are in none of the groups that may use this Patchbay; ask an admin")
	}
	email, verified := strings.ToLower(c.text("email")), strings.Trim(string(c["email_verified"]), `"`)
	if verified == "false" {
		email = ""
	}
	// Some providers' subjects, such as "auth0|42", are not names as they stand.
	subject := strings.NewReplacer("|", "-", ":", "-", "/", "-", "=", "").Replace(c.text("sub"))
	u, err := s.Auth.Enrol(ctx, auth.Claim{Issuer: s.Issuer, Subject: c.text("sub"), Role: role,
		Name: cmp.Or(email, c.text("preferred_username"), subject), NameVerified: email != "" && verified == "true"})
	if err == nil {
		fullName := cmp.Or(c.text("name"), strings.TrimSpace(c.text("given_name")+" "+c.text("family_name")))
		err = s.DB.SetClaimedAuthor(ctx, s.Issuer, c.text("sub"), store.Author{Name: strings.ReplaceAll(fullName, "\x00", ""), Email: email})
	}
	mapped := len(s.AdminGroups)+len(s.AuditorGroups)+len(s.MemberGroups) > 0
	lower := listed != nil && slices.Index(rolesByRank, role) < slices.Index(rolesByRank, u.Role)
	if err == nil && mapped && role != u.Role && (fresh || lower) {
		u.Role, err = role, s.DB.SetRole(ctx, u.ID, role)
		if err == nil {
			s.Auth.NoteChange(u, "users/role", fmt.Sprintf("%s, as %s, by their groups", u.Name, role))
		}
	}
	if err != nil {
		return u, err
	}
	return s.syncOrganizations(ctx, u, c, fresh)
}

// roleOf returns the highest role that the groups give, or false if they give
// none.
func (s *Service) roleOf(groups []string) (store.Role, bool) {
	in := func(set []string) bool {
		return slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(set, group) })
	}
	switch {
	case in(s.AdminGroups):
		return store.RoleAdmin, true
	case in(s.AuditorGroups):
		return store.RoleAuditor, true
	}
	return store.RoleMember, len(s.MemberGroups) == 0 || in(s.MemberGroups)
}

// stringsOfClaim reads a claim that is a string or a list of them.
func stringsOfClaim(claim json.RawMessage) (list []string) {
	var one string
	if err := json.Unmarshal(claim, &one); err == nil {
		return []string{one}
	}
	_ = json.Unmarshal(claim, &list) // Anything else says nothing.
	return list
}
