package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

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

	db        *store.DB
	limiters  limiters
	regrouped wake.Signal
	keySalt   string

	mu           sync.RWMutex
	known        map[[sha256.Size]byte]*knownToken
	accessTokens map[[sha256.Size]byte]accessToken
}

// A knownToken is a token that has been seen, and was valid when last read.
type knownToken struct {
	identity *Identity
	revoke   context.CancelFunc
	outdated <-chan struct{} // closed by the next change to users or tokens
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

// Regrouped wakes readers once the organizations of an [Identity] have changed.
func (s *Service) Regrouped() *wake.Signal { return &s.regrouped }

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
	id, err := s.lookUpToken(ctx, sha256.Sum256([]byte(token)))
	if err == nil && id.kind != kind {
		return nil, ErrRevoked
	}
	return id, err
}

// lookUpToken returns the holder of the token that has a hash.
func (s *Service) lookUpToken(ctx context.Context, hash [sha256.Size]byte) (*Identity, error) {
	if id := s.cached(hash); id != nil {
		return id, nil
	}
	outdated := s.db.Signal(store.TopicAccess).Wait()
	t, err := s.db.TokenByHash(ctx, hex.EncodeToString(hash[:]))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		slog.Error("cannot check a token", "error", err)
		return nil, errUnchecked
	}
	return s.remember(hash, t, outdated)
}

// cached returns a token's holder if nothing has changed since it was read.
func (s *Service) cached(hash [sha256.Size]byte) *Identity {
	s.mu.RLock()
	g := s.known[hash]
	s.mu.RUnlock()
	if g == nil || g.identity.valid.Err() != nil {
		return nil
	}
	if isClosed(g.outdated) {
		return nil
	}
	return g.identity
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// remember notes what a token was just found to be, the zero Token for nothing.
func (s *Service) remember(hash [sha256.Size]byte, t store.Token, outdated <-chan struct{}) (*Identity, error) {
	valid := t.ID != "" && (t.ExpiresAt.IsZero() || time.Now().Before(t.ExpiresAt))
	s.mu.Lock()
	defer s.mu.Unlock()
	if before := s.known[hash]; before != nil {
		isUnchanged := before.identity.Role == t.Role && before.identity.TokenID == t.ID && before.identity.UserID == t.UserID
		if valid && isUnchanged && isClosed(outdated) && !isClosed(before.outdated) {
			return before.identity, nil // What is known is newer than this reading.
		}
		if valid && isUnchanged {
			s.known[hash] = &knownToken{identity: before.identity, revoke: before.revoke, outdated: outdated}
			if last := before.identity.organizations.Swap(new(t.Memberships)); *last != t.Memberships {
				s.regrouped.Broadcast()
			}
			return before.identity, nil
		}
		before.revoke()
		delete(s.known, hash)
	}
	if !valid {
		return nil, ErrRevoked
	}
	id := identityOf(store.User{ID: t.UserID, Name: t.UserName, Role: t.Role, Memberships: t.Memberships})
	id.TokenID, id.Scope, id.kind = t.ID, t.Scope, t.Kind
	id.bearerID, id.bearerExpiry = t.ParentID, t.ParentExpiresAt
	if t.Kind == store.BearerToken {
		id.bearerID, id.bearerExpiry = t.ID, t.ExpiresAt
	}
	g := &knownToken{identity: id, outdated: outdated}
	id.valid, g.revoke = contextUntil(t.ExpiresAt)
	s.known[hash] = g
	return id, nil
}

// contextUntil returns a context that ends at an expiry, unless that is zero.
func contextUntil(expiry time.Time) (context.Context, context.CancelFunc) {
	if expiry.IsZero() {
		return context.WithCancel(context.Background())
	}
	return context.WithDeadline(context.Background(), expiry)
}

// Run rereads the tokens in use whenever users or tokens change, so that a
// revocation also ends streams that are open. It returns when ctx ends.
func (s *Service) Run(ctx context.Context) {
	for ctx.Err() == nil {
		outdated := s.db.Signal(store.TopicAccess).Wait()
		if err := s.reread(ctx, outdated); err != nil {
			wake.Sleep(ctx, time.Second)
			continue
		}
		wake.Sleep(ctx, 100*time.Millisecond)
		select {
		case <-outdated:
		case <-time.After(time.Hour): // This forgets the tokens that have expired.
		case <-ctx.Done():
		}
	}
}

// Refresh does at once what Run does soon after a change, so that this replica's
// open sessions have felt the change by the time that it is reported as made.
func (s *Service) Refresh(ctx context.Context) {
	_ = s.reread(ctx, s.Changed().Wait()) // Run tries again.
}

// reread checks every token in use with two queries, however many there are.
func (s *Service) reread(ctx context.Context, outdated <-chan struct{}) error {
	s.forgetExpiredAccessTokens()
	s.mu.RLock()
	known := maps.Clone(s.known)
	s.mu.RUnlock()
	if len(known) == 0 {
		return nil
	}
	tokens, err := s.db.AllTokens(ctx)
	var users []store.User
	if err == nil && s.Provider != nil {
		users, err = s.db.Users(ctx)
	}
	if err != nil {
		return err
	}
	tokenByID, userByID := make(map[string]store.Token, len(tokens)), make(map[string]store.User, len(users))
	for _, t := range tokens {
		tokenByID[t.ID] = t
	}
	for _, u := range users {
		userByID[u.ID] = u
	}
	for hash, g := range known {
		t := tokenByID[g.identity.TokenID]
		if u, ok := userByID[g.identity.UserID]; ok && g.identity.TokenID == providerToken {
			t = foreignToken(u, g.identity.bearerExpiry)
		}
		_, _ = s.remember(hash, t, outdated) // Its effect is all that is wanted.
	}
	return nil
}
