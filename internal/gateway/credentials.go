package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// Bounds on one record of credentials.
const (
	maxFields     = 64
	maxFieldName  = 64
	maxFieldValue = 32 << 10
)

// An Account names one set of credentials: the caller's own for a server, or
// the one that stands in for everyone who has none.
type Account struct {
	Server string
	Shared bool
}

// A CredentialStatus describes an account, and never has a value.
type CredentialStatus struct {
	Connected  bool           `json:"connected"`
	ServerName string         `json:"serverName"`
	FieldNames []string       `json:"fieldNames"`
	UpdatedAt  time.Time      `json:"updatedAt,omitzero"`
	Valid      *bool          `json:"valid,omitempty" doc:"Whether the server accepted the credentials. Absent until they were tried."`
	Shared     bool           `json:"shared,omitempty" doc:"An admin's credentials for everyone are used instead."`
	SharedOnly bool           `json:"sharedOnly,omitempty" doc:"The server takes no personal credentials, only an admin's for everyone."`
	Confirm    string         `json:"confirm,omitempty" doc:"The program or origin that the entry has changed to, which awaits confirmation."`
	SignIn     bool           `json:"signIn,omitempty" doc:"The server takes an OAuth sign-in."`
	Notice     string         `json:"notice,omitempty" doc:"What a user should know before connecting."`
	Fields     []preset.Field `json:"fields" doc:"What the entry takes."`
	Preset     string         `json:"preset,omitempty"`
}

// RightToFill returns what a user needs to store credentials for the server.
func (s CredentialStatus) RightToFill() auth.Right {
	if s.SharedOnly {
		return auth.Administer
	}
	return auth.Own
}

// sharedOnly reports whether the entry insists on one instance for everyone.
func (s *server) sharedOnly() bool { return s.entry.Share == config.ShareGlobal }

// account returns the server and the record that an account stands for, if the
// caller has a right. Only an admin may change the shared account.
func (g *Gateway) account(by *auth.Identity, a Account, right auth.Right) (*server, vault.Key, error) {
	if a.Shared && right == auth.Own {
		right = auth.Administer
	}
	if err := by.Require(right); err != nil {
		return nil, vault.Key{}, err
	}
	s, err := g.roster.Load().find(a.Server)
	if err != nil {
		return nil, vault.Key{}, err
	}
	if s.inProject() && (a.Shared || !s.concerns(by)) {
		return nil, vault.Key{}, fault.Forbidden.Errorf("%q belongs to a repository, so only the owner of a workspace that runs it connects it, for themselves", s.name)
	}
	if a.Shared {
		return s, s.key(vault.Everyone), nil
	}
	return s, s.key(by.UserID), nil
}

// accountToFill is account for a caller who is about to store credentials.
func (g *Gateway) accountToFill(by *auth.Identity, a Account) (*server, vault.Key, error) {
	s, key, err := g.account(by, a, auth.Own)
	if err == nil && s.sharedOnly() && !a.Shared {
		err = fault.Conflict.Errorf(`%q has "share": "global", so it takes only credentials that an admin stores for everyone, with --shared`, s.name)
	}
	return s, key, err
}

// Connect stores an account's fields in place of all that it had. Whatever ran
// with the old ones is stopped before it returns.
func (g *Gateway) Connect(ctx context.Context, by *auth.Identity, a Account, fields map[string]string) error {
	s, key, err := g.accountToFill(by, a)
	if err != nil {
		return err
	}
	fields = maps.Clone(fields)
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	if err := checkFields(fields); err != nil {
		return err
	}
	defer g.release(ctx, s.name, key.UserID)
	return g.vault.Put(ctx, key, vault.Record{Fields: fields, Audience: s.audience()})
}

// checkFields quotes no name that it refuses, in case a value was put there.
func checkFields(fields map[string]string) error {
	if len(fields) == 0 || len(fields) > maxFields {
		return fault.Invalid.Errorf(`give 1 to %d fields that have values, as in {"fields": {"apiKey": "…"}}`, maxFields)
	}
	taken := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		variable := config.VariableName(name)
		switch {
		case !config.IsFieldName(name) || len(name) > maxFieldName:
			return fault.Invalid.Errorf("a field's name must be a letter and then letters, digits, _ or -, at most %d in all", maxFieldName)
		case taken[variable] != "":
			return fault.Invalid.Errorf("the fields %q and %q would fill the same variable; keep one", taken[variable], name)
		case len(fields[name]) > maxFieldValue || strings.Contains(fields[name], "\x00"):
			return fault.Invalid.Errorf("the field %q must be text of at most %s", name, config.Size(maxFieldValue))
		}
		taken[variable] = name
	}
	return nil
}

