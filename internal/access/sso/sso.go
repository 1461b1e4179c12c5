// Package sso signs people and MCP clients in through a company's OpenID
// Connect provider, and maps its groups to roles.
package sso

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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
	// Without it nobody signs in here, and only the provider's access tokens are accepted.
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

// isAudience reports whether a token's audience is this installation.
func (s *Service) isAudience(audience string) bool {
	_, isOurs := auth.RouteOfResource(s.URL, audience)
	return isOurs || slices.Contains(s.Audiences, audience)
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

func (s *Service) enroller() auth.Enroller { return auth.Enroller{DB: s.DB, Auth: s.Auth} }

// userFromClaims returns the user whom claims name, with the role and the organizations that their groups give.
// isSignIn says that the claims come from a sign-in just now, and not from an access token, which may be old.
func (s *Service) userFromClaims(ctx context.Context, c claims, isSignIn bool) (store.User, error) {
	if c.text("sub") == "" {
		return store.User{}, fault.Unauthenticated.Errorf("the token does not say who holds it")
	}
	groups := c[s.groupsClaim()]
	role, isAdmitted := s.roleOf(stringsOfClaim(groups))
	if !isAdmitted {
		return store.User{}, s.turnAway(ctx, c, isSignIn)
	}
	u, err := s.enrol(ctx, c, role)
	if err != nil {
		return u, err
	}
	// An access token may be older than a demotion, so it can lower a role and never raise one.
	groupsGiveRoles := len(s.AdminGroups)+len(s.AuditorGroups)+len(s.MemberGroups) > 0
	isDemotion := groups != nil && slices.Index(rolesByRank, role) < slices.Index(rolesByRank, u.Role)
	if groupsGiveRoles && role != u.Role && (isSignIn || isDemotion) {
		u, err = s.enroller().SetRole(ctx, u, role)
		if err != nil {
			return u, err
		}
	}
	return s.syncOrganizations(ctx, u, c, isSignIn)
}

// turnAway returns the refusal of someone who is in no admitted group. They may
// have sessions from before, so they first lose the organizations of the groups that they have left.
func (s *Service) turnAway(ctx context.Context, c claims, isSignIn bool) error {
	if known, err := s.DB.UserByIdentity(ctx, s.Issuer, c.text("sub")); err == nil {
		if _, err := s.syncOrganizations(ctx, known, c, isSignIn); err != nil {
			return err
		}
	}
	return fault.Forbidden.Errorf("you are in none of the groups that may use this Patchbay; ask an admin")
}

// enrol finds the user whom claims name, or creates them with a role. It also stores the name and the address for their commits.
func (s *Service) enrol(ctx context.Context, c claims, role store.Role) (store.User, error) {
	subject, email := c.text("sub"), strings.ToLower(c.text("email"))
	verified := strings.Trim(string(c["email_verified"]), `"`) // Some providers send it as a string.
	if verified == "false" {
		email = ""
	}
	// Some providers' subjects, such as "auth0|42", are not names as they stand.
	subjectAsName := strings.NewReplacer("|", "-", ":", "-", "/", "-", "=", "").Replace(subject)
	u, err := s.enroller().Enrol(ctx, auth.Claim{
		Issuer:       s.Issuer,
		Subject:      subject,
		Role:         role,
		Name:         cmp.Or(email, c.text("preferred_username"), subjectAsName),
		NameVerified: email != "" && verified == "true",
	})
	if err != nil {
		return u, err
	}
	fullName := cmp.Or(c.text("name"), strings.TrimSpace(c.text("given_name")+" "+c.text("family_name")))
	return u, s.DB.SetClaimedAuthor(ctx, s.Issuer, subject, store.Author{Name: strings.ReplaceAll(fullName, "\x00", ""), Email: email})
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
