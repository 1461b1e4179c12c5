package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"
)

// The topics of workspaces.
const (
	TopicWorkspaces    Topic = "workspaces"
	TopicWorkspaceLogs Topic = "workspace_logs"
	TopicTemplates     Topic = "templates"
)

// keptLogLines is how much of a workspace's log is kept.
const keptLogLines = 5000

// A Workspace is the record of one workspace.
type Workspace struct {
	ID, OwnerID, Name, State string
	Plan                     WorkspacePlan
	Status                   WorkspaceStatus
	CreatedAt, UpdatedAt     time.Time
}

// A WorkspacePlan is what was settled when a workspace was created.
type WorkspacePlan struct {
	Organization string `json:"organization"`
	Template     string `json:"template"`
	// Definition is a copy of the template, so later changes leave the workspace alone.
	Definition json.RawMessage   `json:"definition"`
	Parameters map[string]string `json:"parameters"`
	Repo       string            `json:"repo"`
	Ref        string            `json:"ref"`
	// Author is what the client that created the workspace had configured for git.
	Author Author `json:"author,omitzero"`
	// Branch is set once the workspace has lost the name that its git branch was made from.
	Branch string `json:"branch,omitempty"`
	// Scope is that of the workspace's token.
	Scope Scope `json:"scope"`
	// Secret is what the workspace's agent demands of the daemon.
	Secret string `json:"secret"`
	// Home is the id of the daemon's home that has its files, unless a cluster has them.
	Home string `json:"home,omitempty"`
}

// A WorkspaceStatus is what has happened to a workspace since.
type WorkspaceStatus struct {
	Error      string `json:"error"`
	Unconfined string `json:"unconfined"`
	Directory  string `json:"directory"`
	Cloned     bool   `json:"cloned"`
	SetUp      bool   `json:"set_up"`
	// Base is the commit that the workspace's branch started from.
	Base string `json:"base"`
	// LeftBehind describes the source's uncommitted changes that the clone lacks.
	LeftBehind string `json:"left_behind,omitempty"`
	// Unpushed describes what deleting the workspace would lose while it is not running.
	Unpushed string `json:"unpushed"`
	Task     *Task  `json:"task"`
	// Sandbox is the one that the workspace last started in, if its driver has any.
	Sandbox *Sandbox `json:"sandbox,omitempty"`
}

// A Sandbox says how a local workspace is confined.
type Sandbox struct {
	// Layer is namespaces, landlock, seatbelt or none.
	Layer string `json:"layer"`
	// Open lists what the sandbox leaves open or cannot provide.
	Open []string `json:"open,omitempty"`
}

// A Task is an agent's latest report on its work.
type Task struct {
	Summary    string    `json:"summary"`
	State      string    `json:"state"`
	Link       string    `json:"link,omitempty"`
	ReportedAt time.Time `json:"reported_at"`
}

const selectWorkspaces = `SELECT id, owner_id, name, state, plan, status, created_at, updated_at FROM workspaces `

func (w *Workspace) fields() []any {
	return []any{&w.ID, &w.OwnerID, &w.Name, &w.State, asJSON{v: &w.Plan}, asJSON{v: &w.Status}, (*micros)(&w.CreatedAt), (*micros)(&w.UpdatedAt)}
}

// CreateWorkspace stores w, and sets its times.
func (db *DB) CreateWorkspace(ctx context.Context, w *Workspace) error {
	w.CreatedAt = now()
	w.UpdatedAt = w.CreatedAt
	return db.execAndNotify(ctx, TopicWorkspaces, `INSERT INTO workspaces (id, owner_id, name, state, plan, status, created_at, updated_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $7)`, w.ID, w.OwnerID, w.Name, w.State, asJSON{v: w.Plan}, asJSON{v: w.Status}, micros(w.CreatedAt))
}

// Workspace finds a workspace by its id.
func (db *DB) Workspace(ctx context.Context, id string) (Workspace, error) {
	return queryOne[Workspace](ctx, db.read, selectWorkspaces+`WHERE id = $1`, id)
}

// WorkspaceOf finds one of a user's workspaces.
func (db *DB) WorkspaceOf(ctx context.Context, ownerID, idOrName string) (Workspace, error) {
	return queryOne[Workspace](ctx, db.read, selectWorkspaces+`WHERE owner_id = $1 AND $2 IN (id, name)`, ownerID, idOrName)
}

