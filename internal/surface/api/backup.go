package api

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patchbay/patchbay/internal/operation"
)

// MasterKeyHeader carries the master key of the backup that is being restored.
const MasterKeyHeader = "Patchbay-Master-Key"

type restoreRequest struct {
	Force     bool   `query:"force" doc:"Go on even if the installation has data of its own."`
	MasterKey string `header:"Patchbay-Master-Key" doc:"The master key of the backup's installation, if that is another."`
}

// backupRoutes stream the database in both directions, so that it is never held in memory.
func (a *API) backupRoutes() {
	ops := a.ops.Daemon
	register(a, endpoint{pattern: "GET /backup", summary: "Download a copy of the database"}, ops.Backup.Declaration,
		func(_ context.Context, c operation.Caller, _ *none) (*huma.StreamResponse, error) {
			return &huma.StreamResponse{Body: func(hc huma.Context) {
				_, w := humago.Unwrap(hc)
				send := func(backup io.Reader, size int64) {
					w.Header().Set("Content-Type", "application/vnd.sqlite3")
					w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
					_, _ = io.Copy(w, backup) // The client can tell a failure by the length.
				}
				if _, err := ops.Backup.Do(hc.Context(), c, operation.Backup{Send: send}); err != nil {
					WriteProblem(w, err)
				}
			}}, nil
		})
	register(a, endpoint{pattern: "POST /restore", summary: "Replace the database with the backup in the request's body"}, ops.Restore.Declaration,
		func(_ context.Context, c operation.Caller, request *restoreRequest) (*huma.StreamResponse, error) {
			return &huma.StreamResponse{Body: func(hc huma.Context) {
				r, w := humago.Unwrap(hc)
				restore := operation.Restore{Backup: r.Body, MasterKey: request.MasterKey, Force: request.Force}
				if _, err := ops.Restore.Do(hc.Context(), c, restore); err != nil {
					WriteProblem(w, err)
					return
				}
				w.WriteHeader(http.StatusNoContent)
			}}, nil
		})
}
