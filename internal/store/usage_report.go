package store

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A UsageQuery asks for a report.
type UsageQuery struct {
	By Dimension
	// UserID, if set, limits the report to one user.
	UserID string
	// Since is in the first day that counts, and Until just after the last. Either may be zero.
	Since, Until time.Time
}

// A UsageRow is one line of a report.
type UsageRow struct {
	Key string `json:"key"`
	Totals
}

func (r *UsageRow) fields() []any {
	return []any{&r.Key, &r.Calls, &r.Errors, &r.InputTokens, &r.OutputTokens, &r.Spend}
}

// lastDay stands for a report that has no end. It is the last of a block.
const lastDay = blockDays<<20 - 1

// days returns the first and the last day that the query covers.
func (q UsageQuery) days() (first, last Day) {
	last = lastDay
	if !q.Until.IsZero() {
		last = DayOf(q.Until.Add(-time.Nanosecond))
	}
	return max(DayOf(q.Since), 0), last
}

// periods returns conditions that together select each day of the query once:
// whole blocks where they fit, and single days at the two ends.
func (q UsageQuery) periods() []string {
	between := func(span, first, last Day) string {
		return fmt.Sprintf("span = %d AND period BETWEEN %d AND %d", span, first, last)
	}
	first, last := q.days()
	firstBlock, afterBlocks := (first+blockDays-1)/blockDays, (last+1)/blockDays
	if q.By == ByDay || firstBlock >= afterBlocks {
		return []string{between(1, first, last)}
	}
	return []string{between(1, first, firstBlock*blockDays-1), between(blockDays, firstBlock, afterBlocks-1), between(1, afterBlocks*blockDays, last)}
}

// source returns the parts of the SQL that selects the query's rows: their columns, their table with a condition,
// and the argument of that condition. Everyone's usage is in usage_totals, and one user's in usage_details.
func (q UsageQuery) source() (columns, from, argument string) {
	const (
		counts = "calls, errors"
		// toolCounts leaves out the requests to models, which are not calls to tools.
		toolCounts = "CASE model WHEN '' THEN calls ELSE 0 END AS calls, CASE model WHEN '' THEN errors ELSE 0 END AS errors"
		day        = "CAST(period AS TEXT) AS name, " + counts
		details    = "usage_details WHERE user_id = $1"
	)
	switch {
	case q.UserID == "" && q.By == ByDay:
		return day, "usage_totals WHERE dimension = $1", string(q.By)
	case q.UserID == "":
		return "name, " + counts, "usage_totals WHERE dimension = $1", string(q.By)
	case q.By == ByDay:
		return day, "usage_totals WHERE dimension = 'user' AND name = $1", q.UserID
	case q.By == ByModel:
		return "model AS name, " + counts, details + " AND model <> ''", q.UserID
	case q.By == ByServer:
		return "server AS name, " + counts, details + " AND server <> ''", q.UserID
	case q.By == ByTool:
		return "tool AS name, " + counts, details + " AND tool <> ''", q.UserID
	case q.By == ByOrganization:
		return "organizations AS name, " + toolCounts, details, q.UserID
	case q.By == ByClient:
		return "client AS name, " + toolCounts, details, q.UserID
	default:
		return "user_id AS name, " + toolCounts, details, q.UserID
	}
}

// UsageSums returns a report's rows in no order, with the keys as they are
// stored: ids for users, and numbers for days.
func (db *DB) UsageSums(ctx context.Context, q UsageQuery) ([]UsageRow, error) {
	columns, from, argument := q.source()
	var parts []string
	for _, period := range q.periods() {
		parts = append(parts, `SELECT `+columns+`, input_tokens, output_tokens, spend FROM `+from+` AND `+period)
	}
	return queryAll[UsageRow](ctx, db.read, `SELECT name, CAST(SUM(calls) AS BIGINT), CAST(SUM(errors) AS BIGINT),
		CAST(SUM(input_tokens) AS BIGINT), CAST(SUM(output_tokens) AS BIGINT), SUM(spend)
		FROM (`+strings.Join(parts, ` UNION ALL `)+`) parts GROUP BY name`, argument)
}

// Usage returns a report: by day in order of time, and otherwise with the
// highest spend, and then the most calls, first.
func (db *DB) Usage(ctx context.Context, q UsageQuery) ([]UsageRow, error) {
	sums, err := db.UsageSums(ctx, q)
	if err != nil {
		return nil, err
	}
	keysOf, err := db.usageKeys(ctx, q.By)
	if err != nil {
		return nil, err
	}
	byKey := map[string]*Totals{}
	for _, sum := range sums {
		for _, key := range keysOf(sum.Key) {
			addTo(byKey, key, sum.Totals)
		}
	}
	rows := make([]UsageRow, 0, len(byKey))
	for key, totals := range byKey {
		totals.Spend = math.Round(totals.Spend*1e9) / 1e9 // Many small additions leave noise in the last digits.
		rows = append(rows, UsageRow{Key: key, Totals: *totals})
	}
	slices.SortFunc(rows, func(a, b UsageRow) int {
		if q.By == ByDay {
			return cmp.Compare(a.Key, b.Key)
		}
		return cmp.Or(cmp.Compare(b.Spend, a.Spend), cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Key, b.Key))
	})
	return rows, nil
}

type userName struct{ id, name string }

func (u *userName) fields() []any { return []any{&u.id, &u.name} }

// usageKeys returns the function that turns a stored key into those that a report shows.
func (db *DB) usageKeys(ctx context.Context, by Dimension) (func(stored string) []string, error) {
	switch by {
	case ByUser:
		users, err := queryAll[userName](ctx, db.read, `SELECT id, name FROM users UNION ALL SELECT id, name || ' (deleted)' FROM former_users`)
		names := map[string]string{"": "(anonymous)"}
		for _, user := range users {
			names[user.id] = user.name
		}
		return func(id string) []string { return []string{cmp.Or(names[id], id)} }, err
	case ByOrganization:
		return func(names string) []string { return strings.Fields(cmp.Or(names, "(none)")) }, nil
	case ByDay:
		return func(number string) []string {
			day, _ := strconv.ParseInt(number, 10, 64) // The query made it from a number.
			return []string{Day(day).Start().Format(time.DateOnly)}
		}, nil
	default:
		return func(name string) []string { return []string{cmp.Or(name, "(unknown)")} }, nil
	}
}
