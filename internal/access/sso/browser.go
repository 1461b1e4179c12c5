package sso

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	// LoginPath starts a sign-in. The dashboard gives it "next". `patchbay login`
	// gives it a loopback "port" and a PKCE "challenge", and is sent a "code".
	LoginPath = "/sso/login"
	// TokenPath trades that "code" and its "verifier" for a token.
	TokenPath = "/sso/token"

	callbackPath = "/sso/callback"
	cookiePrefix = "patchbay_sso_"

	attemptLifetime = 10 * time.Minute
	codeLifetime    = time.Minute
	// signInLifetime is how long a sign-in lasts. It bounds how late a change to
	// someone's groups takes effect.
	signInLifetime = 7 * 24 * time.Hour
)

var errExpiredSignIn = fault.Invalid.Errorf("this sign-in has expired, or was started in another browser; start it again")

// An attempt is a sign-in under way. It is sealed into a cookie, and for
// `patchbay login` afterwards into the code.
type attempt struct {
	Expires         time.Time
	Nonce, Verifier string
	Next            string
	Port            uint16
	Challenge       string
	UserID          string
}

func (s *Service) seal(a attempt, label string) string {
	plain, _ := json.Marshal(a) // Every field encodes.
	return base64.RawURLEncoding.EncodeToString(s.Vault.Seal(plain, "sso "+label))
}

func (s *Service) unseal(text, label string) (a attempt, err error) {
	sealed, _ := base64.RawURLEncoding.DecodeString(text) // Then it does not unseal.
	plain, err := s.Vault.Unseal(sealed, "sso "+label)
	if err == nil {
		err = json.Unmarshal(plain, &a)
	}
	if err != nil || time.Now().After(a.Expires) {
		return attempt{}, errExpiredSignIn
	}
	return a, nil
}

// handler returns a handler whose error is told to the person signing in.
func (s *Service) handler(f func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		err := f(w, r)
		if store.IsOutage(err) {
			err = store.ErrDown
		} else if err != nil && fault.KindOf(err) == fault.Internal {
			slog.Error("a sign-in failed", "error", err)
			err = errors.New("the sign-in failed inside Patchbay; its log has the cause")
		}
		if err != nil {
			s.Auth.Tell(w, r, fault.KindOf(err).Status(), err.Error())
		}
	}
}

func (s *Service) client(p *oidc.Provider) *oauth2.Config {
	return &oauth2.Config{
		ClientID:     s.ClientID,
		ClientSecret: s.ClientSecret,
		Endpoint:     p.Endpoint(),
		RedirectURL:  s.URL + callbackPath,
		Scopes:       s.AllScopes(),
	}
}

// setCookie names the cookie for its state, so that several tabs can sign in at once.
func (s *Service) setCookie(w http.ResponseWriter, state, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{Name: cookiePrefix + state, Value: value, Path: callbackPath, MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(s.URL, "https:")})
}

// startSignIn seals a new attempt into a cookie, and sends the browser to the
// provider.
func (s *Service) startSignIn(w http.ResponseWriter, r *http.Request) error {
	p, err := s.discover(r.Context())
	if err != nil {
		return err
	}
	query := r.URL.Query()
	a := attempt{Expires: time.Now().Add(attemptLifetime), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: "/"}
	if next := query.Get("next"); strings.HasPrefix(next, "/") && len(next) < 2000 {
		a.Next = next
	}
	if query.Has("port") {
		port, err := strconv.ParseUint(query.Get("port"), 10, 16)
		a.Port, a.Challenge = uint16(port), query.Get("challenge")
		if err != nil || port == 0 || a.Challenge == "" {
			return fault.Invalid.Errorf(`this address is cut short; copy all of the one that "patchbay login" printed`)
		}
	}
	state := rand.Text()
	s.setCookie(w, state, s.seal(a, "state "+state), int(attemptLifetime.Seconds()))
	http.Redirect(w, r, s.client(p).AuthCodeURL(state, oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)), http.StatusFound)
	return nil
}

