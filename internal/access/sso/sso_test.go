package sso

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/sso/ssotest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/store/vault/vaulttest"
)

func person(groups ...string) ssotest.Person {
	return ssotest.Person{Subject: "auth0|42", Email: "Ada@example.com", Verified: true, Groups: groups}
}

// start serves a service whose provider puts people in the groups ops, audit and dev.
func start(t *testing.T) (*Service, *ssotest.Provider) {
	provider, db, mux := ssotest.New(t), storetest.Open(t), http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s := &Service{
		Settings: Settings{
			Issuer:        provider.URL,
			ClientID:      "patchbay",
			Audiences:     []string{"api://patchbay"},
			AdminGroups:   []string{"ops"},
			AuditorGroups: []string{"audit"},
			MemberGroups:  []string{"dev"},
		},
		URL:   server.URL,
		DB:    db,
		Auth:  auth.New(db),
		Vault: vaulttest.Open(t, db),
	}
	s.Mount(mux)
	return s, provider
}

// browse follows redirects as a browser does, as long as they stay within the
// service and its provider. It returns the last response's status and Location.
func browse(t *testing.T, s *Service, jar http.CookieJar, path string) (status int, location *url.URL) {
	t.Helper()
	browser := &http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if next.URL.Path != "/authorize" && next.URL.Path != callbackPath {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	resp, err := browser.Get(s.URL + path)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	location, _ = resp.Location() // It is nil for a response that is no redirect.
	return resp.StatusCode, location
}

func newJar() http.CookieJar {
	jar, _ := cookiejar.New(nil)
	return jar
}

func TestVerifyAcceptsOnlyCurrentTokensForThisInstallation(t *testing.T) {
	s, provider := start(t)
	ada := person("dev")
	for name, c := range map[string]struct{ token, refusal string }{
		"for the MCP route":         {token: provider.Token(ada, s.URL+"/mcp/all", time.Hour)},
		"for a configured audience": {token: provider.Token(ada, "api://patchbay", time.Hour)},
		"for a longer address":      {token: provider.Token(ada, s.URL+"0/mcp", time.Hour), refusal: "the token is for"},
		"an ID token":               {token: provider.Token(ada, "patchbay", time.Hour), refusal: "the token is for"},
		"expired":                   {token: provider.Token(ada, s.URL, -time.Hour), refusal: "expired"},
		"from another provider":     {token: ssotest.New(t).Token(ada, s.URL, time.Hour), refusal: "could not be verified"},
		"of someone in no group":    {token: provider.Token(person("sales"), s.URL, time.Hour), refusal: "none of the groups"},
	} {
		user, _, err := s.Verify(t.Context(), c.token)
		if c.refusal == "" && (err != nil || user.Name != "ada@example.com") {
			t.Errorf("%s: got %q and %v", name, user.Name, err)
		}
		if c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
	}
}

func TestAnUnverifiedAddressDoesNotNameAUser(t *testing.T) {
	s, provider := start(t)
	ada := person("dev")
	ada.Verified = false
	if user, _, err := s.Verify(t.Context(), provider.Token(ada, s.URL, time.Hour)); err != nil || user.Name != "auth0-42" {
		t.Errorf("got %q and %v", user.Name, err)
	}
}

func TestClaimsNameTheAuthorOfCommits(t *testing.T) {
	s, _ := start(t)
	for _, given := range []string{`"given_name": "Ada", "family_name": "Lovelace", "email": "Ada@example.com"`, `"scope": "mcp"`} {
		var c claims
		if err := json.Unmarshal([]byte(`{"sub": "42", "groups": ["dev"], `+given+`}`), &c); err != nil {
			t.Fatal(err)
		}
		user, err := s.userFromClaims(t.Context(), c, false)
		author, _ := s.DB.ClaimedAuthor(t.Context(), user.ID)
		if err != nil || author != (store.Author{Name: "Ada Lovelace", Email: "ada@example.com"}) {
			t.Errorf("after %s: %+v, %v", given, author, err)
		}
	}
}

func TestAnAccessTokenLowersARoleButOnlyASignInRaisesIt(t *testing.T) {
	s, provider := start(t)
	for i, step := range []struct {
		signIn bool
		group  string
		want   store.Role
	}{
		{group: "dev", want: store.RoleMember},
		{group: "ops", want: store.RoleMember},
		{group: "ops", signIn: true, want: store.RoleAdmin},
		{group: "audit", want: store.RoleAuditor},
	} {
		ada := person(step.group)
		if step.signIn {
			provider.AtKeyboard.Store(&ada)
			browse(t, s, newJar(), LoginPath)
		} else if _, _, err := s.Verify(t.Context(), provider.Token(ada, s.URL, time.Hour)); err != nil {
			t.Fatal(err)
		}
		if user, err := s.DB.User(t.Context(), "ada@example.com"); err != nil || user.Role != step.want {
			t.Errorf("step %d: got %q and %v, want %q", i, user.Role, err, step.want)
		}
	}
}

func TestASignInEndsOnThisOriginAndInTheBrowserThatBeganIt(t *testing.T) {
	s, provider := start(t)
	provider.AtKeyboard.Store(new(person("dev")))
	provider.Thin.Store(true) // The groups then come from the UserInfo endpoint.
	for next, want := range map[string]string{"/servers": "/servers", "https://example.com": "/", "//example.com": "//example.com"} {
		if _, location := browse(t, s, newJar(), LoginPath+"?next="+url.QueryEscape(next)); location == nil || location.String() != s.URL+want {
			t.Errorf("%s led to %v", next, location)
		}
	}
	if status, _ := browse(t, s, nil, LoginPath); status != http.StatusBadRequest {
		t.Errorf("a browser without the cookie got %d", status)
	}
}

func TestACodeGivesATokenOnlyWithItsVerifier(t *testing.T) {
	s, provider := start(t)
	provider.AtKeyboard.Store(new(person("dev")))
	verifier := oauth2.GenerateVerifier()
	_, location := browse(t, s, newJar(), LoginPath+"?port=1&challenge="+oauth2.S256ChallengeFromVerifier(verifier))
	for presented, works := range map[string]bool{verifier: true, oauth2.GenerateVerifier(): false} {
		resp, err := http.PostForm(s.URL+TokenPath, url.Values{"code": location.Query()["code"], "verifier": {presented}})
		if err != nil {
			t.Fatal(err)
		}
		token, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if _, err := s.Auth.Authenticate(t.Context(), string(token)); (err == nil) != works {
			t.Errorf("with the right verifier: %t; got %q and %v", works, token, err)
		}
	}
}
