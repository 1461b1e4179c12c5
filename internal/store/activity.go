package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"
)

// TopicActivity changes with the activity log.
const TopicActivity Topic = "activity"

// An Outcome is how a call ended.
type Outcome string

// The outcomes. A result with isError is OutcomeError.
const (
	OutcomeOK        Outcome = "ok"
	OutcomeError     Outcome = "error"
	OutcomeDenied    Outcome = "denied"
	OutcomeCancelled Outcome = "cancelled"
)

// A Call is one entry of the activity log.
type Call struct {
	ID         int64     `json:"id"`
	At         time.Time `json:"at"`
	DurationUS int64     `json:"duration_us"`
	User       string    `json:"user"`
	TokenID    string    `json:"token_id"`
	Method     string    `json:"method"`
	Server     string    `json:"server"`
	Tool       string    `json:"tool" doc:"The tool, prompt or resource, by the server's own name."`
	Outcome    Outcome   `json:"outcome"`
	Decision   string    `json:"decision,omitempty" doc:"What a rule, or the person whom it asked, decided."`
	Arguments  string    `json:"arguments" doc:"The start of the arguments."`
	Result     string    `json:"result" doc:"The start of the result or error."`
	Client     string    `json:"client,omitempty" doc:"The name that the MCP client gave."`
	Project    string    `json:"project,omitempty" doc:"The caller's directory, or the id of their workspace."`

	// These are not stored with the entry. They say whether and how it adds to the totals of usage.
	IsUsage       bool            `json:"-"`
	ToolExists    bool            `json:"-"`
	UserID        string          `json:"-"`
	Organizations OrganizationSet `json:"-"`
}

const (
	callColumns = `at, duration, user_name, token_id, method, server, tool, outcome, decision, arguments, result, client, project`
	// Rows per INSERT. One statement for many rows costs a third of one each.
	callsPerInsert = 32
	// clockSlack allows for replicas that write their batches out of the order of time.
	clockSlack = time.Minute
	// longestCall is how long after the end of a range the calls that began in it are looked for.
	longestCall = 24 * time.Hour
)

func (c *Call) fields() []any {
	return []any{&c.ID, (*micros)(&c.At), &c.DurationUS, &c.User, &c.TokenID, &c.Method, &c.Server, &c.Tool,
		&c.Outcome, &c.Decision, &c.Arguments, &c.Result, &c.Client, &c.Project}
}

// Size is about how many bytes the entry takes in the database.
func (c *Call) Size() int64 {
	return int64(40 + len(c.User) + len(c.TokenID) + len(c.Method) + len(c.Server) + len(c.Tool) +
		len(c.Decision) + len(c.Arguments) + len(c.Result) + len(c.Client) + len(c.Project))
}

