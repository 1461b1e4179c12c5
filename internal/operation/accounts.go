package operation

import (
	"context"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/servers"
)

// NewKeys are the keys of an account, by field.
type NewKeys struct {
	servers.Account
	Fields map[string]string
	// Keep names stored fields that stay as they are.
	Keep []string
}

// A Confirmation agrees to a change of a server's program or origin.
type Confirmation struct {
	servers.Account
	// Seen, if set, is the Confirm of the status that was shown, so that a later
	// change is not agreed to unseen.
	Seen string
}

// A LoginEnd waits for a sign-in to end.
type LoginEnd struct {
	servers.Account
	// Redirect, if set, is where the browser was sent when it could not reach the daemon.
	Redirect string
}

// Accounts has the operations on users' credentials for servers. Each change
// gives the account's status afterwards.
type Accounts struct {
	Presets Op[None, []preset.Preset]
	List    Op[None, map[string]credentials.Status]
	Get     Op[servers.Account, credentials.Status]
	Save    Op[NewKeys, credentials.Status]
	Confirm Op[Confirmation, credentials.Status]
	Delete  Op[servers.Account, credentials.Status]
	// BeginLogin gives the address at which a person agrees to an OAuth sign-in.
	BeginLogin  Op[servers.Account, string]
	FinishLogin Op[LoginEnd, credentials.Status]
}

func declareAccounts(s *Set) (ops Accounts) {
	accounts := s.services.Accounts
	// statusAfter describes an account after a change, unless that failed with err.
	statusAfter := func(ctx context.Context, c Caller, account servers.Account, err error) (credentials.Status, error) {
		if err != nil {
			return credentials.Status{}, err
		}
		return accounts.Status(ctx, c.Identity, account)
	}

	ops.Presets = declare(s, Spec{Name: "list presets", Right: access.Read},
		func(context.Context, Caller, None) ([]preset.Preset, error) { return preset.All(), nil })
	ops.List = declare(s, Spec{Name: "list accounts", Right: access.Read},
		func(ctx context.Context, c Caller, _ None) (map[string]credentials.Status, error) {
			return accounts.Statuses(ctx, c.Identity)
		})
	ops.Get = declare(s, Spec{Name: "describe an account", Right: access.Read},
		func(ctx context.Context, c Caller, in servers.Account) (credentials.Status, error) {
			return accounts.Status(ctx, c.Identity, in)
		})
	ops.Save = declare(s, Spec{Name: "save an account's keys", Right: access.Own},
		func(ctx context.Context, c Caller, in NewKeys) (credentials.Status, error) {
			return statusAfter(ctx, c, in.Account, accounts.Save(ctx, c.Identity, in.Account, in.Fields, in.Keep...))
		})
	ops.Confirm = declare(s, Spec{Name: "confirm an account's keys", Right: access.Own},
		func(ctx context.Context, c Caller, in Confirmation) (credentials.Status, error) {
			return statusAfter(ctx, c, in.Account, accounts.Confirm(ctx, c.Identity, in.Account, in.Seen))
		})
	ops.Delete = declare(s, Spec{Name: "delete an account's credentials", Right: access.Own},
		func(ctx context.Context, c Caller, in servers.Account) (credentials.Status, error) {
			return statusAfter(ctx, c, in, accounts.Delete(ctx, c.Identity, in))
		})
	ops.BeginLogin = declare(s, Spec{Name: "begin a sign-in to a server", Right: access.Own},
		func(ctx context.Context, c Caller, in servers.Account) (string, error) {
			return accounts.BeginLogin(ctx, c.Identity, in)
		})
	ops.FinishLogin = declare(s, Spec{Name: "finish a sign-in to a server", Right: access.Own},
		func(ctx context.Context, c Caller, in LoginEnd) (credentials.Status, error) {
			return statusAfter(ctx, c, in.Account, accounts.FinishLogin(ctx, c.Identity, in.Account, in.Redirect))
		})
	return ops
}
