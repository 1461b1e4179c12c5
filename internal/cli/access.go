package cli

import (
	"context"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/access"
)

func accessCommand(a *app) *cobra.Command {
	var user, arguments string
	var agent bool
	check := a.command("check SERVER/TOOL", "Say whether a call would be allowed, denied or asked about, and why", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			query := url.Values{"user": {user}, "tool": args, "arguments": {arguments}, "agent": {strconv.FormatBool(agent)}}
			var explained access.Explanation
			if err := c.get(ctx, "/access/check?"+query.Encode(), &explained); err != nil {
				return err
			}
			return a.show(explained, func() {
				a.printf("%s: %s\n", explained.Decision, explained.Reason)
				for _, rule := range explained.ArgumentRules {
					a.notef("Rule %d depends on the arguments; give them with --arguments.", rule)
				}
			})
		})
	check.Example = `  patchbay access check --user bob files/write_file --arguments '{"path": "/etc/hosts"}'`
	check.Flags().StringVar(&user, "user", "", "the `USER` who would call (default: you)")
	check.Flags().StringVar(&arguments, "arguments", "", "the call's arguments, as `JSON`")
	check.Flags().BoolVar(&agent, "agent", false, "ask about the user's agent, and not the user in person")
	return group("access", "Find out who may call what", check)
}
