package web

import (
	"maps"
	"slices"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/servers"
)

// An integration is a server that takes credentials, or a preset that would.
type integration struct {
	credentials.Status
	name   string
	preset preset.Preset
	added  bool
}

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

func (i integration) state() (tone, label string) {
	switch {
	case i.Confirm != "":
		return "warn", "Needs confirming"
	case i.Connected && i.Valid != nil && !*i.Valid:
		return "bad", "Rejected"
	case i.Connected:
		return "good", "Connected"
	case i.Shared:
		return "good", "Shared account"
	}
	return "plain", "Not connected"
}

// rightToFill returns what a user needs to store credentials for a server.
func rightToFill(account credentials.Status) auth.Right {
	return pick(account.SharedOnly, auth.Administer, auth.Own)
}

// accountPath is the address of an action on the user's account, or everyone's.
func accountPath(server, verb string, shared bool, pairs ...string) string {
	return link(at("integrations", server, verb), append(pairs, "shared", pick(shared, "on", ""))...)
}

// withSharedConfirm lets an admin who uses the shared account see that it is
// held back, since they are the one to confirm it.
func (d *dashboard) withSharedConfirm(r request, account credentials.Status) credentials.Status {
	if account.Shared && r.by.Can(auth.Administer) {
		shared, _ := d.Accounts.Status(r.Context(), r.by, servers.Account{Server: account.ServerName, Shared: true}) // It was read a moment ago.
		account.Confirm = shared.Confirm
	}
	return account
}

func (d *dashboard) integrationRoutes() {
	d.page("/integrations", auth.Read, d.integrationsPage)
	change := func(verb string, do func(request, servers.Account) (outcome, error)) {
		d.action("/integrations/{name}/"+verb, auth.Own, func(r request) (outcome, error) {
			return do(r, servers.Account{Server: r.PathValue("name"), Shared: r.field("shared") != ""})
		})
	}
	change("connect", d.connect)
	change("disconnect", func(r request, a servers.Account) (outcome, error) {
		return outcome{Notice: "Disconnected " + a.Server}, d.Accounts.Delete(r.Context(), r.by, a)
	})
	change("confirm", func(r request, a servers.Account) (outcome, error) {
		return outcome{}, d.Accounts.Confirm(r.Context(), r.by, a, r.field("seen"))
	})
	change("login", func(r request, a servers.Account) (outcome, error) {
		url, err := d.Accounts.BeginLogin(r.Context(), r.by, a)
		return outcome{Open: url}, err
	})
}

func (d *dashboard) integrationsPage(r request) (page, error) {
	accounts, err := d.Accounts.Statuses(r.Context(), r.by)
	if err != nil {
		return page{}, err
	}
	var all []integration
	used := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(accounts)) {
		p, _ := preset.Find(accounts[name].Preset) // Most servers have none.
		all, used[p.Name] = append(all, integration{d.withSharedConfirm(r, accounts[name]), name, p, true}), true
	}
	view := d.Gateway.View(r.caller())
	for _, p := range preset.All() {
		if _, err := view.Server(p.Name); err != nil && !used[p.Name] && len(p.Fields) > 0 {
			all = append(all, integration{Status: credentials.Status{Fields: p.Fields}, name: p.Name, preset: p})
		}
	}
	return page{title: "Integrations", body: integrationsPage(all)}, nil
}

// connect stores the fields, first adding the server if it is only a preset.
func (d *dashboard) connect(r request, a servers.Account) (outcome, error) {
	ctx, adding := r.Context(), r.field("add") != ""
	if adding {
		p, err := preset.Find(a.Server)
		if err != nil {
			return outcome{}, err
		}
		entry, err := p.For(p.Name)
		if err != nil {
			return outcome{}, err
		}
		if _, err := d.Registry.Add(ctx, r.by, p.Name, entry); err != nil {
			return outcome{}, err
		}
	}
	status, err := d.Accounts.Status(ctx, r.by, a)
	if err != nil {
		return outcome{}, err
	}
	fields := map[string]string{}
	for _, f := range status.Fields {
		if value := r.field("." + f.Name); value != "" {
			fields[f.Name] = value
		}
	}
	if len(fields) == 0 && adding { // The preset works without a key.
		return outcome{Notice: "Added " + a.Server}, nil
	} else if len(fields) == 0 {
		return outcome{Error: "Fill in at least one field."}, nil
	}
	if err := d.Accounts.Save(ctx, r.by, a, fields); err != nil {
		return outcome{}, err
	}
	d.Gateway.Probe(ctx, r.caller(), a.Server)
	return outcome{Notice: "Saved the credentials for " + a.Server}, nil
}
