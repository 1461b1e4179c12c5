package web

import (
	"maps"
	"slices"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/operation"
)

// An integration is a server that takes credentials, or a preset that would.
type integration struct {
	// Status is of the credentials that the user's own calls get.
	credentials.Status
	// everyones is the shared account, for an admin. It is nil for anyone else, and for a preset.
	everyones *credentials.Status
	name      string
	preset    preset.Preset
	added     bool
}

// An account is one set of credentials with its own controls: the user's, or everyone's.
type account struct {
	credentials.Status
	of       integration
	isShared bool
}

// own returns the user's own account, which is empty while they use the shared one.
func (i integration) own() account {
	own := account{Status: i.Status, of: i}
	if i.Shared {
		own.Confirm, own.Valid = "", nil
	}
	return own
}

func (i integration) shared() account { return account{Status: *i.everyones, of: i, isShared: true} }

func (a account) path(verb string, pairs ...string) string {
	return accountPath(a.of.name, verb, a.isShared, pairs...)
}

// dialogID is "connect-NAME" for the account that a link from elsewhere means.
func (a account) dialogID() string {
	return pick(a.isShared && !a.SharedOnly, "share-", "connect-") + a.of.name
}

// isNeeded reports whether the user's calls lack credentials that this account would give.
func (a account) isNeeded() bool {
	return a.of.added && !a.of.Connected && !a.of.Shared && a.isShared == a.SharedOnly
}

// keeps reports whether a field that is left empty keeps its stored value.
func (a account) keeps(field string) bool {
	return a.Confirm == "" && slices.ContainsFunc(a.FieldNames, func(stored string) bool { return isSameField(stored, field) })
}

func isSameField(a, b string) bool { return config.VariableName(a) == config.VariableName(b) }

func (i integration) title() string { return pick(i.name == i.preset.Name, i.preset.Title, i.name) }

func (i integration) about() string {
	switch {
	case i.SharedOnly:
		return "This server has one account for everyone, which an admin connects."
	case i.SignIn:
		return "This server has you sign in with its provider."
	}
	return "This server asks each user for credentials."
}

func accountState(s credentials.Status) (tone, label string) {
	switch {
	case s.Confirm != "":
		return "warn", "Needs confirming"
	case s.Valid != nil && !*s.Valid:
		return "bad", pick(s.Shared, "Shared account rejected", "Rejected")
	case s.Connected:
		return "good", "Connected"
	case s.Shared:
		return "good", "Shared account"
	}
	return "plain", "Not connected"
}

// rightToFill returns what a user needs to store credentials for a server.
func rightToFill(account credentials.Status) access.Right {
	return pick(account.SharedOnly, access.Administer, access.Own)
}

// accountPath is the address of an action on the user's account, or everyone's.
func accountPath(server, verb string, shared bool, pairs ...string) string {
	return link(at("integrations", server, verb), append(pairs, "shared", pick(shared, "on", ""))...)
}

// withSharedConfirm lets an admin who uses the shared account see that it is
// held back, since they are the one to confirm it.
func (d *dashboard) withSharedConfirm(r request, account credentials.Status) credentials.Status {
	if account.Shared && can(r.Context(), access.Administer) {
		shared, _ := read(r, d.ops.Accounts.Get, servers.Account{Server: account.ServerName, Shared: true}) // It was read a moment ago.
		account.Confirm = shared.Confirm
	}
	return account
}

func accountInPath(r request) servers.Account {
	return servers.Account{Server: r.PathValue("name"), Shared: r.isChecked("shared")}
}

