package api

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patchbay/patchbay/internal/access/auth"
)

// MasterKeyHeader carries the master key of the backup that is being restored.
const MasterKeyHeader = "Patchbay-Master-Key"

func (a *API) backupRoutes() {
	register(a, op{pattern: "GET /backup", right: auth.Administer, summary: "Download a copy of the database"},
		func(context.Context, *auth.Identity, *none) (*huma.StreamResponse, error) {
			return &huma.StreamResponse{Body: func(hc huma.Context) {
				_, w := humago.Unwrap(hc)
				if err := a.Daemon.Backup(hc.Context(), func(backup io.Reader, size int64) {
					w.Header().Set("Content-Type", "application/vnd.sqlite3")
					w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
					_, _ = io.Copy(w, backup) // The client can tell by the length.
				}); err != nil {
					WriteProblem(w, err)
				}
			}}, nil
		})
	register(a, op{pattern: "POST /restore", right: auth.Administer, summary: "Replace the database with the backup in the request's body"},
		func(_ context.Context, _ *auth.Identity, in *struct {
			Force     bool   `query:"force" doc:"Go on even if the installation has data of its own."`
			MasterKey string `header:"Patchbay-Master-Key" doc:"The master key of the backup's installation, if that is another."`
		}) (*huma.StreamResponse, error) {
			return &huma.StreamResponse{Body: func(hc huma.Context) { // so that the body is never held in memory
				r, w := humago.Unwrap(hc)
				if err := a.Daemon.Restore(hc.Context(), r.Body, in.MasterKey, in.Force); err != nil {
					WriteProblem(w, err)
					return
				}
				w.WriteHeader(http.StatusNoContent)
			}}, nil
		})
}
