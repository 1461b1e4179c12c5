package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/upstream"
)

var errScope = fmt.Errorf("%w, because this needs a scope that was not granted", upstream.ErrUnauthorized)

// A transport puts one grant's token on requests, which its caller keeps from
// being redirected to another origin.
type transport struct {
	service *Service
	base    http.RoundTripper
	key     vault.Key // of the user for whom it works
	owner   vault.Key // of the grant, which may be everyone's
	grant   atomic.Pointer[grant]
	// refusedGrant is a grant whose token the server refused right after it was
	// renewed. Renewing it again would not help.
	refusedGrant atomic.Pointer[grant]
}

// Transport returns the transport of a user whose grant is in r. If there is
// none it only notes what the server demands, for a later sign-in.
func (s *Service) Transport(base http.RoundTripper, key vault.Key, r vault.Record) http.RoundTripper {
	t := &transport{service: s, base: base, key: key, owner: key}
	t.owner.UserID = r.Owner
	t.grant.Store(grantOf(r))
	return t
}

// RoundTrip sends a request with the grant's token. It renews the token first
// if that is about to expire, and once more if the server answers 401.
func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	g := t.grant.Load()
	if g.refresh != "" && !g.RenewAt.IsZero() && time.Now().After(g.RenewAt) {
		if renewed, err := t.renew(req.Context(), g); err == nil { // Otherwise the old token may yet do.
			g = renewed
		}
	}
	resp, err := t.send(req, g)
	if err != nil || resp.StatusCode != http.StatusUnauthorized || g.refresh == "" || g == t.refusedGrant.Load() {
		return resp, err
	}
	// A request that was refused did not run, and may be sent again.
	resp.Body.Close()
	g, err = t.renew(req.Context(), g)
	if err != nil {
		return nil, err
	}
	req = req.WithContext(req.Context())
	if req.GetBody != nil {
		req.Body, err = req.GetBody()
		if err != nil {
			return nil, err
		}
	}
	resp, err = t.send(req, g)
	if err == nil && resp.StatusCode == http.StatusUnauthorized {
		t.refusedGrant.Store(g)
	}
	return resp, err
}

// send makes one attempt. It keeps the challenge in a refusal, for the next
// sign-in to start from.
func (t *transport) send(req *http.Request, g *grant) (*http.Response, error) {
	if g.access != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+g.access)
	}
	resp, err := t.base.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return resp, err
	}
	challenge := resp.Header.Values("Www-Authenticate")
	stepUp := resp.StatusCode == http.StatusForbidden && lacksScope(challenge)
	if stepUp || resp.StatusCode == http.StatusUnauthorized && challenge != nil {
		t.service.mu.Lock()
		t.service.challenges[t.key] = challenge
		t.service.mu.Unlock()
	}
	if stepUp {
		resp.Body.Close()
		return nil, errScope
	}
	return resp, nil
}

// lacksScope reports whether a WWW-Authenticate header says that the token
// needs another scope.
func lacksScope(header []string) bool {
	challenges, _ := oauthex.ParseWWWAuthenticate(header) // One that is malformed demands nothing.
	return slices.ContainsFunc(challenges, func(c oauthex.Challenge) bool {
		return strings.EqualFold(c.Scheme, "bearer") && c.Params["error"] == "insufficient_scope"
	})
}

// renew returns the grant that replaces a stale one. Concurrent callers share
// one refresh.
func (t *transport) renew(ctx context.Context, stale *grant) (*grant, error) {
	// A refresh token may work only once, so its answer must not be abandoned.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	renewed, err, _ := t.service.refreshes.Do(fmt.Sprint(t.owner), func() (any, error) { return t.service.refresh(ctx, t.owner, stale) })
	if err != nil {
		return nil, &upstream.RefusedError{Reason: "cannot renew the sign-in: " + err.Error()}
	}
	t.grant.Store(renewed.(*grant))
	return renewed.(*grant), nil
}

// refresh trades the stored refresh token, unless someone else has since stale
// was read, and stores the outcome before anyone can use it.
func (s *Service) refresh(ctx context.Context, key vault.Key, stale *grant) (g *grant, err error) {
	err = s.vault.WithLock(ctx, key, func() error { // A refresh token may work only once.
		g, err = s.refreshLocked(ctx, key, stale)
		return err
	})
	return g, err
}

// refreshLocked does the work of refresh, while its caller holds the lock on
// the record.
func (s *Service) refreshLocked(ctx context.Context, key vault.Key, stale *grant) (*grant, error) {
	record, err := s.vault.Get(ctx, key)
	g := grantOf(record)
	switch {
	case err != nil:
		return nil, err
	case g.Resource != stale.Resource: // signed out, or in somewhere else
		return &grant{}, nil
	case g.access != stale.access && (g.RenewAt.IsZero() || time.Now().Before(g.RenewAt)), g.refresh == "":
		return g, nil
	}
	// Of the library's ways to ask for a token, only this one can name the resource.
	request := clientcredentials.Config{ClientID: g.ClientID, ClientSecret: g.clientSecret, TokenURL: g.TokenURL, AuthStyle: g.AuthStyle,
		EndpointParams: g.refreshParameters()}
	client := &http.Client{Transport: s.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	switch refusal, refused := errors.AsType[*oauth2.RetrieveError](err); {
	case refused && slices.Contains([]string{"invalid_grant", "invalid_client", "unauthorized_client"}, refusal.ErrorCode):
		g.refresh = "" // Only a new sign-in helps.
	case refused:
		return nil, fmt.Errorf("the provider answered HTTP %s", refusal.Response.Status)
	case err != nil:
		return nil, err
	default:
		g.setToken(token)
	}
	return g, s.vault.Renew(ctx, key, g.toRecord(record))
}
