package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/budget"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
)

const (
	sinceHelp = "from this `TIME` on: a date in UTC, an RFC 3339 time, or an age such as 7d"
	untilHelp = "up to this `TIME`; a date includes its whole day"
)

func usageCommand(a *app) *cobra.Command {
	var by, user, since, until string
	cmd := a.command("usage", "Sum up calls, tokens and spend", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
		if !slices.Contains(store.Dimensions, store.Dimension(by)) {
			return usagef("--by must be user, organization, server, tool, model, client or day")
		}
		query := url.Values{"by": {by}, "user": {user}, "since": {since}, "until": {until}}
		var report api.UsageReport
		if err := c.get(ctx, "/usage?"+query.Encode(), &report); err != nil {
			return err
		}
		return a.show(report, func() {
			var rows [][]any
			for _, r := range report.Rows {
				rows = append(rows, []any{r.Key, r.Calls, r.Errors, r.InputTokens, r.OutputTokens, humanize.FtoaWithDigits(r.Spend, 4)})
			}
			a.table([]string{strings.ToUpper(by), "CALLS", "ERRORS", "INPUT TOKENS", "OUTPUT TOKENS", "SPEND"}, rows)
		})
	})
	cmd.Example = "  patchbay usage --by model --since 30d\n  patchbay usage --by organization --since 2026-03-01 --until 2026-03-31"
	cmd.Flags().StringVar(&by, "by", "user", "what to have a row for: `user|organization|server|tool|model|client|day`")
	cmd.Flags().StringVar(&user, "user", "", "sum up only this `USER`'s usage")
	cmd.Flags().StringVar(&since, "since", "", sinceHelp)
	cmd.Flags().StringVar(&until, "until", "", untilHelp)
	return cmd
}

func budgetsCommand(a *app) *cobra.Command {
	list := a.command("list", "List the budgets, with what has been used", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
		var list api.BudgetList
		if err := c.get(ctx, "/budgets", &list); err != nil {
			return err
		}
		return a.show(list, func() { budgetTable(a, list.Budgets) })
	})

	var named config.Budget
	set := a.command("set AMOUNT spend|tokens|calls", "Add a budget, or change its amount", cobra.ExactArgs(2),
		func(ctx context.Context, c *client, args []string) error {
			amount, err := strconv.ParseFloat(args[0], 64)
			if err != nil {
				return usagef("the amount %q is not a number", args[0])
			}
			if err := cmp.Or(named.SetLimit(args[1], amount), named.Check()); err != nil {
				return usageError{error: err}
			}
			return a.noteDone(c.do(ctx, http.MethodPut, "/budgets", named, nil), "Saved.")
		})
	set.Example = "  patchbay budgets set 50 spend --user '*' --per month\n  patchbay budgets set 100000 calls --org research --per day"
	remove := a.command("delete spend|tokens|calls", "Delete a budget", cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
		query := url.Values{"user": {named.User}, "organization": {named.Organization}, "measure": args, "per": {named.Per}}
		return a.noteDone(c.delete(ctx, "/budgets?"+query.Encode()), "Deleted.")
	})
	for _, cmd := range []*cobra.Command{set, remove} {
		cmd.Flags().StringVar(&named.User, "user", "", "the `USER` whom it binds, or '*' for each user")
		cmd.Flags().StringVar(&named.Organization, "org", "", "the `ORGANIZATION` whose members it binds together")
		cmd.Flags().StringVar(&named.Per, "per", "month", "when it starts afresh: `day|week|month`")
	}
	return group("budgets", "Limit what people and organizations may use", list, set, remove)
}

func budgetTable(a *app, standings []budget.Standing) {
	var rows [][]any
	for _, s := range standings {
		used := cell{text: fmt.Sprintf("%s (%.0f%%)", humanize.FtoaWithDigits(s.Used, 4), math.Floor(100*s.Share()))}
		if s.Share() >= 1 {
			used.color = red
		} else if s.Share() >= budget.WarnAt {
			used.color = yellow
		}
		rows = append(rows, []any{s.Label(), s.Allowance(), used, s.Resets()})
	}
	a.table([]string{"FOR", "BUDGET", "USED", "RESETS"}, rows)
}
