package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A holding is what the vault has for one user of a server.
type holding struct{ fields, grant vault.Record }

// A version tells one holding from any other.
type version struct{ fields, grant int64 }

func (h holding) exists() bool { return h.fields.Exists() || h.grant.Exists() }
func (h holding) version() version {
	return version{h.fields.UpdatedAt.UnixMicro(), h.grant.UpdatedAt.UnixMicro()}
}

// ownedBy reports whether a holding is all the user's own, and not empty.
func (h holding) ownedBy(user string) bool {
	own := func(r vault.Record) bool { return !r.Exists() || r.Owner == user }
	return user != vault.Everyone && h.exists() && own(h.fields) && own(h.grant)
}

// A verdict is what a server made of one version of a user's credentials.
type verdict struct {
	version version
	valid   bool
}

// A needsAuth is a failure that a user cures by giving credentials.
type needsAuth struct {
	error
	cure string
}

func (e *needsAuth) Unwrap() error { return e.error }

// errVault marks a failure to read the vault, which the next call tries again.
var errVault = errors.New("its credentials cannot be read")

func (s *server) key(user string) vault.Key { return vault.Key{Subject: s.id, UserID: user} }

func (s *server) audience() string { return s.entry.Audience(s.alias, s.environment()) }

func (s *server) takesFields() bool { return len(s.entry.Credentials(s.alias)) > 0 }

func (s *server) takesCredentials() bool { return s.signsIn || s.takesFields() }

// held reads a user's credentials, or else everyone's. A record that cannot be
// opened counts as none, so that its owner is asked for it again.
func (s *server) held(ctx context.Context, user string) (h holding, err error) {
	resolve := func(key vault.Key) (vault.Record, error) {
		record, err := s.gateway.vault.Resolve(ctx, key)
		if errors.Is(err, vault.ErrUnreadable) {
			slog.Warn("ignoring a record of the vault", "server", s.name, "user", user, "error", err)
			err = nil
		}
		return record, err
	}
	if h.fields, err = resolve(s.key(user)); err == nil && s.signsIn {
		h.grant, err = resolve(s.grantKey(user))
	}
	return h, err
}

// expand returns the entry with a user's credentials in it.
func (s *server) expand(ctx context.Context, user, dir string) (entry config.Server, held holding, err error) {
	if s.takesCredentials() {
		if held, err = s.held(context.WithoutCancel(ctx), user); err != nil {
			return entry, held, fmt.Errorf("%w: %w", errVault, err)
		}
	}
	if held.fields.Exists() && s.takesFields() && held.fields.Audience != s.audience() {
		return entry, held, &needsAuth{errors.New("its program or address has changed, so the stored credentials are held back until they are confirmed"),
			s.command("credentials confirm", held.fields.Owner == vault.Everyone)}
	}
	values := config.Values{Fields: map[string]string{}, Env: s.environment(), Dir: dir}
	for name, value := range held.fields.Fields {
		values.Fields[config.VariableName(name)] = value
	}
	entry, err = s.entry.Expand(s.alias, values)
	s.gateway.secrets.Register("entry "+s.id+" "+user, entry.Secrets()...)
	if errors.As(err, new(*config.MissingCredentialError)) {
		err = &needsAuth{fmt.Errorf("%w, which can be connected at %s/integrations", err, s.gateway.url), s.command("credentials connect", user == vault.Everyone)}
		if s.inProject() && s.entry.Command != "" {
			err = fmt.Errorf("%w. %s", err, exposure)
		}
	}
	return entry, held, err
}

func (s *server) command(verb string, shared bool) string {
	if shared {
		return fmt.Sprintf("Have an admin run: patchbay %s %s --shared", verb, s.name)
	}
	return fmt.Sprintf("Run: patchbay %s %s", verb, s.name)
}

// authCure says what to do about credentials that were missing or refused, or
// nothing if they stand in the entry itself.
func (s *server) authCure(sc scope, cause error) string {
	switch e, ok := errors.AsType[*needsAuth](cause); {
	case ok:
		return e.cure
	case s.offersSignIn(s.lister(sc)):
		return s.command("servers login", s.sharedOnly())
	case s.takesFields():
		return s.command("credentials connect", s.lister(sc) == vault.Everyone)
	}
	return ""
}

