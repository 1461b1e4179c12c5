package cli

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
)

func userTable(a *app, people ...auth.Person) {
	var rows [][]any
	for _, p := range people {
		role := cell{text: string(p.Role)}
		if p.Disabled {
			role = cell{text: role.text + " (disabled)", color: dim}
		}
		rows = append(rows, []any{p.Name, role, strings.Join(p.Organizations, ", ")})
	}
	a.table([]string{"NAME", "ROLE", "ORGANIZATIONS"}, rows)
}

// showUser makes a request that answers with a user, and prints them.
func (a *app) showUser(ctx context.Context, c *client, method, path string, in any) error {
	var p auth.Person
	if err := c.do(ctx, method, path, in, &p); err != nil {
		return err
	}
	return a.show(p, func() { userTable(a, p) })
}

// requestCommand returns a command whose arguments fill a route that answers nothing.
func requestCommand(a *app, use, short, method, route, done string) *cobra.Command {
	return a.command(use, short, cobra.ExactArgs(strings.Count(route, "%s")), func(ctx context.Context, c *client, args []string) error {
		if err := c.do(ctx, method, path(route, args...), nil, nil); err != nil {
			return err
		}
		a.notef("%s", done)
		return nil
	})
}

func usersCommand(a *app) *cobra.Command {
	var user api.NewUser
	create := a.command("create NAME", "Add a user", cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
		user.Name = args[0]
		return a.showUser(ctx, c, http.MethodPost, "/users", user)
	})
	create.Example = "  patchbay users create ada@example.com\n  patchbay tokens create --user ada@example.com"
	create.Flags().StringVar((*string)(&user.Role), "role", "member", "what they may do: `admin|member|auditor`")
	create.Flags().StringVar(&user.Organization, "org", "", "the `ORGANIZATION` to put them in (default: default)")

	var workspaces string
	remove := a.command("delete NAME", "Delete a user with their tokens, credentials and chats", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			return a.noteDone(c.delete(ctx, path("/users/%s", args[0])+"?workspaces="+url.QueryEscape(workspaces)), "Deleted.")
		})
	remove.Flags().StringVar(&workspaces, "workspaces", "", "what becomes of their workspaces: `delete|transfer:USER`")

	toggle := func(verb, short string) *cobra.Command {
		return a.command(verb+" NAME", short, cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
			return a.showUser(ctx, c, http.MethodPost, path("/users/%s/", args[0])+verb, nil)
		})
	}
	return group("users", "Add, list, disable and delete users",
		create,
		a.command("list", "List the users", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
			var list api.UserList
			if err := c.get(ctx, "/users", &list); err != nil {
				return err
			}
			return a.show(list, func() { userTable(a, list.Users...) })
		}),
		a.command("me", "Show whose token this is", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
			return a.showUser(ctx, c, http.MethodGet, "/me", nil)
		}),
		a.command("role NAME admin|member|auditor", "Change a user's role", cobra.ExactArgs(2), func(ctx context.Context, c *client, args []string) error {
			return a.showUser(ctx, c, http.MethodPatch, path("/users/%s", args[0]), api.UserChange{Role: store.Role(args[1])})
		}),
		toggle("disable", "End a user's tokens, sessions, servers and chats, stop their workspaces, and keep them out"),
		toggle("enable", "Let a disabled user sign in again"),
		remove,
	)
}
