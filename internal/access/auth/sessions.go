package auth

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	sessionLifetime = 30 * 24 * time.Hour
	linkLifetime    = 5 * time.Minute
)

// The reasons for which a browser is not let in.
var (
	ErrCrossSite = fault.Forbidden.Errorf("this request did not come from the dashboard's own pages")
	ErrLinkSpent = fault.Unauthenticated.Errorf(`this link has been used or has expired; run "patchbay open" for a new one`)
)

// A SignIn is a further way to sign in. The sign-in page links to Path, with
// the page to return to in the parameter "next".
type SignIn struct{ Label, Path string }

// Tell says how a sign-in at a provider ended: as a page to a browser, and
// otherwise as text.
func (s *Service) Tell(w http.ResponseWriter, r *http.Request, status int, message string) {
	if s.Page != nil && strings.Contains(r.Header.Get("Accept"), "text/html") {
		s.Page(w, r, status, message)
	} else {
		http.Error(w, "Patchbay: "+message, status)
	}
}

// CreateLink returns a code with which one browser can soon sign in as the caller.
func (s *Service) CreateLink(ctx context.Context, by *Identity) (string, error) {
	return s.issueChild(ctx, by, store.LinkToken, linkLifetime)
}

// RedeemLink spends a link's code on a session.
func (s *Service) RedeemLink(w http.ResponseWriter, r *http.Request, code string) error {
	by, err := s.authenticate(r.Context(), store.LinkToken, code)
	if err == nil { // Of two who race, only one deletes it.
		err = s.db.DeleteToken(r.Context(), by.TokenID, "")
	}
	if errors.Is(err, ErrRevoked) || errors.Is(err, store.ErrNotFound) {
		return ErrLinkSpent
	} else if err != nil {
		return err
	}
	return s.StartSession(w, r, by)
}

// StartSession signs a browser in as someone whom the caller has authenticated.
// The session keeps their limits, and ends no later than their token, if any.
func (s *Service) StartSession(w http.ResponseWriter, r *http.Request, as *Identity) error {
	secret, err := s.issueChild(r.Context(), as, store.SessionToken, sessionLifetime)
	if err == nil {
		s.setCookie(w, r, secret, int(sessionLifetime.Seconds()))
	}
	return err
}

// EndSession signs a browser out, on every replica.
func (s *Service) EndSession(w http.ResponseWriter, r *http.Request) error {
	by, err := s.identifyBrowser(r)
	if err == nil {
		err = s.db.DeleteToken(r.Context(), by.TokenID, "")
	}
	if err != nil && fault.KindOf(err) != fault.Unauthenticated && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	s.setCookie(w, r, "", -1)
	return nil
}

// issueChild makes a link's or a session's token, which ends with the token that it is made from.
func (s *Service) issueChild(ctx context.Context, from *Identity, kind store.TokenKind, lifetime time.Duration) (string, error) {
	if err := s.db.PruneSessions(ctx); err != nil {
		return "", err
	}
	t := store.Token{UserID: from.UserID, Kind: kind, ParentID: from.bearerID, Scope: from.Scope, ExpiresAt: time.Now().Add(lifetime)}
	if !from.bearerExpiry.IsZero() && from.bearerExpiry.Before(t.ExpiresAt) {
		t.ExpiresAt = from.bearerExpiry
	}
	secret, _, err := s.Issue(ctx, t)
	return secret, err
}

// setCookie uses Lax, not Strict, so that a browser that comes back from an
// identity provider is signed in.
func (s *Service) setCookie(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{Name: cookieName(r), Value: value, Path: "/", MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: s.HTTPS || r.TLS != nil})
}

// cookieName has the port, since two daemons on one host share a cookie jar.
func cookieName(r *http.Request) string {
	return "patchbay_session" + (&url.URL{Host: r.Host}).Port()
}

func (s *Service) identifyBrowser(r *http.Request) (*Identity, error) {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return nil, ErrNoToken
	}
	if err := CheckSameOrigin(r); err != nil {
		return nil, err
	}
	return s.authenticate(r.Context(), store.SessionToken, cookie.Value)
}

// CheckSameOrigin refuses a request that could change something, unless its
// browser vouches, in headers that no page can set, that our own page sent it.
func CheckSameOrigin(r *http.Request) error {
	site := r.Header.Get("Sec-Fetch-Site")
	if r.Method == http.MethodGet || r.Method == http.MethodHead || site == "same-origin" {
		return nil
	}
	// Over plain HTTP, off loopback, browsers send only Origin.
	if origin, err := url.Parse(r.Header.Get("Origin")); err == nil && site == "" && strings.EqualFold(origin.Host, r.Host) {
		return nil
	}
	return ErrCrossSite
}
