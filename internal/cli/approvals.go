package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/surface/api"
)

func approvalsCommand(a *app) *cobra.Command {
	answer := func(verb, short, done string) *cobra.Command {
		return a.command(verb+" ID", short, cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
			if err := c.post(ctx, path("/approvals/%s/", args[0])+verb, nil, nil); err != nil {
				return err
			}
			a.notef("%s", done)
			return nil
		})
	}
	return group("approvals", "Answer the calls that a rule has parked",
		a.command("list", "List the calls that wait", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
			var list api.ApprovalList
			if err := c.get(ctx, "/approvals", &list); err != nil {
				return err
			}
			return a.show(list, func() { printApprovals(a, list.Approvals) })
		}),
		answer("approve", "Let a call run", "Approved."),
		answer("deny", "Refuse a call", "Denied."),
	)
}

// printApprovals uses no table, which would cut the arguments short.
func printApprovals(a *app, approvals []api.Approval) {
	if len(approvals) == 0 {
		a.printf("No call waits for approval.\n")
	}
	for _, p := range approvals {
		cause := fmt.Sprint("rule ", p.Rule)
		if p.Rule == 0 {
			cause = "a chat's agent asks"
		}
		a.printf("%s  %s calls %s/%s (%s, %s left)\n", p.ID, p.User, p.Server, review.Visible(p.Tool), cause,
			time.Until(p.ExpiresAt).Round(time.Second))
		a.printUntrusted(p.Arguments)
	}
}
