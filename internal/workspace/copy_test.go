//go:build unix

package workspace_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func TestCopyBringsOnlyIgnoredFilesOfTheRepository(t *testing.T) {
	repo := workspacetest.Repository(t, map[string]string{".gitignore": "*.env\n", "app.env": "A=1\n", "conf/db.env": "B=2\n"})
	// Only the source's own settings ignore these.
	write(t, repo, ".git/info/exclude", "keys/\n")
	write(t, repo, "keys/[dev] a", "C=3\n")
	outside := filepath.Join(t.TempDir(), "secret")
	must(0, errors.Join(
		os.WriteFile(outside, []byte("secret"), 0o600),
		os.Symlink(outside, filepath.Join(repo, "link.env")),
		os.WriteFile(filepath.Join(repo, "notes"), []byte("untracked"), 0o600),
	))(t)
	f := setup(t, fmt.Sprintf(`"app": {"repo": %q, "copy": ["*.env", "conf/db.env", "keys", "notes", "absent.env"]}`, repo))
	must(f.create(f.alice, "w", "app", nil))(t)
	if got := f.sh(f.alice, "w", "cat app.env conf/db.env keys/*; ls; git status --porcelain"); got != "A=1\nB=2\nC=3\napp.env\nconf\nkeys" {
		t.Errorf("the workspace has:\n%s", got)
	}
	log := fmt.Sprint(must(f.Records.Logs(t.Context(), f.alice, "w", 0, 0))(t))
	for _, want := range []string{"link.env was not copied", "notes was not copied: the repository has no such file", "absent.env was not copied"} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %q: %s", want, log)
		}
	}
}
