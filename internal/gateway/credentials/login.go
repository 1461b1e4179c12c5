package credentials

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/upstream"
	"github.com/patchbay/patchbay/internal/upstream/oauth"
)

// loginClaimLifetime is how long other replicas send the rest of a sign-in to
// the one that began it.
const loginClaimLifetime = time.Hour

// OAuth returns the service whose callback ends a sign-in.
func (c *Service) OAuth() *oauth.Service { return c.oauth }

// canSignIn reports whether an entry leaves room for an OAuth token: it has a
// URL, and no Authorization header of its own.
func canSignIn(entry *config.Server) bool {
	for name := range entry.Headers {
		if strings.EqualFold(name, "Authorization") {
			return false
		}
	}
	return entry.URL != ""
}

// offersSignIn reports whether there is reason to think that a server uses OAuth.
func (c *Service) offersSignIn(s Server, user string) bool {
	switch {
	case s.SignsIn:
		return true
	case !canSignIn(s.Entry):
		return false
	case s.Entry.OAuth.ClientID != "":
		return true
	}
	return !s.takesFields() && c.oauth.Challenged(s.grantKey(user))
}

// Transport wraps base so that requests to a filled entry carry the user's
// OAuth token. A token goes only to the origin for which it was granted.
func (c *Service) Transport(base http.RoundTripper, s Server, filled *config.Server, user string, loaded UserCredentials) http.RoundTripper {
	if !canSignIn(filled) {
		return base
	}
	grant := loaded.grant
	if grant.Audience != filled.Audience(s.Name, config.LookupEnv) {
		grant = vault.Record{}
	}
	return c.oauth.Transport(base, s.grantKey(user), grant)
}

// A Login is a request to sign in to a server with OAuth.
type Login struct {
	Server Server
	// User is whose grant it will be, which may be vault.Everyone.
	User string
	// Label tells the person, at the end, who is now signed in to what.
	Label string
	// Dir is the directory that stands for the project in the entry.
	Dir string
	// Connection says how the server is reached. Its Entry is left empty.
	Connection upstream.Spec
	// Claim is the name by which other replicas find the sign-in.
	Claim string
	// Stored is called once the grant is in the vault.
	Stored func(context.Context) error
}

// BeginLogin starts a sign-in, and returns the address at which a person agrees to it.
func (c *Service) BeginLogin(ctx context.Context, login Login) (string, error) {
	s := login.Server
	entry, _, err := c.Fill(ctx, s, login.User, login.Dir)
	if err != nil {
		return "", fault.Conflict.Errorf("%q: %w", s.Name, err)
	}
	if !canSignIn(&entry) {
		return "", fault.Conflict.Errorf(
			`%q is a command, or has an Authorization header, so it does not use OAuth; see "patchbay credentials connect"`, s.Name)
	}
	if !c.oauth.Challenged(s.grantKey(login.User)) {
		c.fetchAuthChallenge(ctx, login, entry)
	}
	address, err := c.oauth.Begin(ctx, oauth.Login{
		Key:      s.grantKey(login.User),
		Audience: entry.Audience(s.Name, config.LookupEnv),
		Entry:    entry,
		Label:    login.Label,
		Stored:   login.Stored,
	})
	if err == nil && c.db.Shared() {
		err = c.claimLogin(ctx, login.Claim, address)
	}
	return address, err
}

// fetchAuthChallenge connects without a token, so that the server answers 401
// with the WWW-Authenticate header that OAuth discovery starts from. The
// transport keeps that header.
func (c *Service) fetchAuthChallenge(ctx context.Context, login Login, entry config.Server) {
	spec := login.Connection
	spec.Entry = entry
	spec.Entry.HeadersCommand = "" // It would fetch a token.
	spec.Transport = c.Transport(spec.Transport, login.Server, &entry, login.User, UserCredentials{})
	ctx, cancel := context.WithTimeout(ctx, time.Duration(spec.Limits.ConnectTimeout))
	defer cancel()
	instance := upstream.Start(spec, nil, nil, func(*upstream.State) {})
	_, _ = instance.Await(ctx) // Without a challenge, discovery tries the well-known addresses.
	<-instance.Stop()
}

// claimLogin has the other replicas send the rest of a sign-in to this one:
// the wait for its outcome, and the browser's callback.
func (c *Service) claimLogin(ctx context.Context, claim, address string) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return err
	}
	until := time.Now().Add(loginClaimLifetime)
	callback := oauth.StateClaim(parsed.Query().Get("state"))
	return errors.Join(c.db.Claim(ctx, claim, until), c.db.Claim(ctx, callback, until))
}

// FinishLogin waits for the outcome of a user's sign-in. redirect, if not
// empty, is where their browser was sent when it could not reach the daemon.
func (c *Service) FinishLogin(ctx context.Context, s Server, user, redirect string) error {
	return c.oauth.Finish(ctx, s.grantKey(user), redirect)
}
