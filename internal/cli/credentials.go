package cli

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/preset"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/surface/api"
)

// An accountClient calls the routes of one set of credentials: a user's own for
// a server, or the shared ones.
type accountClient struct {
	*client
	servers.Account
}

func (c accountClient) route(verb string) string {
	route := path("/auth/mcp/%s/", c.Server) + verb
	if c.Shared {
		route += "?shared=true"
	}
	return route
}

func (c accountClient) status(ctx context.Context) (status credentials.Status, err error) {
	err = c.get(ctx, c.route("status"), &status)
	return status, err
}

// accountCommand returns a command whose argument names a server.
func accountCommand(a *app, use, short string, run func(context.Context, accountClient) error) *cobra.Command {
	var shared bool
	cmd := a.command(use, short, cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
		return run(ctx, accountClient{client: c, Account: servers.Account{Server: strings.Join(args, ""), Shared: shared}})
	})
	cmd.Flags().BoolVar(&shared, "shared", false, "as an admin, act on the credentials for everyone who has none of their own")
	return cmd
}

func credentialsCommand(a *app) *cobra.Command {
	connect := accountCommand(a, "connect SERVER", "Store your credentials for a server", a.connectCredentials)
	connect.Long = "Store your credentials for a server, in place of any before.\n\n" +
		"On a terminal it asks for the fields that the server's entry takes. Otherwise it reads\n" +
		"standard input: a JSON object, NAME=VALUE lines, or one value a line in the order asked."
	connect.Example = "  patchbay credentials connect jira\n  gh auth token | patchbay credentials connect github"
	status := accountCommand(a, "status [SERVER]", "Show which servers you are connected to", a.credentialsStatus)
	status.Args = cobra.MaximumNArgs(1)
	return group("credentials", "Connect your own keys to servers",
		connect, status,
		accountCommand(a, "disconnect SERVER", "Delete your credentials for a server", func(ctx context.Context, c accountClient) error {
			var status credentials.Status
			if err := c.do(ctx, http.MethodDelete, c.route("disconnect"), nil, &status); err != nil {
				return err
			}
			return a.show(status, func() { a.notef("Disconnected from %s.", status.ServerName) })
		}),
		accountCommand(a, "confirm SERVER", "Let your credentials go to a server's new program or address",
			func(ctx context.Context, c accountClient) error {
				status, err := c.status(ctx)
				if err != nil {
					return err
				}
				if status.Confirm != "" {
					a.notef("The credentials for %s now go to %s.", status.ServerName, status.Confirm)
				}
				if err := c.post(ctx, c.route("confirm"), api.Confirmation{Confirm: status.Confirm}, nil); err != nil {
					return err
				}
				return a.reportAccount(ctx, c)
			}),
		requestCommand(a, "rotate-key", "Replace the master key, and encrypt all credentials again", http.MethodPost, "/vault/rotate",
			"The master key was replaced. Back up the new master.key; keep the old one for older backups."),
	)
}

func (a *app) connectCredentials(ctx context.Context, c accountClient) error {
	status, err := c.status(ctx)
	if err != nil {
		return err
	}
	if status.Notice != "" {
		a.notef("%s", status.Notice)
	}
	values, err := a.readFields(ctx, status)
	if err != nil {
		return err
	}
	fields := map[string]json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fields[name], _ = json.Marshal(values[name]) // A string always encodes.
		if config.IsFieldName(name) && !hasField(status.Fields, name) {
			a.notef("warning: the entry of %s does not use ${MCP_%s_%s}", status.ServerName, config.VariableName(status.ServerName), config.VariableName(name))
		}
	}
	if err := c.post(ctx, c.route("connect"), api.NewCredentials{Fields: fields}, nil); err != nil {
		return err
	}
	return a.reportAccount(ctx, c)
}

func hasField(fields []preset.Field, name string) bool {
	return slices.ContainsFunc(fields, func(f preset.Field) bool { return config.VariableName(f.Name) == config.VariableName(name) })
}

// reportAccount tries a server with credentials that were just stored.
func (a *app) reportAccount(ctx context.Context, c accountClient) error {
	if a.json {
		return a.credentialsStatus(ctx, c)
	}
	a.notef("Stored.")
	var s gateway.Status
	if err := c.get(ctx, path("/servers/%s", c.Server), &s); err != nil {
		return err
	}
	return a.reportServer(ctx, c.client, s)
}

func (a *app) credentialsStatus(ctx context.Context, c accountClient) error {
	if c.Server != "" {
		status, err := c.status(ctx)
		if err != nil {
			return err
		}
		return a.show(status, func() { credentialTable(a, map[string]credentials.Status{status.ServerName: status}) })
	} else if c.Shared {
		return usagef("--shared needs the name of a server")
	}
	var all api.Integrations
	if err := c.get(ctx, "/integrations/status", &all); err != nil {
		return err
	}
	return a.show(all, func() { credentialTable(a, all.Servers) })
}

func credentialTable(a *app, statuses map[string]credentials.Status) {
	if len(statuses) == 0 {
		a.printf("No server takes credentials. An entry asks for one as ${MCP_<SERVER>_<FIELD>}.\n")
		return
	}
	var rows [][]any
	for _, name := range slices.Sorted(maps.Keys(statuses)) {
		s, state, valid := statuses[name], cell{text: "not connected", color: dim}, cell{text: "untried", color: dim}
		switch {
		case s.Confirm != "":
			state = cell{text: "to confirm for " + s.Confirm, color: yellow}
		case s.Connected:
			state = cell{text: "connected", color: green}
		case s.Shared:
			state = cell{text: "shared", color: green}
		default:
			valid.text = "-"
		}
		if s.Valid != nil {
			valid = map[bool]cell{true: {text: "yes", color: green}, false: {text: "no", color: red}}[*s.Valid]
		}
		rows = append(rows, []any{name, state, valid, strings.Join(s.FieldNames, ", ")})
	}
	a.table([]string{"SERVER", "STATE", "VALID", "FIELDS"}, rows)
}
