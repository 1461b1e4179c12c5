package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/store"
)

// A Home is the directory in which a daemon keeps everything.
type Home string

// DefaultHome returns $PATCHBAY_HOME, or ~/.patchbay.
func DefaultHome() (Home, error) {
	dir := textfile.ExpandHome(cmp.Or(os.Getenv("PATCHBAY_HOME"), "~/.patchbay"))
	if dir[0] == '~' {
		return "", errors.New("cannot find your home directory; set PATCHBAY_HOME")
	}
	dir, err := filepath.Abs(dir)
	return Home(dir), err
}

// Path returns the path of a file in the home.
func (h Home) Path(elem ...string) string { return filepath.Join(string(h), filepath.Join(elem...)) }

// TokenFile holds the admin's token.
func (h Home) TokenFile() string { return h.Path("admin.token") }

// LogFile is the daemon's own log.
func (h Home) LogFile() string { return h.Path("logs", "daemon.log") }

const starterConfig = `{
  // Your MCP servers, as in any .mcp.json. Changes apply when you save.
  "mcpServers": {
    // "memory": { "command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"] }
  }
}
`

// Create makes the home if it is missing.
func (h Home) Create() error {
	if err := os.MkdirAll(h.Path("logs"), 0o700); err != nil {
		return err
	}
	_ = os.Chmod(string(h), 0o700) // A mounted volume may belong to someone else.
	if _, err := os.Lstat(h.Path("config.json")); errors.Is(err, fs.ErrNotExist) {
		return textfile.Write(h.Path("config.json"), []byte(starterConfig), 0o600)
	}
	return nil
}

// id returns the name by which replicas know the home, whichever daemon runs in it.
func (h Home) id() (string, error) {
	id, err := os.ReadFile(h.Path("home.id"))
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(store.NewID("home") + "\n")
		err = textfile.Write(h.Path("home.id"), id, 0o600)
	}
	return strings.TrimSpace(string(id)), err
}

// A Record is what a home remembers of its latest daemon.
type Record struct {
	// URL and PID are set only while it runs, or if it was killed.
	URL string `json:"url,omitempty"`
	PID int    `json:"pid,omitempty"`
	// The rest is what an automatic start reuses.
	Config string `json:"config,omitempty"`
	Listen string `json:"listen,omitempty"`
	Path   string `json:"path,omitempty"`
	// Team says that it had options that an automatic start would lack.
	Team bool `json:"team,omitempty"`
}

// Record returns what the home remembers, which may be nothing.
func (h Home) Record() (r Record) {
	if data, err := os.ReadFile(h.Path("daemon.json")); err == nil && json.Unmarshal(data, &r) != nil {
		return Record{}
	}
	return r
}

func (h Home) setRecord(r Record) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return textfile.Write(h.Path("daemon.json"), append(data, '\n'), 0o600)
}

// Locked reports whether a daemon holds the home. Only then is the address in
// its record safe to send a token to.
func (h Home) Locked() bool {
	lock := flock.New(h.Path("daemon.lock"), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// lock claims the home. It waits a moment, since Locked takes the lock too.
func (h Home) lock(ctx context.Context) (*flock.Flock, error) {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	lock := flock.New(h.Path("daemon.lock"))
	_, err := lock.TryLockContext(ctx, 10*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		r := h.Record()
		err = fmt.Errorf(`a daemon is already running in %s (pid %d, %s); run "patchbay stop", or set another PATCHBAY_HOME`, h, r.PID, r.URL)
	}
	return lock, err
}
