package oauth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// signInTimeout is how long a person has to sign in.
const signInTimeout = 10 * time.Minute

var (
	errShutdown      = errors.New("Patchbay is shutting down") //nolint:staticcheck // It is a name.
	errReplaced      = errors.New("it was cancelled, or started again")
	errUnknownSignIn = fault.NotFound.Errorf("this sign-in is unknown, finished or expired; start it again")
)

// A Login is a sign-in to start.
type Login struct {
	// Key is where the grant is stored, and Audience the only origin that gets it.
	Key      vault.Key
	Audience string
	// Entry has its variables expanded.
	Entry config.Server
	// Label says who signs in to what, for the page that ends the sign-in.
	Label string
	// Stored is called once the grant is stored, before anyone is told so.
	Stored func(context.Context) error
}

// An attempt is a sign-in that is under way, or has lately ended.
type attempt struct {
	Login
	cancel   context.CancelCauseFunc
	redirect chan url.Values
	urlReady chan struct{} // closed once url is set
	url      string
	state    string        // guarded by Service.mu; empty unless an answer is awaited
	done     chan struct{} // closed once err is set
	err      error
	resource string
}

// Begin starts a sign-in in place of any earlier one of the same key, and
// returns the address at which its user agrees to it.
func (s *Service) Begin(ctx context.Context, l Login) (string, error) {
	a := &attempt{Login: l, redirect: make(chan url.Values, 1), urlReady: make(chan struct{}), done: make(chan struct{})}
	life, expire := context.WithTimeoutCause(context.WithoutCancel(ctx), signInTimeout, fmt.Errorf("it was not finished within %s", signInTimeout))
	life, a.cancel = context.WithCancelCause(life)
	s.mu.Lock()
	if earlier := s.attempts[l.Key]; earlier != nil {
		earlier.cancel(errReplaced)
	}
	s.attempts[l.Key] = a
	if s.closed {
		a.cancel(errShutdown)
	}
	s.wg.Go(func() {
		defer expire()
		if err := s.authorize(life, a); err != nil {
			a.err = fault.Conflict.Errorf("the sign-in failed: %w", s.vault.Secrets().Error(err))
		}
		close(a.done)
		<-life.Done() // Until then Finish can ask how it went.
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.attempts[l.Key] == a {
			delete(s.attempts, l.Key)
		}
	})
	s.mu.Unlock()
	select {
	case <-a.urlReady:
		return a.url, nil
	case <-a.done:
		return "", a.err
	case <-ctx.Done():
		a.cancel(context.Cause(ctx))
		return "", context.Cause(ctx)
	}
}

// authorize takes an attempt from discovery to a stored grant.
func (s *Service) authorize(ctx context.Context, a *attempt) error {
	before, err := s.vault.Get(ctx, a.Key)
	if err != nil && !errors.Is(err, vault.ErrUnreadable) {
		return err
	}
	// The address goes to the authorization server, so it must hold no key.
	address, err := url.Parse(a.Entry.URL)
	if err != nil {
		return errors.New("the URL is not valid")
	}
	address.User, address.RawQuery, address.Fragment = nil, "", ""
	found := &discovery{base: s.transport, settings: a.Entry.OAuth, server: address}

	var g grant
	cfg := s.handlerConfig(a.Entry.OAuth, found)
	cfg.AuthorizationCodeFetcher = func(ctx context.Context, args *sdk.AuthorizationArgs) (*sdk.AuthorizationResult, error) {
		if err := found.problem(); err != nil {
			return nil, err
		}
		return s.awaitRedirect(ctx, a, args.URL, found)
	}
	cfg.ScopeFilter = func(demanded []string) []string {
		return s.scopes(a, demanded, before)
	}
	cfg.NewTokenSource = func(_ context.Context, c *oauth2.Config, t *oauth2.Token) (oauth2.TokenSource, error) {
		g = grant{
			clientSecret: c.ClientSecret,
			ClientID:     c.ClientID,
			TokenURL:     c.Endpoint.TokenURL,
			AuthStyle:    c.Endpoint.AuthStyle,
			Resource:     a.resource,
			Scopes:       c.Scopes,
		}
		g.OmitResource = bool(a.Entry.OAuth.OmitResource)
		g.setToken(t)
		return oauth2.StaticTokenSource(t), nil
	}
	handler, err := sdk.NewAuthorizationCodeHandler(cfg)
	if err != nil {
		return err
	}
	refusal := &http.Response{StatusCode: http.StatusUnauthorized, Header: http.Header{"Www-Authenticate": s.challenge(a.Key)}, Body: http.NoBody}
	if err := handler.Authorize(ctx, &http.Request{URL: address}, refusal); err != nil {
		if a.url == "" && found.problem() == nil && strings.Contains(err.Error(), "regist") {
			return fmt.Errorf(`%w; if the server uses OAuth, register %s with its provider, and put "oauth": {"clientId": …, `+
				`"clientSecret": …} in the entry`, err, cfg.RedirectURL)
		}
		return found.explain(err)
	}
	if err := s.vault.Put(ctx, a.Key, g.toRecord(vault.Record{Audience: a.Audience})); err != nil {
		return err
	}
	return a.Stored(ctx)
}

