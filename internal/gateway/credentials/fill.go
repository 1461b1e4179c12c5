package credentials

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// readTimeout bounds the reading of credentials for an instance's start.
const readTimeout = 30 * time.Second

// ErrUnreadable marks a failure to read the vault, which is worth trying again.
var ErrUnreadable = errors.New("its credentials cannot be read")

// A MissingError is a failure that a user cures by giving or confirming credentials.
type MissingError struct {
	error
	advice string
}

func (e *MissingError) Unwrap() error { return e.error }

// workspaceWarning is what an owner is told before connecting a project's server.
const workspaceWarning = "This server runs inside a workspace, where any code can read its key. " +
	"The key is kept for this repository alone: give it one with as few rights as will do."

// Fill returns a server's entry with its variables expanded and a user's keys
// in it. dir is the directory that stands for the project. The credentials are
// returned even with an error, so that a change to them can be noticed.
func (c *Service) Fill(ctx context.Context, s Server, user, dir string) (config.Server, UserCredentials, error) {
	var loaded UserCredentials
	if s.TakesCredentials() {
		// Other callers wait for the same start, so this one's leaving must not fail it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		var err error
		if loaded, err = c.Load(ctx, s, user); err != nil {
			return config.Server{}, loaded, fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
	}
	if loaded.fields.Exists() && s.takesFields() && loaded.fields.Audience != s.audience() {
		return config.Server{}, loaded, &MissingError{
			error:  errors.New("its program or address has changed, so the stored credentials are held back until they are confirmed"),
			advice: s.adviseCommand("credentials confirm", loaded.fields.Owner == vault.Everyone),
		}
	}

	entry, err := s.Entry.Expand(s.Alias, config.Values{Fields: loaded.Variables(), Env: s.environment(), Dir: dir})
	c.vault.Secrets().Register("entry "+s.ID+" "+user, clients.Secrets(entry)...)
	if errors.As(err, new(*config.MissingCredentialError)) {
		err = &MissingError{
			error:  fmt.Errorf("%w, which can be connected at %s/integrations", err, c.url),
			advice: s.adviseCommand("credentials connect", user == vault.Everyone),
		}
		if s.runsInWorkspace() {
			err = fmt.Errorf("%w. %s", err, workspaceWarning)
		}
	}
	return entry, loaded, err
}

// FillPlaceholders returns a server's entry with no credentials and nothing of
// the daemon's environment in it. Many servers demand that a key be set, and
// do not use it to list their tools, so each key gets a placeholder.
func (s Server) FillPlaceholders(dir string) (config.Server, error) {
	values := config.Values{
		Fields: map[string]string{},
		Env:    func(string) (string, bool) { return "", true },
		Dir:    dir,
	}
	for _, credential := range s.Entry.Credentials(s.Alias) {
		values.Fields[credential.Field] = "placeholder"
	}
	return s.Entry.Expand(s.Alias, values)
}

// Advice says what a user should do about credentials that were missing or
// refused. It is empty if the credentials stand in the entry itself.
func (c *Service) Advice(s Server, user string, cause error) string {
	missing, isMissing := errors.AsType[*MissingError](cause)
	switch {
	case isMissing:
		return missing.advice
	case c.offersSignIn(s, user):
		return s.adviseCommand("servers login", s.SharedOnly())
	case s.takesFields():
		return s.adviseCommand("credentials connect", user == vault.Everyone)
	}
	return ""
}

func (s Server) adviseCommand(command string, shared bool) string {
	if shared {
		return fmt.Sprintf("Have an admin run: patchbay %s %s --shared", command, s.Name)
	}
	return fmt.Sprintf("Run: patchbay %s %s", command, s.Name)
}
