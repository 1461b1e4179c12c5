package store

import (
	"context"
	"slices"
	"strings"
	"time"
)

// Traffic sums up the calls that began in one step of time, and whose durations
// agree in their first two digits. That makes a step's rows a histogram.
type Traffic struct {
	// Step counts from the start of the period.
	Step          int64
	Calls, Errors int64
	DurationUS    int64
}

func (t *Traffic) fields() []any { return []any{&t.Step, &t.Calls, &t.Errors, &t.DurationUS} }

// ChangePrefixes start the methods of the log's entries that are changes to settings, and not calls.
var ChangePrefixes = []string{
	"servers/", "users/", "organizations/", "tokens/", "budgets/", "models/", "providers/", "rules/", "profiles/", "templates/",
}

// IsChange reports whether an entry of the log is a change to a setting.
func (c *Call) IsChange() bool {
	return slices.ContainsFunc(ChangePrefixes, func(prefix string) bool { return strings.HasPrefix(c.Method, prefix) })
}

// isNotChange is the opposite of [Call.IsChange], in SQL.
var isNotChange = `(method = 'tools/call' OR method NOT LIKE '` + strings.Join(ChangePrefixes, `%' AND method NOT LIKE '`) + `%')`

// roundedDuration keeps two digits, from 0.1 ms to 100 s.
const roundedDuration = `duration - duration % CASE WHEN duration < 1000 THEN 10 WHEN duration < 10000 THEN 100
	WHEN duration < 100000 THEN 1000 WHEN duration < 1000000 THEN 10000 WHEN duration < 10000000 THEN 100000 ELSE 1000000 END`

// Traffic sums up one user's calls since a time, or everyone's if user is empty.
// Steps without a call are left out, and so are changes to settings.
func (db *DB) Traffic(ctx context.Context, user string, since time.Time, step time.Duration) ([]Traffic, error) {
	first, err := db.firstCallSince(ctx, since)
	if err != nil {
		return nil, err
	}
	return queryAll[Traffic](ctx, db.read, `SELECT (at - $1) / $2, COUNT(*), COUNT(CASE WHEN outcome = 'error' THEN 1 END), CAST(SUM(duration) AS BIGINT)
		FROM activity WHERE id >= $3 AND at >= $1 AND $4 IN ('', user_name) AND `+isNotChange+`
		GROUP BY 1, `+roundedDuration+` ORDER BY 1, `+roundedDuration,
		micros(since), step.Microseconds(), first, user)
}

// firstCallSince bisects the log, which is in the order in which calls ended.
// That spares every call the upkeep of an index on time.
func (db *DB) firstCallSince(ctx context.Context, since time.Time) (int64, error) {
	var low, high int64
	err := db.read.QueryRowContext(ctx, `SELECT COALESCE(MAX(id), 0) FROM activity`).Scan(&high)
	for err == nil && low < high {
		var ended int64
		middle := (low + high) / 2
		err = db.read.QueryRowContext(ctx, `SELECT at + duration FROM activity WHERE id >= $1 ORDER BY id LIMIT 1`, middle).Scan(&ended)
		if ended < since.UnixMicro() {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, err
}