// handlerConfig offers every way to get a client that the entry allows. A
// dynamic client is registered for each sign-in, so none is ever out of date.
func (s *Service) handlerConfig(o config.OAuth, transport http.RoundTripper) *sdk.AuthorizationCodeHandlerConfig {
	metadata := s.Metadata().ClientRegistrationMetadata
	metadata.TokenEndpointAuthMethod = "" // The authorization server chooses.
	cfg := &sdk.AuthorizationCodeHandlerConfig{
		RedirectURL: s.url + CallbackPath, RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		Client:                          &http.Client{Transport: transport, Timeout: requestTimeout},
		DynamicClientRegistrationConfig: &sdk.DynamicClientRegistrationConfig{Metadata: &metadata},
	}
	if o.ClientMetadataURL != "" {
		cfg.ClientIDMetadataDocumentConfig = &sdk.ClientIDMetadataDocumentConfig{URL: o.ClientMetadataURL}
	}
	if o.ClientID != "" {
		cfg.PreregisteredClient = &oauthex.ClientCredentials{ClientID: string(o.ClientID), Issuer: o.Issuer}
		if o.ClientSecret != "" {
			cfg.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: string(o.ClientSecret)}
		}
	}
	return cfg
}

// scopes returns what to ask for: the entry's choice or else the server's. To
// step up is to add to what was granted before.
func (s *Service) scopes(a *attempt, demanded []string, before vault.Record) []string {
	scopes := demanded
	if len(a.Entry.OAuth.Scopes) > 0 {
		scopes = a.Entry.OAuth.Scopes
	}
	if lacksScope(s.challenge(a.Key)) && before.Audience == a.Audience {
		scopes = slices.Concat(scopes, demanded, grantOf(before).Scopes)
	}
	return slices.Compact(slices.Sorted(slices.Values(scopes)))
}

// awaitRedirect publishes the address of an attempt, and waits for its answer.
func (s *Service) awaitRedirect(ctx context.Context, a *attempt, address string, found *discovery) (*sdk.AuthorizationResult, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("the authorization endpoint is not a web address")
	}
	parameters := u.Query()
	a.resource = found.setResource(parameters)
	u.RawQuery = parameters.Encode()
	a.url = u.String()
	s.setState(a, parameters.Get("state"))
	defer s.setState(a, "")
	close(a.urlReady)
	select {
	case query := <-a.redirect:
		if query.Get("code") == "" {
			reason := strings.Trim(query.Get("error")+": "+query.Get("error_description"), ": ")
			return nil, fmt.Errorf("the provider answered %.200q", cmp.Or(reason, "no code"))
		}
		return &sdk.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: query.Get("iss")}, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *Service) setState(a *attempt, state string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a.state = state
}

// deliverRedirect hands the query of a redirect to the attempt whose state it
// has, and returns that attempt or nil. Each state works once. If only is not
// nil, no other attempt is considered.
func (s *Service) deliverRedirect(query url.Values, only *attempt) *attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.attempts {
		if a.state != "" && a.state == query.Get("state") && (only == nil || only == a) {
			a.state = ""
			a.redirect <- query
			return a
		}
	}
	return nil
}

func (a *attempt) wait(ctx context.Context) error {
	select {
	case <-a.done:
		return a.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Callback finishes the sign-in that a browser was redirected from, and
// returns its label.
func (s *Service) Callback(ctx context.Context, query url.Values) (string, error) {
	a := s.deliverRedirect(query, nil)
	if a == nil {
		return "", errUnknownSignIn
	}
	return a.Label, a.wait(ctx)
}

// Finish waits for the outcome of a key's sign-in. redirect, if not empty, is
// the address at which a browser that cannot reach the daemon has ended up.
func (s *Service) Finish(ctx context.Context, key vault.Key, redirect string) error {
	s.mu.Lock()
	a := s.attempts[key]
	s.mu.Unlock()
	if a == nil {
		return errUnknownSignIn
	}
	if redirect != "" {
		var delivered *attempt
		if u, err := url.Parse(strings.TrimSpace(redirect)); err == nil {
			delivered = s.deliverRedirect(u.Query(), a)
		}
		if delivered == nil {
			return fault.Invalid.Errorf("that address does not finish this sign-in; paste all of the one that starts with %s", s.url+CallbackPath)
		}
	}
	return a.wait(ctx)
}

// StateClaim names a sign-in among replicas by the state in its redirect.
func StateClaim(state string) string {
	return fmt.Sprintf("oauth state %x", sha256.Sum256([]byte(state)))
}

// OwnerClaim names a sign-in among replicas by who began it, and to what.
func OwnerClaim(userID, server string) string {
	return fmt.Sprintf("oauth login %s %q", userID, server)
}