// Workspaces lists one user's workspaces by name, or everyone's if ownerID is empty.
func (db *DB) Workspaces(ctx context.Context, ownerID string) ([]Workspace, error) {
	return queryAll[Workspace](ctx, db.read, selectWorkspaces+`WHERE $1 IN ('', owner_id) ORDER BY name, id`, ownerID)
}

// UpdateWorkspace stores the state and status that edit gives a workspace. If
// someone else changes the workspace meanwhile, edit runs again on the result.
func (db *DB) UpdateWorkspace(ctx context.Context, id string, edit func(*Workspace) error) (Workspace, error) {
	for {
		w, err := db.Workspace(ctx, id)
		if err != nil {
			return w, err
		}
		if err := edit(&w); err != nil {
			return w, err
		}
		seen := w.UpdatedAt
		w.UpdatedAt = now()
		if !w.UpdatedAt.After(seen) {
			w.UpdatedAt = seen.Add(time.Microsecond)
		}
		err = db.execAndNotify(ctx, TopicWorkspaces, `UPDATE workspaces SET state = $1, status = $2, updated_at = $3 WHERE id = $4 AND updated_at = $5`,
			w.State, asJSON{v: w.Status}, micros(w.UpdatedAt), id, micros(seen))
		if !errors.Is(err, ErrNotFound) {
			return w, err
		}
	}
}

// DeleteWorkspace deletes a workspace's record and log.
func (db *DB) DeleteWorkspace(ctx context.Context, id string) error {
	return db.execAndNotify(ctx, TopicWorkspaces, `DELETE FROM workspaces WHERE id = $1`, id)
}

// A LogLine is one line of a workspace's log.
type LogLine struct {
	ID   int64     `json:"id"`
	At   time.Time `json:"at"`
	Text string    `json:"text"`
}

func (l *LogLine) fields() []any { return []any{&l.ID, (*micros)(&l.At), &l.Text} }

// AppendWorkspaceLog adds lines to a workspace's log, and drops its oldest.
func (db *DB) AppendWorkspaceLog(ctx context.Context, id string, lines ...string) error {
	return db.inTransaction(ctx, TopicWorkspaceLogs, func(tx *sql.Tx) error {
		for _, line := range lines {
			if _, err := tx.ExecContext(ctx, `INSERT INTO workspace_logs (workspace_id, at, text) VALUES ($1, $2, $3)`, id, micros(now()),
				sanitizeText(line)); err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM workspace_logs WHERE workspace_id = $1 AND id <=
			(SELECT id FROM workspace_logs WHERE workspace_id = $1 ORDER BY id DESC LIMIT 1 OFFSET $2)`, id, keptLogLines)
		return err
	})
}

// WorkspaceLog returns, oldest first, the last limit lines whose ids are above after.
func (db *DB) WorkspaceLog(ctx context.Context, id string, after int64, limit int) ([]LogLine, error) {
	return queryAll[LogLine](ctx, db.read, `SELECT id, at, text FROM (SELECT id, at, text FROM workspace_logs
		WHERE workspace_id = $1 AND id > $2 ORDER BY id DESC LIMIT $3) latest ORDER BY id`, id, after, limit)
}

type driverName struct{ name string }

func (d *driverName) fields() []any { return []any{&d.name} }

// UnconfinedAllowed reports whether a driver may run workspaces without a sandbox.
func (db *DB) UnconfinedAllowed(ctx context.Context, driver string) (bool, error) {
	found, err := queryAll[driverName](ctx, db.read, `SELECT driver FROM unconfined_drivers WHERE driver = $1`, driver)
	return len(found) > 0, err
}

// AllowUnconfined records that a user gave or withdrew that permission.
func (db *DB) AllowUnconfined(ctx context.Context, driver, userID string, allow bool) error {
	return db.inTransaction(ctx, TopicTemplates, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM unconfined_drivers WHERE driver = $1`, driver)
		if err == nil && allow {
			_, err = tx.ExecContext(ctx, `INSERT INTO unconfined_drivers (driver, allowed_by) VALUES ($1, $2)`, driver, userID)
		}
		return err
	})
}
