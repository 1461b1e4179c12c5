package fleet

import (
	"context"
	"io"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/upstream"
)

// readEnvFileAtStart makes a spec read its entry's envFile each time that it
// starts the process, so that a restart takes up a changed key.
func (s *Server) readEnvFileAtStart(spec *upstream.Spec) {
	if spec.Entry.EnvFile == "" {
		return
	}
	spawn := spec.Spawn
	spec.Spawn = func(ctx context.Context, entry config.Server, stderr io.Writer) (upstream.Process, error) {
		entry, err := entry.WithEnvFile()
		if err != nil {
			return upstream.Process{}, err
		}
		s.fleet.secrets.Register("envFile "+s.ID+" "+entry.Cwd, entry.Secrets()...)
		return spawn(ctx, entry, stderr)
	}
}
