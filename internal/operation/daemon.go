package operation

import (
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/access"
)

// A Process is the running daemon.
type Process interface {
	Status() DaemonStatus
	// Stop begins a shutdown, and does not wait for it.
	Stop()
	// Backup calls send with a copy of the database, and its size.
	Backup(ctx context.Context, send func(io.Reader, int64)) error
	// Restore replaces the database with a backup.
	Restore(ctx context.Context, backup io.Reader, masterKey string, force bool) error
	// Metrics returns the handler that writes the metrics for Prometheus.
	Metrics() http.Handler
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
	ConfigError  string   `json:"config_error,omitempty"`
	Warnings     []string `json:"warnings,omitempty"`
	StorageError string   `json:"storage_error,omitempty" doc:"Why what the daemon stores is not safe, and what to do."`
}

// A Backup says where a copy of the database goes.
type Backup struct {
	Send func(copy io.Reader, size int64)
}

// A Restore is a backup to put in the database's place.
type Restore struct {
	Backup io.Reader
	// MasterKey is that of the backup's installation, if that is another.
	MasterKey string
	// Force goes on even if this installation has data of its own.
	Force bool
}

// Daemon has the operations on the installation as a whole.
type Daemon struct {
	Status      Op[None, DaemonStatus]
	Metrics     Op[None, http.Handler]
	Stop        Op[None, None]
	Backup      Op[Backup, None]
	Restore     Op[Restore, None]
	RotateVault Op[None, None]
}

func declareDaemon(s *Set) (ops Daemon) {
	process := s.services.Process
	ops.Status = declare(s, Spec{Name: "describe the daemon", Right: access.Read},
		func(ctx context.Context, c Caller, _ None) (DaemonStatus, error) {
			status := process.Status()
			if !c.may(access.Audit) {
				return DaemonStatus{Version: status.Version, BuiltAt: status.BuiltAt, StartedAt: status.StartedAt, URL: status.URL}, nil
			}
			status.Warnings = slices.Concat(status.Warnings, s.teamWarnings(ctx, c))
			return status, nil
		})
	ops.Metrics = declare(s, Spec{Name: "read the metrics", Right: access.Audit},
		func(context.Context, Caller, None) (http.Handler, error) { return process.Metrics(), nil })
	ops.Stop = declareAction(s, Spec{Name: "stop the daemon", Right: access.Administer},
		func(context.Context, Caller, None) error {
			process.Stop()
			return nil
		})
	ops.Backup = declareAction(s, Spec{Name: "back up the database", Right: access.Administer},
		func(ctx context.Context, _ Caller, in Backup) error { return process.Backup(ctx, in.Send) })
	ops.Restore = declareAction(s, Spec{Name: "restore the database", Right: access.Administer},
		func(ctx context.Context, _ Caller, in Restore) error {
			return process.Restore(ctx, in.Backup, in.MasterKey, in.Force)
		})
	ops.RotateVault = declareAction(s, Spec{Name: "rotate the master key", Right: access.Administer},
		func(ctx context.Context, _ Caller, _ None) error { return s.services.Vault.Rotate(ctx) })
	return ops
}
