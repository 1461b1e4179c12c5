package cli

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
)

func orgsCommand(a *app) *cobra.Command {
	table := func(organizations ...store.Organization) {
		var rows [][]any
		for _, o := range organizations {
			rows = append(rows, []any{o.Name, o.ID})
		}
		a.table([]string{"NAME", "ID"}, rows)
	}
	return group("orgs", "Group users in organizations",
		a.command("create NAME", "Add an organization", cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
			var o store.Organization
			if err := c.post(ctx, "/orgs", api.NewOrganization{Name: args[0]}, &o); err != nil {
				return err
			}
			return a.show(o, func() { table(o) })
		}),
		a.command("list", "List organizations", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
			var list api.OrganizationList
			if err := c.get(ctx, "/orgs", &list); err != nil {
				return err
			}
			return a.show(list, func() { table(list.Organizations...) })
		}),
		requestCommand(a, "add ORGANIZATION USER", "Put a user in an organization", http.MethodPut, "/orgs/%s/members/%s", "Added."),
		requestCommand(a, "remove ORGANIZATION USER", "Take a user out of an organization", http.MethodDelete, "/orgs/%s/members/%s", "Removed."),
		requestCommand(a, "delete NAME", "Delete an organization that has no members", http.MethodDelete, "/orgs/%s", "Deleted."),
	)
}

// audienceOf says whom a server's "organizations" open it to.
func audienceOf(organizations []string) string {
	if organizations == nil {
		return "everyone"
	}
	return cmp.Or(strings.Join(organizations, ", "), "nobody")
}

// noteUnknownOrganizations warns of names that may be misspelt. They are not refused, since a sign-in can create them.
func (a *app) noteUnknownOrganizations(ctx context.Context, c *client, names []string) {
	var list api.OrganizationList
	if len(names) == 0 || c.get(ctx, "/orgs", &list) != nil {
		return
	}
	for _, name := range names {
		if !slices.ContainsFunc(list.Organizations, func(o store.Organization) bool { return o.Name == name }) {
			a.notef(`"patchbay orgs list" has no organization %q, so that name admits nobody yet.`, name)
		}
	}
}
