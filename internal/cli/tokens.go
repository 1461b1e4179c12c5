package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/surface/api"
)

func (a *app) tokensCommand() *cobra.Command {
	var request api.NewToken
	create := a.command("create", "Make a token, and print only that", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
		var t api.CreatedToken
		if err := c.post(ctx, "/tokens", request, &t); err != nil {
			return err
		}
		if t.Shortened {
			a.notef("It expires at %s, with the token that made it.", t.ExpiresAt.Local().Format(time.DateTime))
		}
		return a.show(t, func() { a.printf("%s\n", t.Secret) })
	})
	create.Flags().StringVar(&request.User, "user", "", "the `USER` whom it is for (default: you)")
	create.Flags().StringVar(&request.Name, "name", "", "a `NAME` that says what it is for")
	create.Flags().BoolVar(&request.Agent, "agent", false, "give it an agent's rights: it can call tools, and not approve or change settings")
	create.Flags().StringVar(&request.Profile, "profile", "", "limit it to the tools of a `PROFILE`")
	create.Flags().StringVar(&request.ExpiresIn, "expires", "", "let it expire after a `DURATION`, such as 30d")
	return group("tokens", "Make, list and revoke tokens",
		create,
		a.command("list", "List tokens", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
			var list api.TokenList
			if err := c.get(ctx, "/tokens", &list); err != nil {
				return err
			}
			return a.show(list, func() {
				var rows [][]any
				for _, t := range list.Tokens {
					kind, expires := "person", "never"
					if t.Scope.Agent {
						kind = "agent"
					}
					if len(t.Scope.Profiles) > 0 {
						kind += " in " + strings.Join(t.Scope.Profiles, " and ")
					}
					if !t.ExpiresAt.IsZero() {
						expires = t.ExpiresAt.Local().Format(time.DateTime)
					}
					rows = append(rows, []any{t.ID, t.UserName, kind, expires, t.Name})
				}
				a.table([]string{"ID", "USER", "KIND", "EXPIRES", "NAME"}, rows)
			})
		}),
		a.command("revoke ID", "Revoke a token, and end its open streams", cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
			if err := c.delete(ctx, path("/tokens/%s", args[0])); err != nil {
				return err
			}
			a.notef("Revoked.")
			return nil
		}),
	)
}
