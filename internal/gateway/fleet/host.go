package fleet

import (
	"net/http"
	"os"
	"path/filepath"

	"github.com/patchbay/patchbay/internal/upstream"
)

// A hostLauncher runs instances on the daemon's own machine, with its rights.
type hostLauncher struct {
	processes upstream.Host
	transport http.RoundTripper
}

func (h *hostLauncher) prepare(spec *upstream.Spec, request launchRequest) {
	spec.Spawn = h.processes.Spawn
	spec.Transport = h.transport
	spec.Root = request.project
	spec.Entry.Cwd = workingDirectory(spec.Entry.Cwd, request)
}

// workingDirectory returns where an instance runs, given its entry's "cwd".
// A project takes the place of that, unless the entry has its own use for
// ${workspaceFolder} and so has already said where the project comes in.
func workingDirectory(cwd string, request launchRequest) string {
	switch {
	case request.project != "" && !request.server.Entry.MentionsProject():
		return request.project
	case filepath.IsAbs(cwd):
		return cwd
	case cwd == "" && !isDirectory(request.dir):
		return "" // A service account may have no home.
	}
	return filepath.Join(request.dir, cwd)
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
