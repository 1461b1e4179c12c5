package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
)

// The reasons for which a caller is not let in.
var (
	ErrNoToken = fault.Unauthenticated.Errorf(`this needs the header "Authorization: Bearer TOKEN"; make a token with "patchbay tokens create"`)
	ErrRevoked = fault.Unauthenticated.Errorf("the token is unknown, expired or revoked")

	errUnchecked = fault.Unavailable.Errorf("the database is not answering, so tokens cannot be checked")
)

// A Service authenticates callers and manages their tokens.
type Service struct {
	// HTTPS says that browsers come over TLS, even if a proxy ends it.
	HTTPS bool
	// SignIns are offered on the sign-in page. Set both before serving.
	SignIns []SignIn
	// Page, if set, shows a browser what [Service.Tell] has to say.
	Page func(w http.ResponseWriter, r *http.Request, status int, message string)
	// Challenge, if set, gives the WWW-Authenticate header that tells a refused client where to sign in.
	Challenge func(r *http.Request) string
	// Provider, if set, vouches for the tokens that Patchbay did not issue.
	Provider Provider
	// TokenFile, if set, is where the daemon keeps a token of the admin's for the commands on its machine.
	TokenFile string
	// LogChange, if set, is told of the changes to users and tokens that come of a sign-in, and not of an operation.
	LogChange func(by *Identity, method, detail string)
	// RateLimit is how many requests a user may make in a minute, or 0 for any.
	RateLimit int

	db                   *store.DB
	limiters             limiters
	organizationsChanged wake.Signal
	keySalt              string

	// mu guards the two maps, whose keys are the hashes of tokens or come from keyOf.
	mu           sync.RWMutex
	known        map[[sha256.Size]byte]*knownToken
	accessTokens map[[sha256.Size]byte]accessToken
}

// New returns a service. Run must be running for open streams to be ended.
func New(db *store.DB) *Service {
	return &Service{db: db, keySalt: rand.Text(), known: map[[sha256.Size]byte]*knownToken{}, accessTokens: map[[sha256.Size]byte]accessToken{}}
}

// Changed wakes readers when users or tokens change.
func (s *Service) Changed() *wake.Signal { return s.db.Signal(store.TopicAccess) }

// NoteChange passes on to LogChange a change that concerns a user.
func (s *Service) NoteChange(u store.User, method, detail string) {
	if s.LogChange != nil {
		s.LogChange(identityOf(u), method, detail)
	}
}

// OrganizationsChanged wakes readers once the organizations of an [Identity] have changed.
func (s *Service) OrganizationsChanged() *wake.Signal { return &s.organizationsChanged }

// Identify authenticates an HTTP request by its bearer token, or without one by
// its session cookie, and counts it against the rate limit.
func (s *Service) Identify(r *http.Request) (*Identity, error) {
	id, err := s.identify(r)
	if err == nil {
		err = s.Throttle(id)
	} else if s.Challenge != nil && fault.KindOf(err) == fault.Unauthenticated {
		err = refusal{error: err, header: "WWW-Authenticate", value: s.Challenge(r)}
	}
	if err != nil {
		return nil, err
	}
	return id, nil
}

func (s *Service) identify(r *http.Request) (*Identity, error) {
	if r.Header.Get("Authorization") == "" {
		return s.identifyBrowser(r)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if token == "" || !strings.EqualFold(scheme, "Bearer") {
		return nil, ErrNoToken
	}
	return s.Authenticate(r.Context(), token)
}

// Authenticate returns the holder of a token. It reads the database only for a
// new token, or after users or tokens have changed.
func (s *Service) Authenticate(ctx context.Context, token string) (*Identity, error) {
	if strings.HasPrefix(token, AccessTokenPrefix) {
		return s.authenticateClient(ctx, token)
	}
	isJWT := strings.HasPrefix(token, "eyJ") && strings.Count(token, ".") == 2
	if s.Provider != nil && isJWT {
		return s.authenticateForeign(ctx, token)
	}
	return s.authenticate(ctx, store.BearerToken, token)
}

func (s *Service) authenticate(ctx context.Context, kind store.TokenKind, token string) (*Identity, error) {
	id, err := s.lookUpToken(ctx, token)
	if err == nil && id.kind != kind {
		return nil, ErrRevoked
	}
	return id, err
}

// lookUpToken returns the holder of a stored token of any kind.
func (s *Service) lookUpToken(ctx context.Context, token string) (*Identity, error) {
	hash := sha256.Sum256([]byte(token))
	if id := s.cached(hash); id != nil {
		return id, nil
	}
	outdated := s.db.Signal(store.TopicAccess).Wait()
	t, err := s.db.TokenByHash(ctx, HashOf(token))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		slog.Error("cannot check a token", "error", err)
		return nil, errUnchecked
	}
	return s.remember(hash, t, outdated)
}
