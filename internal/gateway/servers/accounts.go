package servers

import (
	"cmp"
	"context"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// An Account names one set of credentials: the caller's own for a server, or
// the shared one that stands in for everyone who has none.
type Account struct {
	Server string
	Shared bool
}

// Accounts changes users' credentials by the names of servers. Whatever ran
// with the old credentials is stopped before a change returns.
type Accounts struct{ Registry *Registry }

// find returns the server that an account is for, and the user under whom the
// account is stored, if the caller has a right to it.
func (a *Accounts) find(by *auth.Identity, right access.Right, account Account) (server *fleet.Server, user string, err error) {
	server, notFound := a.Registry.fleet.Roster().FindFor(by, account.Server)
	if err := cmp.Or(access.Require(by, right, accountObject(server, account.Shared)), notFound); err != nil {
		return nil, "", err
	}
	if account.Shared {
		return server, vault.Everyone, nil
	}
	return server, by.UserID, nil
}

// accountObject describes an account to the authorizer. server may be nil.
func accountObject(server *fleet.Server, shared bool) access.Account {
	object := access.Account{Shared: shared}
	if server != nil {
		object.Server = server.Name
		object.InProject = server.InProject()
		for _, workspace := range server.RunningIn() {
			object.WorkspaceOwners = append(object.WorkspaceOwners, workspace.Owner)
		}
	}
	return object
}

// findToFill is find for a caller who is about to store credentials.
func (a *Accounts) findToFill(by *auth.Identity, account Account) (server *fleet.Server, user string, err error) {
	server, user, err = a.find(by, access.Own, account)
	if err == nil && server.ForCredentials().SharedOnly() && !account.Shared {
		err = fault.Conflict.Errorf(`%q has "share": "global", so it takes only credentials that an admin stores for everyone, with --shared`, server.Name)
	}
	return server, user, err
}

// changed tells the named server that a user's credentials have changed. It
// holds the registry's lock, so that the server is not replaced meanwhile by
// one that has loaded a listing which those credentials gave.
func (a *Accounts) changed(ctx context.Context, name, user string) {
	a.Registry.mu.Lock()
	defer a.Registry.mu.Unlock()
	if server := a.Registry.fleet.Roster().Get(name); server != nil {
		server.CredentialsChanged(context.WithoutCancel(ctx), user)
	}
}

// Save stores an account's keys in place of all that it had, except the fields to keep.
func (a *Accounts) Save(ctx context.Context, by *auth.Identity, account Account, fields map[string]string, keep ...string) error {
	server, user, err := a.findToFill(by, account)
	if err == nil && len(keep) > 0 {
		fields, err = a.Registry.credentials.WithStored(ctx, server.ForCredentials(), user, fields, keep)
	}
	if err != nil {
		return err
	}
	if err := a.Registry.credentials.Save(ctx, server.ForCredentials(), user, fields); err != nil {
		return err
	}
	a.changed(ctx, server.Name, user)
	return nil
}

// Confirm lets an account's keys go to an entry whose program or origin has
// changed. If seen is not empty, it must be the Confirm of the status that was shown.
func (a *Accounts) Confirm(ctx context.Context, by *auth.Identity, account Account, seen string) error {
	server, user, err := a.find(by, access.Own, account)
	if err != nil {
		return err
	}
	if err := a.Registry.credentials.Confirm(ctx, server.ForCredentials(), user, seen); err != nil {
		return err
	}
	a.changed(ctx, server.Name, user)
	return nil
}

// Delete removes an account's credentials, if it has any.
func (a *Accounts) Delete(ctx context.Context, by *auth.Identity, account Account) error {
	server, user, err := a.find(by, access.Own, account)
	if err != nil {
		return err
	}
	defer a.changed(ctx, server.Name, user) // Even a failure may have deleted a part.
	return a.Registry.credentials.Delete(ctx, server.ForCredentials(), user)
}

// Status describes an account.
func (a *Accounts) Status(ctx context.Context, by *auth.Identity, account Account) (credentials.Status, error) {
	server, user, err := a.find(by, access.Read, account)
	if err != nil {
		return credentials.Status{}, err
	}
	return a.statusOf(ctx, server, user)
}

// Statuses describes the caller's account on each server that takes credentials
// or has some of theirs, by the server's name.
func (a *Accounts) Statuses(ctx context.Context, by *auth.Identity) (map[string]credentials.Status, error) {
	statuses := map[string]credentials.Status{}
	for server := range a.Registry.fleet.Roster().All() {
		if !access.Can(by, access.Read, accountObject(server, false)) || !access.KnowsOf(by, access.RestrictionOf(&server.Entry)) {
			continue
		}
		status, err := a.statusOf(ctx, server, by.UserID)
		if err != nil {
			return nil, err
		}
		if status.Connected || status.SignIn || len(status.Fields) > 0 {
			statuses[server.Name] = status
		}
	}
	return statuses, nil
}

func (a *Accounts) statusOf(ctx context.Context, server *fleet.Server, user string) (credentials.Status, error) {
	loaded, err := a.Registry.credentials.Load(ctx, server.ForCredentials(), user)
	if err != nil {
		return credentials.Status{}, err
	}
	status := a.Registry.credentials.Describe(server.ForCredentials(), user, loaded)
	status.Valid = server.Accepted(user, loaded)
	return status, nil
}

// DeleteUser deletes the credentials of a user who is gone, and stops their instances.
func (a *Accounts) DeleteUser(ctx context.Context, userID string) error {
	for server := range a.Registry.fleet.Roster().All() {
		server.ForgetUser(ctx, userID)
	}
	return a.Registry.vault.DeleteAllOf(ctx, userID)
}