// finishSignIn takes the browser back from the provider. It starts a dashboard
// session, or sends `patchbay login` a code.
func (s *Service) finishSignIn(w http.ResponseWriter, r *http.Request) error {
	state := r.URL.Query().Get("state")
	cookie, err := r.Cookie(cookiePrefix + state)
	if err != nil {
		return errExpiredSignIn
	}
	a, err := s.unseal(cookie.Value, "state "+state)
	if err != nil {
		return err
	}
	s.setCookie(w, state, "", -1)
	u, err := s.exchangeCode(r, a)
	if a.Port != 0 {
		answer := url.Values{"challenge": {a.Challenge}}
		switch {
		case err == nil:
			answer.Set("code", s.seal(attempt{Expires: time.Now().Add(codeLifetime), Challenge: a.Challenge, UserID: u.ID}, "code"))
		case fault.KindOf(err) == fault.Internal:
			return err
		default:
			answer.Set("error", err.Error())
		}
		http.Redirect(w, r, fmt.Sprintf("http://127.0.0.1:%d/?%s", a.Port, answer.Encode()), http.StatusFound)
		return nil
	}
	if err == nil {
		err = s.Auth.StartSession(w, r, auth.SignedIn(u, time.Now().Add(signInLifetime)))
	}
	if err == nil { // With our own origin in front, no path can lead elsewhere.
		http.Redirect(w, r, s.URL+a.Next, http.StatusFound)
	}
	return err
}

// exchangeCode trades the provider's answer for the user who signed in.
func (s *Service) exchangeCode(r *http.Request, a attempt) (store.User, error) {
	ctx, query := withClient(r.Context()), r.URL.Query()
	if query.Get("code") == "" {
		return store.User{}, fault.Forbidden.Errorf("the provider answered %.200q", cmp.Or(query.Get("error_description"), query.Get("error"), "no code"))
	}
	p, err := s.discover(ctx)
	if err != nil {
		return store.User{}, err
	}
	var token *oidc.IDToken
	granted, err := s.client(p).Exchange(ctx, query.Get("code"), oauth2.VerifierOption(a.Verifier))
	if err == nil {
		raw, _ := granted.Extra("id_token").(string)
		token, err = p.Verifier(&oidc.Config{ClientID: s.ClientID}).Verify(ctx, raw)
	}
	if err == nil && token.Nonce != a.Nonce {
		err = errors.New("the ID token is from another sign-in")
	}
	if err != nil {
		slog.Warn("the provider did not confirm a sign-in", "error", err)
		return store.User{}, fault.Forbidden.Errorf("the provider did not confirm the sign-in; Patchbay's log has the cause")
	}
	return s.userFromClaims(ctx, s.addUserInfo(ctx, p, granted, claimsOf(token)), true)
}

// addUserInfo adds to an ID token's claims those that a provider may keep for its
// UserInfo endpoint.
func (s *Service) addUserInfo(ctx context.Context, p *oidc.Provider, granted *oauth2.Token, signed claims) claims {
	if p.UserInfoEndpoint() == "" || signed["email"] != nil && signed[s.groupsClaim()] != nil {
		return signed
	}
	info, err := p.UserInfo(ctx, oauth2.StaticTokenSource(granted))
	if err == nil && info.Subject != signed.text("sub") {
		err = errors.New("it describes someone else")
	}
	if err != nil {
		slog.Warn("ignoring the provider's UserInfo endpoint", "error", err)
		return signed
	}
	all := claimsOf(info)
	if signed["email"] != nil && signed.text("email") != all.text("email") {
		delete(all, "email_verified") // It is about another address.
	}
	maps.Copy(all, signed)
	return all
}

// redeemCode gives `patchbay login` a token for its code and PKCE verifier.
func (s *Service) redeemCode(w http.ResponseWriter, r *http.Request) error {
	r.Body = http.MaxBytesReader(w, r.Body, 16<<10)
	a, err := s.unseal(r.PostFormValue("code"), "code")
	if err != nil || oauth2.S256ChallengeFromVerifier(r.PostFormValue("verifier")) != a.Challenge {
		return errExpiredSignIn
	}
	token, issued, err := s.Auth.Issue(r.Context(), store.Token{UserID: a.UserID, Name: "patchbay login", ExpiresAt: time.Now().Add(signInLifetime)})
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrInUse) { // The user has just been disabled or deleted.
		return errExpiredSignIn
	}
	if err == nil {
		s.Auth.NoteChange(store.User{ID: issued.UserID, Name: issued.UserName}, "tokens/create", issued.ID+" for a sign-in on the command line")
		w.Header().Set("Content-Type", "text/plain")
		fmt.Fprint(w, token)
	}
	return err
}
