package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"
)

// This file adds to the totals of usage, and usage_report.go reads them.

// TopicUsage changes when a model's usage is added. Calls are announced by [TopicActivity].
const TopicUsage Topic = "usage"

// A Dimension is what a report of usage has one row for each of.
type Dimension string

// The dimensions.
const (
	ByUser         Dimension = "user"
	ByOrganization Dimension = "organization"
	ByServer       Dimension = "server"
	ByTool         Dimension = "tool"
	ByModel        Dimension = "model"
	ByClient       Dimension = "client"
	ByDay          Dimension = "day"
)

// Dimensions lists them all.
var Dimensions = []Dimension{ByUser, ByOrganization, ByServer, ByTool, ByModel, ByClient, ByDay}

// A Day counts the days since 1970 in UTC.
type Day int64

const secondsPerDay = 24 * 60 * 60

// DayOf returns the day that a moment falls on.
func DayOf(t time.Time) Day { return Day(t.Unix() / secondsPerDay) }

// Start returns the day's first moment.
func (d Day) Start() time.Time { return time.Unix(int64(d)*secondsPerDay, 0).UTC() }

// blockDays is the longer of the two spans over which usage is summed.
const blockDays = 32

// Totals are amounts of usage.
type Totals struct {
	Calls        int64   `json:"calls" doc:"Calls to tools. By model, requests to the model."`
	Errors       int64   `json:"errors"`
	InputTokens  int64   `json:"input_tokens"`
	OutputTokens int64   `json:"output_tokens"`
	Spend        float64 `json:"spend"`
}

// Add adds other amounts to these.
func (t *Totals) Add(other Totals) {
	t.Calls += other.Calls
	t.Errors += other.Errors
	t.InputTokens += other.InputTokens
	t.OutputTokens += other.OutputTokens
	t.Spend += other.Spend
}

// Labels say who used what. Either Model is set, or it is a use of a tool.
type Labels struct {
	// UserID is empty for a caller without a token.
	UserID string
	// Organizations are those that the user was in at the time. The use counts for each.
	Organizations OrganizationSet
	// Server and Tool are empty for a call to a tool that does not exist.
	Server, Tool  string
	Model, Client string
}

// A Use is some usage, with its labels.
type Use struct {
	Labels
	At time.Time
	Totals
}

// A usageKey names a row of usage_totals, and a detailKey one of usage_details.
type (
	usageKey struct {
		dimension    Dimension
		span, period int64
		name         string
	}
	detailKey struct {
		Labels
		span, period int64
	}
)

// A tally sums uses up by their labels and their day, so that many become a few rows.
type tally map[detailKey]*Totals

func (t tally) add(labels Labels, at time.Time, amounts Totals) {
	addTo(t, detailKey{Labels: labels, span: 1, period: int64(DayOf(at))}, amounts)
}

func addTo[K comparable](sums map[K]*Totals, key K, amounts Totals) {
	sum := sums[key]
	if sum == nil {
		sum = new(Totals)
		sums[key] = sum
	}
	sum.Add(amounts)
}

// path returns the name under which a tool is reported.
func (l Labels) path() string {
	if l.Tool == "" {
		return ""
	}
	return l.Server + "/" + l.Tool
}

// namesBy returns the rows of a report that a use counts for.
func (l Labels) namesBy(dimension Dimension) []string {
	switch dimension {
	case ByUser:
		return []string{l.UserID}
	case ByOrganization:
		return strings.Split(string(l.Organizations), " ")
	case ByServer:
		return strings.Fields(l.Server)
	case ByTool:
		return slices.DeleteFunc([]string{l.path()}, isEmpty)
	case ByModel:
		return slices.DeleteFunc([]string{l.Model}, isEmpty)
	case ByClient:
		return []string{l.Client}
	default:
		return []string{""}
	}
}

func isEmpty(name string) bool { return name == "" }

