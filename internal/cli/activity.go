package cli

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
)

const activityPage = 1000

func activityCommand(a *app) *cobra.Command {
	var limit int
	var follow bool
	filters := map[string]*string{}
	cmd := a.command("activity", "Show the latest calls", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
		if limit < 1 {
			return usagef("--limit must be at least 1")
		}
		query := url.Values{}
		for name, value := range filters {
			if *value != "" {
				query.Set(name, *value)
			}
		}
		calls, err := c.calls(ctx, query, limit)
		if err != nil {
			return err
		}
		if !follow {
			return a.show(api.CallList{Calls: calls}, func() {
				slices.Reverse(calls)
				printCalls(a, calls, true)
			})
		}
		slices.Reverse(calls)
		query.Set("after", "0")
		emit := func(calls []store.Call, header bool) {
			printCalls(a, calls, header)
			if len(calls) > 0 {
				query.Set("after", strconv.FormatInt(calls[len(calls)-1].ID, 10))
			}
		}
		emit(calls, true)
		return c.follow(ctx, "/events", func(event wire.Event) error {
			if event.Name != "activity.changed" {
				return nil
			}
			calls, err := c.calls(ctx, query, math.MaxInt)
			emit(calls, false)
			return err
		})
	})
	cmd.Flags().IntVarP(&limit, "limit", "n", 50, "how many calls to show")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep showing new calls; with --json, one a line")
	for _, name := range []string{"user", "server", "tool"} {
		filters[name] = cmd.Flags().String(name, "", "show only the calls of this "+name)
	}
	filters["outcome"] = cmd.Flags().String("outcome", "", "show only one outcome: `ok|error|denied|cancelled`")
	filters["since"] = cmd.Flags().String("since", "", sinceHelp)
	filters["until"] = cmd.Flags().String("until", "", untilHelp)
	return cmd
}

// calls reads up to limit calls, page by page.
func (c *client) calls(ctx context.Context, query url.Values, limit int) ([]store.Call, error) {
	calls, query := []store.Call{}, maps.Clone(query)
	for len(calls) < limit {
		query.Set("limit", strconv.Itoa(min(limit-len(calls), activityPage)))
		var page api.CallList
		if err := c.get(ctx, "/activity?"+query.Encode(), &page); err != nil {
			return calls, err
		}
		calls = append(calls, page.Calls...)
		if page.NextCursor == "" {
			break
		}
		query.Set("cursor", page.NextCursor)
	}
	return calls, nil
}

func printCalls(a *app, calls []store.Call, header bool) {
	var rows [][]any
	for _, c := range calls {
		if a.json {
			a.printLine(c)
			continue
		}
		outcome, detail := cell{text: string(c.Outcome), color: green}, c.Arguments
		if c.Outcome != store.OutcomeOK {
			outcome.color, detail = red, c.Result
		}
		if c.Decision != "" {
			detail = c.Decision + ": " + c.Arguments
		}
		took := (time.Duration(c.DurationUS) * time.Microsecond).Round(100 * time.Microsecond)
		rows = append(rows,
			[]any{c.At.Local().Format(time.DateTime), c.User, c.Client, c.Server, cmp.Or(c.Tool, c.Method), outcome, took, textfile.Clip(detail, 120)})
	}
	var titles []string
	if header && !a.json {
		titles = []string{"TIME", "USER", "CLIENT", "SERVER", "TOOL", "OUTCOME", "TOOK", "DETAIL"}
	}
	a.table(titles, rows)
}
