package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/upstream"
	"github.com/patchbay/patchbay/internal/upstream/oauth"
)

// OAuth returns the service whose callback ends a sign-in.
func (g *Gateway) OAuth() *oauth.Service { return g.oauth }

func (s *server) grantKey(user string) vault.Key {
	return vault.Key{Subject: s.id, UserID: user, Kind: oauth.Kind}
}

// canSignIn reports whether an entry leaves room for an OAuth token.
func canSignIn(entry *config.Server) bool {
	for name := range entry.Headers {
		if strings.EqualFold(name, "Authorization") {
			return false
		}
	}
	return entry.URL != ""
}

// offersSignIn reports whether there is reason to think that a server uses OAuth.
func (s *server) offersSignIn(user string) bool {
	return s.signsIn || canSignIn(&s.entry) && (s.entry.OAuth.ClientID != "" || !s.takesFields() && s.gateway.oauth.Challenged(s.grantKey(user)))
}

// transport returns what carries a user's requests to an expanded entry. A
// token goes only to the origin for which it was granted.
func (s *server) transport(base http.RoundTripper, entry *config.Server, user string, grant vault.Record) http.RoundTripper {
	if !canSignIn(entry) {
		return base
	}
	if grant.Audience != entry.Audience(s.name, config.LookupEnv) {
		grant = vault.Record{}
	}
	return s.gateway.oauth.Transport(base, s.grantKey(user), grant)
}

// Login starts an OAuth sign-in, and returns the address at which the caller
// agrees to it. From its first sign-in on, a server has a session for each user.
func (g *Gateway) Login(ctx context.Context, by *auth.Identity, a Account) (string, error) {
	s, key, err := g.accountToFill(by, a)
	if err != nil {
		return "", err
	}
	if s.disabled || s.quarantined {
		return "", fault.Conflict.Errorf("%q is disabled or quarantined, and so is not contacted", s.name)
	}
	entry, _, err := s.expand(ctx, key.UserID, s.dir())
	if err != nil {
		return "", fault.Conflict.Errorf("%q: %w", s.name, err)
	} else if !canSignIn(&entry) {
		return "", fault.Conflict.Errorf(`%q is a command, or has an Authorization header, so it does not use OAuth; see "patchbay credentials connect"`, s.name)
	}
	if !g.oauth.Challenged(s.grantKey(key.UserID)) {
		s.provoke(ctx, entry, key.UserID)
	}
	address, err := g.oauth.Begin(ctx, oauth.Login{
		Key: s.grantKey(key.UserID), Audience: entry.Audience(s.name, config.LookupEnv), Entry: entry,
		Label: fmt.Sprintf("%s is signed in to %s", map[bool]string{true: "Everyone", false: by.UserName}[a.Shared], s.name),
		Stored: func(ctx context.Context) error {
			defer g.release(ctx, s.name, key.UserID)
			return g.update(ctx, func(*roster) error {
				if err := g.db.SetServerSignsIn(ctx, s.id); !errors.Is(err, store.ErrNotFound) {
					return err
				}
				return errors.Join(errors.New("the server was removed"), g.vault.DeleteAllOf(ctx, s.id))
			})
		},
	})
	if err == nil && g.db.Shared() {
		err = g.claimLogin(ctx, oauth.OwnerClaim(by.UserID, a.Server), address)
	}
	return address, err
}

// claimLogin has the other replicas send the rest of a sign-in here.
func (g *Gateway) claimLogin(ctx context.Context, owner, address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	until := time.Now().Add(time.Hour)
	return errors.Join(g.db.Claim(ctx, owner, until), g.db.Claim(ctx, oauth.StateClaim(u.Query().Get("state")), until))
}

// provoke connects without a token, since the refusal says where to get one.
func (s *server) provoke(ctx context.Context, entry config.Server, user string) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(s.limits.ConnectTimeout))
	defer cancel()
	var base http.RoundTripper = s.gateway.transport
	if p := s.hostWhere(func(p *Project) bool { return p.Owner == user }); p != nil {
		base = p.Transport
	}
	spec := upstream.Spec{Entry: entry, Limits: s.limits, Transport: s.transport(base, &entry, user, vault.Record{}), Log: s.log}
	instance := upstream.Start(spec, nil, nil, func(*upstream.State) {})
	_, _ = instance.Await(ctx) // Without a refusal, discovery tries the well-known addresses.
	<-instance.Stop()
}

// FinishLogin waits for the outcome of the caller's sign-in. redirect, if not
// empty, is where their browser was sent when it could not reach the daemon.
func (g *Gateway) FinishLogin(ctx context.Context, by *auth.Identity, a Account, redirect string) error {
	s, key, err := g.account(by, a, auth.Own)
	if err != nil {
		return err
	}
	return g.oauth.Finish(ctx, s.grantKey(key.UserID), redirect)
}