// judge notes whether a state shows the slot's credentials to work.
func (sl *slot) judge(state *upstream.State) {
	// A server may greet anyone, and check the key only when it is called.
	if state.Phase == upstream.Ready && !sl.refused.Load() || state.Phase == upstream.Failed || state.Phase == upstream.NeedsAuth {
		sl.setValid(state.Phase == upstream.Ready)
	}
}

func (sl *slot) setValid(valid bool) {
	s := sl.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[sl.scope] == sl {
		s.verdicts[s.lister(sl.scope)] = verdict{sl.version, valid}
	}
}

// judgeCall notes whether a call's outcome shows the slot's credentials to
// work, and returns the error for the caller if they were refused.
func (sl *slot) judgeCall(err error) error {
	refused := err != nil && errors.Is(err, upstream.ErrUnauthorized)
	if refused != sl.refused.Load() && (refused || err == nil) {
		sl.refused.Store(refused)
		sl.setValid(!refused)
		sl.server.gateway.invalidate()
	}
	if !refused {
		return nil
	}
	d := sl.server.describe(sl.scope)
	d.State, d.Err, d.Cure = catalog.NeedsAuth, err, sl.server.authCure(sl.scope, err)
	return unavailable(d, err)
}

// untried reports whether nothing is known of how a personal server is for the
// caller, who could find out.
func (v *View) untried(s *server) bool {
	listed := v.snapshot.Server(s.name)
	return s.personal && !s.inProject() && listed.State == catalog.Idle && listed.Offer == catalog.Unknown && v.caller.Can(auth.Use)
}

// release lets go of what a server knows through credentials that have just
// changed: those of one user, or everyone's.
func (g *Gateway) release(ctx context.Context, name, user string) {
	ctx = context.WithoutCancel(ctx)
	g.reconciling.Lock() // The server must not be replaced meanwhile.
	defer g.reconciling.Unlock()
	s := g.roster.Load().servers[name]
	if s == nil || !s.takesCredentials() {
		return
	}
	defer g.invalidate()
	if user != vault.Everyone {
		s.forget(ctx, user)
		return
	}
	s.mu.Lock()
	users := slices.Collect(maps.Keys(s.known))
	for sc := range s.slots {
		users = append(users, s.lister(sc))
	}
	s.mu.Unlock()
	for _, user := range users {
		if held, err := s.held(ctx, user); err != nil || !held.ownedBy(user) {
			s.forget(ctx, user)
		}
	}
}

// forget stops a user's instances and drops their listing. The caller invalidates.
func (s *server) forget(ctx context.Context, user string) {
	s.mu.Lock()
	for sc, sl := range s.slots {
		if sc.user == user {
			s.stop(sl)
		}
	}
	delete(s.known, user)
	s.mu.Unlock()
	if err := s.gateway.db.DeleteListing(ctx, s.id, user); err != nil {
		slog.Warn("cannot forget a server's tools", "server", s.name, "error", err)
	}
	if user == vault.Everyone || s.inProject() {
		s.begin(ctx)
	}
}

// followVault stops instances whose credentials were changed behind the
// gateway's back, as by another replica, until ctx ends.
func (g *Gateway) followVault(ctx context.Context) {
	for range g.vault.Changed().Changes(ctx, 500*time.Millisecond) {
		for _, s := range g.roster.Load().servers {
			if !s.takesCredentials() {
				continue
			}
			running := map[string]version{}
			s.each(func(scope) bool { return true }, func(sl *slot) { running[s.lister(sl.scope)] = sl.version })
			for user, started := range running {
				if held, err := s.held(ctx, user); err == nil && held.version() != started && s.runs(user, started) {
					s.forget(ctx, user)
					g.invalidate()
				}
			}
		}
	}
}

// runs reports whether a user still has a slot with a version of credentials.
func (s *server) runs(user string, v version) (found bool) {
	s.each(func(sc scope) bool { return s.lister(sc) == user }, func(sl *slot) { found = found || sl.version == v })
	return found
}
