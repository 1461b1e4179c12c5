package servers

import (
	"context"
	"errors"
	"fmt"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/oauth"
)

// BeginLogin starts an OAuth sign-in, and returns the address at which the caller
// agrees to it. From its first sign-in on, a server has a session for each user.
func (a *Accounts) BeginLogin(ctx context.Context, by *auth.Identity, account Account) (string, error) {
	server, user, err := a.findToFill(by, account)
	if err != nil {
		return "", err
	}
	if !server.MayRun() {
		return "", fault.Conflict.Errorf("%q is disabled or quarantined, and so is not contacted", server.Name)
	}
	who := by.UserName
	if account.Shared {
		who = "Everyone"
	}
	return a.Registry.credentials.BeginLogin(ctx, credentials.Login{
		Server:     server.ForCredentials(),
		User:       user,
		Label:      fmt.Sprintf("%s is signed in to %s", who, server.Name),
		Dir:        server.Dir,
		Connection: server.LoginConnection(user),
		Claim:      oauth.OwnerClaim(by.UserID, account.Server),
		Stored:     func(ctx context.Context) error { return a.signedIn(ctx, server, user) },
	})
}

// signedIn notes that a server uses OAuth, once a user's grant has been stored.
func (a *Accounts) signedIn(ctx context.Context, server *fleet.Server, user string) error {
	defer a.changed(ctx, server.Name, user)
	return a.Registry.change(ctx, func(*fleet.Roster) error {
		err := a.Registry.db.SetServerSignsIn(ctx, server.ID)
		if errors.Is(err, store.ErrNotFound) {
			return errors.Join(errors.New("the server was removed"), a.Registry.vault.DeleteAllOf(ctx, server.ID))
		}
		return err
	})
}

// FinishLogin waits for the outcome of the caller's sign-in. redirect, if not
// empty, is where their browser was sent when it could not reach the daemon.
func (a *Accounts) FinishLogin(ctx context.Context, by *auth.Identity, account Account, redirect string) error {
	server, user, err := a.find(by, access.Own, account)
	if err != nil {
		return err
	}
	return a.Registry.credentials.FinishLogin(ctx, server.ForCredentials(), user, redirect)
}