// Confirm lets an account's fields be used with an entry whose program or
// origin has changed. If seen is not empty, it must be the status's Confirm.
func (g *Gateway) Confirm(ctx context.Context, by *auth.Identity, a Account, seen string) error {
	s, key, err := g.account(by, a, auth.Own)
	if err != nil {
		return err
	}
	record, err := g.vault.Get(ctx, key)
	audience := s.audience()
	switch {
	case err != nil:
		return err
	case !record.Exists():
		return fault.Conflict.Errorf(`there are no credentials to confirm; run "patchbay credentials connect %s"`, s.name)
	case seen != "" && seen != audience:
		return fault.Conflict.Errorf("the entry of %q has changed again; look at it once more", s.name)
	}
	record.Audience = audience
	defer g.release(ctx, s.name, key.UserID)
	return g.vault.Put(ctx, key, record)
}

// Disconnect deletes an account's credentials, if it has any, and stops
// whatever ran with them.
func (g *Gateway) Disconnect(ctx context.Context, by *auth.Identity, a Account) error {
	s, key, err := g.account(by, a, auth.Own)
	if err != nil {
		return err
	}
	defer g.release(ctx, s.name, key.UserID)
	return errors.Join(g.vault.Delete(ctx, key), g.oauth.SignOut(ctx, s.grantKey(key.UserID)))
}

// Credentials describes an account.
func (g *Gateway) Credentials(ctx context.Context, by *auth.Identity, a Account) (CredentialStatus, error) {
	s, key, err := g.account(by, a, auth.Read)
	if err != nil {
		return CredentialStatus{}, err
	}
	return s.credentialStatus(ctx, key)
}

// Integrations describes the caller's account on each server that takes
// credentials or has some of theirs.
func (g *Gateway) Integrations(ctx context.Context, by *auth.Identity) (map[string]CredentialStatus, error) {
	statuses := map[string]CredentialStatus{}
	for name, s := range g.roster.Load().servers {
		status, err := s.credentialStatus(ctx, s.key(by.UserID))
		if err != nil {
			return nil, err
		}
		if s.concerns(by) && (status.Connected || status.SignIn || len(status.Fields) > 0) {
			statuses[name] = status
		}
	}
	return statuses, nil
}

func (s *server) credentialStatus(ctx context.Context, key vault.Key) (CredentialStatus, error) {
	status := CredentialStatus{ServerName: s.name, FieldNames: []string{}, Fields: preset.Fields(s.alias, &s.entry), Preset: preset.Of(&s.entry).Name}
	held, err := s.held(ctx, key.UserID)
	if err != nil {
		return status, err
	}
	if status.SignIn = s.offersSignIn(key.UserID); held.grant.Exists() && held.grant.Owner == key.UserID {
		status.Connected, status.UpdatedAt = true, held.grant.UpdatedAt
	}
	if held.fields.Exists() && held.fields.Owner == key.UserID {
		status.Connected, status.UpdatedAt = true, held.fields.UpdatedAt
		status.FieldNames = slices.Sorted(maps.Keys(held.fields.Fields))
		if audience := s.audience(); held.fields.Audience != audience {
			status.Confirm = audience
		}
	}
	if s.inProject() && s.entry.Command != "" {
		status.Notice = exposure
	}
	status.Shared, status.SharedOnly = !status.Connected && held.exists(), s.sharedOnly()
	s.mu.Lock()
	defer s.mu.Unlock()
	if v := s.verdicts[s.lister(scope{user: key.UserID})]; held.exists() && v.version == held.version() {
		status.Valid = &v.valid
	}
	return status, nil
}

// ForgetUser deletes the credentials of a user who is gone, and stops their
// instances.
func (g *Gateway) ForgetUser(ctx context.Context, userID string) error {
	for _, s := range g.roster.Load().servers {
		s.forget(ctx, userID)
	}
	g.invalidate()
	return g.vault.DeleteAllOf(ctx, userID)
}

// Probe returns a caller's view once their instance of a server that runs with
// personal credentials has been started, without waiting for it. Before that
// the server is only idle, whether or not they can use it.
func (g *Gateway) Probe(ctx context.Context, c *Caller, name string) *View {
	v := g.View(c)
	if s, err := v.roster.find(name); err == nil && v.untried(s) {
		if sl, err := s.lease(ctx, s.scopeOf(c.scope()), c.owner()); err == nil {
			sl.release()
		}
	}
	return g.View(c)
}
