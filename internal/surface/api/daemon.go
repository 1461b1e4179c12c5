package api

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
)

// A Daemon is the process that serves the API.
type Daemon interface {
	Status() DaemonStatus
	// Stop begins a shutdown, and does not wait for it.
	Stop()
	// Backup calls send with a copy of the database, and its size.
	Backup(ctx context.Context, send func(io.Reader, int64)) error
	// Restore replaces the database with a backup.
	Restore(ctx context.Context, backup io.Reader, masterKey string, force bool) error
}

// DaemonStatus describes the running process.
type DaemonStatus struct {
	Version   string    `json:"version"`
	BuiltAt   time.Time `json:"built_at" doc:"When the running program's file was written."`
	StartedAt time.Time `json:"started_at"`
	URL       string    `json:"url"`
	PID       int       `json:"pid,omitempty"`
	Config    string    `json:"config,omitempty"`
	// ConfigError is why the file's latest change is not in force.
	ConfigError string   `json:"config_error,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
}

func (a *API) daemonRoutes() {
	route(a, op{pattern: "GET /status", right: auth.Read, summary: "Describe the daemon"},
		func(_ context.Context, by *auth.Identity, _ *none) (DaemonStatus, error) {
			s := a.Daemon.Status()
			if !by.Can(auth.Audit) {
				s = DaemonStatus{Version: s.Version, BuiltAt: s.BuiltAt, StartedAt: s.StartedAt, URL: s.URL}
			}
			return s, nil
		})
	action(a, op{pattern: "POST /shutdown", right: auth.Administer, summary: "Stop the daemon"},
		func(context.Context, *auth.Identity, *none) error {
			a.Daemon.Stop()
			return nil
		})
	route(a, op{pattern: "GET /openapi.json", right: auth.Read, summary: "Get this document"},
		func(context.Context, *auth.Identity, *none) (json.RawMessage, error) {
			return json.Marshal(a.huma.OpenAPI())
		})
}