// AddUsage adds to the totals, all or nothing. [DB.AppendCalls] does so for calls.
func (db *DB) AddUsage(ctx context.Context, uses []Use) error {
	sums := tally{}
	for _, use := range uses {
		sums.add(use.Labels, use.At, use.Totals)
	}
	return db.inTransaction(ctx, TopicUsage, func(tx *sql.Tx) error { return db.writeTally(ctx, tx, sums) })
}

// tallyCalls sums up the entries of the log that count as usage.
func tallyCalls(calls []Call) tally {
	sums := tally{}
	for i := range calls {
		c := &calls[i]
		if !c.IsUsage {
			continue
		}
		labels, amounts := Labels{UserID: c.UserID, Organizations: c.Organizations, Server: c.Server, Client: c.Client}, Totals{Calls: 1}
		if c.ToolExists { // Anything else is whatever a caller typed, and would make a row each time.
			labels.Tool = c.Tool
		}
		if c.Outcome == OutcomeError {
			amounts.Errors = 1
		}
		sums.add(labels, c.At, amounts)
	}
	return sums
}

// An increment is what to add to one row of a table of usage. Its columns are those before the totals.
type increment struct {
	// order sorts the rows, in the same way on every replica.
	order   string
	columns []any
	*Totals
}

// writeTally adds a tally to both tables of usage, for its single days and for the blocks of days that they are in.
func (db *DB) writeTally(ctx context.Context, tx *sql.Tx, days tally) error {
	details, totals := map[detailKey]*Totals{}, map[usageKey]*Totals{}
	for day, amounts := range days {
		for _, span := range []int64{1, blockDays} {
			period := day.period / span
			addTo(details, detailKey{Labels: day.Labels, span: span, period: period}, *amounts)
			for _, dimension := range Dimensions {
				counted := *amounts
				if day.Model != "" && dimension != ByModel {
					counted.Calls, counted.Errors = 0, 0 // A request to a model is not a call to a tool.
				}
				for _, name := range day.namesBy(dimension) {
					addTo(totals, usageKey{dimension: dimension, span: span, period: period, name: name}, counted)
				}
			}
		}
	}
	var detailRows, totalRows []increment
	for key, amounts := range details {
		digest := fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", key.Labels)))
		columns := []any{key.UserID, key.span, key.period, digest, string(key.Organizations), key.Server, key.path(), key.Model, key.Client}
		detailRows = append(detailRows, increment{order: fmt.Sprintln(columns[:4]...), columns: columns, Totals: amounts})
	}
	for key, amounts := range totals {
		columns := []any{string(key.dimension), key.span, key.period, key.name}
		totalRows = append(totalRows, increment{order: fmt.Sprintln(columns...), columns: columns, Totals: amounts})
	}
	if err := db.addRows(ctx, tx, "usage_details", "user_id, span, period, digest", detailRows); err != nil {
		return err
	}
	return db.addRows(ctx, tx, "usage_totals", "dimension, span, period, name", totalRows)
}

// addRows adds each row's totals to those that are stored. Every replica takes
// its rows in the same order, so that none waits for another that waits for it.
func (db *DB) addRows(ctx context.Context, tx *sql.Tx, table, key string, rows []increment) error {
	slices.SortFunc(rows, func(a, b increment) int { return cmp.Compare(a.order, b.order) })
	for chunk := range slices.Chunk(rows, rowsPerInsert) {
		var args []any
		for _, row := range chunk {
			args = append(append(args, row.columns...), row.Calls, row.Errors, row.InputTokens, row.OutputTokens, row.Spend)
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO `+table+` AS t VALUES `+db.valuesClause(len(chunk), len(args)/len(chunk))+`
			ON CONFLICT (`+key+`) DO UPDATE SET calls = t.calls + excluded.calls, errors = t.errors + excluded.errors,
			input_tokens = t.input_tokens + excluded.input_tokens, output_tokens = t.output_tokens + excluded.output_tokens,
			spend = t.spend + excluded.spend`, args...); err != nil {
			return err
		}
	}
	return nil
}