// AppendCalls adds entries to the activity log and to the totals of usage, all or none.
func (db *DB) AppendCalls(ctx context.Context, calls []Call) error {
	return db.inTransaction(ctx, TopicActivity, func(tx *sql.Tx) error {
		if db.Shared() { // Ids must be committed in order, or one who follows the log would skip some.
			if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtextextended('activity', 0))`); err != nil {
				return err
			}
		}
		var insert *sql.Stmt // The transaction closes it.
		var args []any
		for chunk := range slices.Chunk(calls, callsPerInsert) {
			if insert == nil || len(chunk) < callsPerInsert {
				var err error
				insert, err = tx.PrepareContext(ctx,
					`INSERT INTO activity (`+callColumns+`, size) VALUES `+db.valuesClause(len(chunk), strings.Count(callColumns, ",")+2))
				if err != nil {
					return err
				}
			}
			args = args[:0]
			for i := range chunk {
				c := &chunk[i]
				args = append(args, c.At.UnixMicro(), c.DurationUS, c.User, c.TokenID, c.Method, c.Server, c.Tool,
					string(c.Outcome), c.Decision, c.Arguments, c.Result, c.Client, c.Project, c.Size())
			}
			if _, err := insert.ExecContext(ctx, args...); err != nil {
				return err
			}
		}
		return db.writeTally(ctx, tx, tallyCalls(calls))
	})
}

// A CallFilter selects entries of the activity log. Zero fields match all.
type CallFilter struct {
	User, Server, Tool string
	Outcome            Outcome
	// PartOfUser and PartOfTool select the names that contain them, in any case. No index serves them.
	PartOfUser, PartOfTool string
	// OnlyCalls leaves out the changes to settings.
	OnlyCalls bool
	// Since and Until select the calls that began from one moment and before another.
	Since, Until time.Time
	// Before gives the entries below an id, newest first, which is also the
	// default order. After gives those above an id, oldest first.
	Before int64
	After  *int64
	Limit  int
}

var likeEscaper = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")

// Calls reads the activity log.
func (db *DB) Calls(ctx context.Context, f CallFilter) ([]Call, error) {
	query, args := `SELECT id, `+callColumns+` FROM activity WHERE TRUE`, []any{f.Limit}
	where := func(condition string, value any) {
		args = append(args, value)
		query += fmt.Sprintf(` AND %s $%d`, condition, len(args))
	}
	for _, c := range [][2]string{{"user_name", f.User}, {"server", f.Server}, {"tool", f.Tool}, {"outcome", string(f.Outcome)}} {
		if c[1] != "" {
			where(c[0]+" =", c[1])
		}
	}
	for _, c := range [][2]string{{"user_name", f.PartOfUser}, {"tool", f.PartOfTool}} {
		if c[1] != "" {
			args = append(args, "%"+likeEscaper.Replace(c[1])+"%")
			query += fmt.Sprintf(` AND LOWER(%s) LIKE LOWER($%d) ESCAPE '!'`, c[0], len(args))
		}
	}
	if f.Outcome != "" && f.Outcome != OutcomeOK {
		query += ` AND outcome <> 'ok'` // as the index of failures says it
	}
	if f.User != "" { // Another replica may have written a deleted namesake's last calls after the rest were renamed.
		args = append(args, f.User)
		query += fmt.Sprintf(` AND at >= COALESCE((SELECT created_at FROM users
			WHERE name = $%d AND name IN (SELECT name FROM former_users)), 0)`, len(args))
	}
	if f.OnlyCalls {
		query += ` AND ` + isNotChange
	}
	// Time has no index, so the ids narrow the search. They are in the order in which calls were written.
	if !f.Since.IsZero() {
		first, err := db.firstCallSince(ctx, f.Since.Add(-clockSlack))
		if err != nil {
			return nil, err
		}
		where("id >=", first)
		where("at >=", f.Since.UnixMicro())
	}
	if !f.Until.IsZero() {
		last, err := db.firstCallSince(ctx, f.Until.Add(longestCall))
		if err != nil {
			return nil, err
		}
		where("id <=", last)
		where("at <", f.Until.UnixMicro())
	}
	if f.Before > 0 {
		where("id <", f.Before)
	}
	order := "DESC"
	if f.After != nil {
		where("id >", *f.After)
		order = "ASC"
	}
	return queryAll[Call](ctx, db.read, query+` ORDER BY id `+order+` LIMIT $1`, args...)
}

// ActivitySize adds up the sizes of all entries.
func (db *DB) ActivitySize(ctx context.Context) (size int64, err error) {
	err = db.read.QueryRowContext(ctx, `SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM activity`).Scan(&size)
	return size, err
}

type callAge struct {
	id, size int64
	at       time.Time
}

func (c *callAge) fields() []any { return []any{&c.id, &c.size, (*micros)(&c.at)} }

// PruneCalls deletes the oldest entries until excess bytes are freed and none
// is older than cutoff. It takes short steps, so that writers are not held up,
// and keeps the newest entry, so that ids are never used twice.
func (db *DB) PruneCalls(ctx context.Context, cutoff time.Time, excess int64) (freed int64, err error) {
	for {
		oldest, err := queryAll[callAge](ctx, db.read, `SELECT id, size, at FROM activity
			WHERE id < (SELECT MAX(id) FROM activity) ORDER BY id LIMIT 2000`)
		if err != nil {
			return freed, err
		}
		var last, size int64
		for _, c := range oldest {
			if freed+size >= excess && !c.at.Before(cutoff) {
				break
			}
			last, size = c.id, size+c.size
		}
		if last == 0 {
			return freed, nil
		}
		if _, err := db.write.ExecContext(ctx, `DELETE FROM activity WHERE id <= $1`, last); err != nil {
			return freed, err
		}
		freed += size
	}
}
