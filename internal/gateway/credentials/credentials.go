// Package credentials decides whose keys an instance of a server gets. It
// stores each user's keys and OAuth grants in the vault, and fills them into
// the server's entry. It starts and stops nothing: that is the fleet's job.
package credentials

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/upstream/oauth"
)

// A Service keeps the credentials of all servers.
type Service struct {
	db    *store.DB
	vault *vault.Vault
	oauth *oauth.Service
	// url is the address at which people reach the daemon.
	url string
}

// New returns a service, which must be closed. transport carries the requests
// of OAuth sign-ins.
func New(db *store.DB, v *vault.Vault, url string, transport *http.Transport) *Service {
	return &Service{db: db, vault: v, oauth: oauth.New(v, url, transport), url: url}
}

// Close ends the sign-ins that are under way.
func (c *Service) Close() { c.oauth.Close() }

// Changed wakes readers when any credentials change, on any replica.
func (c *Service) Changed() *wake.Signal { return c.vault.Changed() }

// A Server is what this package needs to know of one.
type Server struct {
	// ID is what its credentials are stored under.
	ID string
	// Name is its name in commands. Alias is the one that its callers use, and
	// that the names of its variables derive from.
	Name, Alias string
	// Entry has its variables unexpanded.
	Entry *config.Server
	// SignsIn says that someone has signed in to it with OAuth.
	SignsIn bool
	// InProject says that a repository declares it, and a workspace runs it.
	InProject bool
}

// TakesCredentials reports whether the server is given keys or an OAuth token.
func (s Server) TakesCredentials() bool { return s.SignsIn || s.takesFields() }

func (s Server) takesFields() bool { return len(s.Entry.Credentials(s.Alias)) > 0 }

// SharedOnly reports whether the entry insists on one instance for everyone,
// which then cannot run with anyone's personal credentials.
func (s Server) SharedOnly() bool { return s.Entry.Share == config.ShareGlobal }

// runsInWorkspace reports whether the server is a process inside a workspace.
func (s Server) runsInWorkspace() bool { return s.InProject && s.Entry.Command != "" }

// audience names the program or origin that the server's keys would go to.
// Keys are stored with it, and are held back while it differs.
func (s Server) audience() string { return s.Entry.Audience(s.Alias, s.environment()) }

// shownAudience is audience as a user is shown it, without any secret that stands in the command.
func (s Server) shownAudience() string {
	return redact.Of(clients.Secrets(*s.Entry)...).Text(s.audience())
}

// environment returns where the entry's variables come from. Those of a
// project's server never come from the daemon, and those of its command are
// left for the workspace to fill in.
func (s Server) environment() func(name string) (value string, ok bool) {
	if !s.InProject {
		return config.LookupEnv
	}
	return func(string) (string, bool) { return "", s.runsInWorkspace() }
}

func (s Server) fieldsKey(user string) vault.Key { return vault.Key{Subject: s.ID, UserID: user} }

func (s Server) grantKey(user string) vault.Key {
	return vault.Key{Subject: s.ID, UserID: user, Kind: oauth.Kind}
}

// UserCredentials are what the vault has for one user of a server. Either
// record may be everyone's, where the user has none of their own.
type UserCredentials struct{ fields, grant vault.Record }

// A Version changes whenever a user's credentials do.
type Version struct {
	fields, grant int64
	// IsShared says that they are all everyone's, so that what is learnt of them holds for every user.
	IsShared bool
}

// Exist reports whether there are any keys or an OAuth grant.
func (u UserCredentials) Exist() bool { return u.fields.Exists() || u.grant.Exists() }

// Version returns the version of the credentials.
func (u UserCredentials) Version() Version {
	isShared := u.Exist() && u.fields.Owner == vault.Everyone && u.grant.Owner == vault.Everyone
	return Version{fields: u.fields.UpdatedAt.UnixMicro(), grant: u.grant.UpdatedAt.UnixMicro(), IsShared: isShared}
}

// Fields returns the keys by the names of their fields.
func (u UserCredentials) Fields() map[string]string { return u.fields.Fields }

// Variables returns the keys by the names of the variables that they fill.
func (u UserCredentials) Variables() map[string]string {
	variables := make(map[string]string, len(u.fields.Fields))
	for field, value := range u.fields.Fields {
		variables[config.VariableName(field)] = value
	}
	return variables
}

// AllOwnedBy reports whether there are credentials, and none is the shared one.
func (u UserCredentials) AllOwnedBy(user string) bool {
	isOwn := func(r vault.Record) bool { return !r.Exists() || r.Owner == user }
	return user != vault.Everyone && u.Exist() && isOwn(u.fields) && isOwn(u.grant)
}

// Load reads a user's credentials for a server, or else everyone's.
func (c *Service) Load(ctx context.Context, s Server, user string) (UserCredentials, error) {
	var loaded UserCredentials
	var err error
	loaded.fields, err = c.resolve(ctx, s, s.fieldsKey(user))
	if err == nil && s.SignsIn {
		loaded.grant, err = c.resolve(ctx, s, s.grantKey(user))
	}
	return loaded, err
}

// resolve counts a record that cannot be decrypted as missing, so that its
// owner is asked for it again.
func (c *Service) resolve(ctx context.Context, s Server, key vault.Key) (vault.Record, error) {
	record, err := c.vault.Resolve(ctx, key)
	if errors.Is(err, vault.ErrUnreadable) {
		slog.Warn("ignoring a record of the vault", "server", s.Name, "user", key.UserID, "error", err)
		return record, nil
	}
	return record, err
}

// ConfirmedFields returns a user's keys, or none if they were given for
// another program or origin than the entry now has.
func (c *Service) ConfirmedFields(ctx context.Context, s Server, user string) (map[string]string, error) {
	loaded, err := c.Load(ctx, s, user)
	if err != nil || loaded.fields.Audience != s.audience() {
		return map[string]string{}, err
	}
	return loaded.Fields(), nil
}