func (d *dashboard) integrationRoutes() {
	ops := d.ops.Accounts
	d.page("/integrations", ops.List.Declaration, d.integrationsPage)
	d.action("/integrations/{name}/connect", ops.Save.Declaration, d.connect)
	d.action("/integrations/{name}/disconnect", ops.Delete.Declaration, func(r request) (outcome, error) {
		_, err := do(r, ops.Delete, accountInPath(r))
		return outcome{Notice: "Disconnected " + r.PathValue("name")}, err
	})
	form(d, "/integrations/{name}/confirm", ops.Confirm, "",
		func(r request) operation.Confirmation {
			return operation.Confirmation{Account: accountInPath(r), Seen: r.field("seen")}
		})
	d.action("/integrations/{name}/login", ops.BeginLogin.Declaration, func(r request) (outcome, error) {
		address, err := do(r, ops.BeginLogin, accountInPath(r))
		return outcome{Open: address}, err
	})
}

// integrationsPage lists the servers that take credentials, and then the presets that would.
func (d *dashboard) integrationsPage(r request) (page, error) {
	accounts, err := read(r, d.ops.Accounts.List, none)
	if err != nil {
		return page{}, err
	}
	view, err := read(r, d.ops.Tools.List, operation.ToolsQuery{})
	if err != nil {
		return page{}, err
	}
	var all []integration
	presetsInUse := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(accounts)) {
		p, _ := preset.Find(accounts[name].Preset) // Most servers have none.
		one := integration{Status: d.withSharedConfirm(r, accounts[name]), name: name, preset: p, added: true}
		if everyones, err := read(r, d.ops.Accounts.Get, servers.Account{Server: name, Shared: true}); err == nil && can(r.Context(), access.Administer) {
			one.everyones = &everyones
		}
		all = append(all, one)
		presetsInUse[p.Name] = true
	}
	for _, p := range preset.All() {
		_, noSuchServer := view.Server(p.Name)
		if noSuchServer != nil && !presetsInUse[p.Name] && len(p.Fields) > 0 {
			all = append(all, integration{Status: credentials.Status{Fields: p.Fields}, name: p.Name, preset: p})
		}
	}
	return page{title: "Integrations", body: integrationsPage(all)}, nil
}

// connect stores the fields, first adding the server if it is only a preset.
func (d *dashboard) connect(r request) (outcome, error) {
	account, isPreset := accountInPath(r), r.isChecked("add")
	if isPreset {
		if err := d.addPreset(r, account.Server); err != nil {
			return outcome{}, err
		}
	}
	status, err := read(r, d.ops.Accounts.Get, account)
	if err != nil {
		return outcome{}, err
	}
	fields := map[string]string{}
	for _, field := range status.Fields {
		if value := r.field("." + field.Name); value != "" {
			fields[field.Name] = value
		}
	}
	keep := slices.DeleteFunc(slices.Clone(status.FieldNames), func(stored string) bool {
		return status.Confirm != "" || slices.ContainsFunc(status.Fields, func(field preset.Field) bool {
			return isSameField(stored, field.Name) && (fields[field.Name] != "" || r.isChecked("remove."+field.Name))
		})
	})
	switch {
	case len(fields) == 0 && isPreset: // The preset works without a key.
		return outcome{Notice: "Added " + account.Server}, nil
	case len(fields) == 0 && (len(keep) == 0 || len(keep) == len(status.FieldNames)):
		return outcome{Error: "Fill in at least one field."}, nil
	}
	if _, err := do(r, d.ops.Accounts.Save, operation.NewKeys{Account: account, Fields: fields, Keep: keep}); err != nil {
		return outcome{}, err
	}
	// Asking after the server starts it, so that the page soon says whether the keys work.
	_, _ = read(r, d.ops.Servers.Get, operation.ServerName{Name: account.Server})
	return outcome{Notice: "Saved " + pick(account.Shared, "the shared", "your") + " credentials for " + account.Server}, nil
}

func (d *dashboard) addPreset(r request, name string) error {
	p, err := preset.Find(name)
	if err != nil {
		return err
	}
	entry, err := p.For(p.Name)
	if err != nil {
		return err
	}
	_, err = do(r, d.ops.Servers.Add, operation.NewServer{Name: p.Name, Entry: entry})
	return err
}
