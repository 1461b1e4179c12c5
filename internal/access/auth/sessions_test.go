package auth_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestSessions(t *testing.T) {
	ctx, db := t.Context(), storetest.Open(t)
	s, replica := auth.New(db), auth.New(db)
	user := must(db.CreateUser(ctx, "ada", store.RoleMember, auth.DefaultOrganization))
	secret, token, err := s.Issue(ctx, store.Token{UserID: user.ID, ExpiresAt: time.Now().Add(90 * 24 * time.Hour)})
	if err != nil {
		t.Fatal(err)
	}
	ada := must(s.Authenticate(ctx, secret))
	code := must(s.CreateLink(ctx, ada))
	if _, err := s.Authenticate(ctx, code); !errors.Is(err, auth.ErrRevoked) {
		t.Errorf("a link's code as a bearer token: %v", err)
	}
	w, visit := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/login", nil)
	if err := s.RedeemLink(w, visit, code); err != nil {
		t.Fatal(err)
	}
	if err := replica.RedeemLink(httptest.NewRecorder(), visit, code); !errors.Is(err, auth.ErrLinkSpent) {
		t.Errorf("a link's second use: %v", err)
	}
	cookie := must(http.ParseSetCookie(w.Header().Get("Set-Cookie")))
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		t.Errorf("the cookie is %v", cookie)
	}
	identify := func(method, header, value string) (*auth.Identity, error) {
		r := httptest.NewRequest(method, "/", nil)
		r.AddCookie(cookie)
		r.Header.Set(header, value)
		return replica.Identify(r)
	}
	for _, c := range []struct {
		method, header, value string
		want                  error
	}{
		{"GET", "Sec-Fetch-Site", "cross-site", nil},
		{"POST", "Sec-Fetch-Site", "same-origin", nil},
		{"POST", "Origin", "http://example.com", nil},
		{"POST", "Sec-Fetch-Site", "same-site", auth.ErrCrossSite},
		{"POST", "Origin", "http://example.com:81", auth.ErrCrossSite},
		{"DELETE", "Accept", "*/*", auth.ErrCrossSite},
		{"GET", "Authorization", "Bearer " + cookie.Value, auth.ErrRevoked},
	} {
		if _, err := identify(c.method, c.header, c.value); !errors.Is(err, c.want) {
			t.Errorf("%s with %s %s: %v, want %v", c.method, c.header, c.value, err, c.want)
		}
	}

	browser := must(identify("GET", "Accept", "*/*"))
	_, made, err := s.CreateToken(ctx, browser, auth.TokenRequest{UserID: user.ID})
	if err != nil || !made.ExpiresAt.Equal(token.ExpiresAt) {
		t.Errorf("a session's token expires at %v, want %v (%v)", made.ExpiresAt, token.ExpiresAt, err)
	}
	if listed := must(db.Tokens(ctx, user.ID)); len(listed) != 2 {
		t.Errorf("%d tokens are listed, want the two bearer tokens", len(listed))
	}
	if err := db.DeleteToken(ctx, token.ID, user.ID); err != nil {
		t.Fatal(err)
	}
	if _, err := identify("GET", "Accept", "*/*"); !errors.Is(err, auth.ErrRevoked) {
		t.Errorf("a session after its token was revoked: %v", err)
	}
}
