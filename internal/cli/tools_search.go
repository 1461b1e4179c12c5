package cli

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/gateway"
)

func toolsSearchCommand(a *app) *cobra.Command {
	var limit int
	var server string
	cmd := a.command("search WORD...", "Find tools, as a model does", cobra.MinimumNArgs(1), func(ctx context.Context, c *client, args []string) error {
		if limit < 1 {
			return usagef("--limit must be at least 1")
		}
		query := url.Values{"query": {strings.Join(args, " ")}, "limit": {strconv.Itoa(limit)}, "server": {server}}
		var result gateway.SearchResult
		if err := c.get(ctx, "/search?"+query.Encode()+"&"+c.projectQuery(), &result); err != nil {
			return err
		}
		return a.show(result, func() {
			if len(result.Tools) == 0 {
				a.printf("No tool matches. The servers are: %s\n", strings.Join(result.Servers, ", "))
			}
			for _, hit := range result.Tools {
				a.printf("%s%s\n    %s\n", hit.Name, hit.Signature, hit.Description)
			}
		})
	})
	cmd.Flags().IntVarP(&limit, "limit", "n", 5, "how many tools to show")
	cmd.Flags().StringVar(&server, "server", "", "search only this `SERVER`")
	return cmd
}

func toolsForgetCommand(a *app) *cobra.Command {
	var all bool
	cmd := a.command("forget", "Make search forget what it has learned from you", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
		if err := c.delete(ctx, "/search/learned?all="+strconv.FormatBool(all)); err != nil {
			return err
		}
		forgotten := struct {
			All bool `json:"all"`
		}{All: all}
		return a.show(forgotten, func() { a.printf("Search has forgotten what it learned.\n") })
	})
	cmd.Flags().BoolVar(&all, "all", false, "forget what it has learned from everyone, as an admin")
	return cmd
}
