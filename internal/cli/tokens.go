package cli

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
)

func tokensCommand(a *app) *cobra.Command {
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

	var onlyClient string
	list := a.command("list", "List tokens", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
		return a.listTokens(ctx, c, onlyClient)
	})
	list.Flags().StringVar(&onlyClient, "client", "", "list only those of the MCP client with this `NAME` or id")
	return group("tokens", "Make, list and revoke tokens",
		create,
		list,
		tokensRevokeCommand(a),
	)
}

func (a *app) listTokens(ctx context.Context, c *client, onlyClient string) error {
	var list api.TokenList
	if err := c.get(ctx, "/tokens", &list); err != nil {
		return err
	}
	if onlyClient != "" {
		list.Tokens = slices.DeleteFunc(list.Tokens, func(t store.Token) bool {
			return t.ClientID == "" || t.ClientID != onlyClient && t.Name != onlyClient
		})
	}
	return a.show(list, func() {
		var rows [][]any
		for _, t := range list.Tokens {
			kind, expires := "person", "never"
			if t.Scope.Agent {
				kind = "agent"
			}
			if t.ClientID != "" {
				kind = "agent, signed in"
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
}

func tokensRevokeCommand(a *app) *cobra.Command {
	var clientName string
	cmd := a.command("revoke (ID | --client NAME)", "Revoke a token, and end its open streams", cobra.MaximumNArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			switch {
			case (len(args) == 0) == (clientName == ""):
				return usagef("give either a token's id or --client")
			case clientName != "":
				return a.noteDone(c.delete(ctx, "/tokens?client="+url.QueryEscape(clientName)), "Revoked.")
			}
			return a.noteDone(c.delete(ctx, path("/tokens/%s", args[0])), "Revoked.")
		})
	cmd.Flags().StringVar(&clientName, "client", "", "revoke your tokens of the MCP client with this `NAME` or id, or as an admin everyone's")
	return cmd
}
