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
	outside := filepath.Join(t.TempDir(), "secret")
	must(0, errors.Join(
		os.WriteFile(outside, []byte("secret"), 0o600),
		os.Symlink(outside, filepath.Join(repo, "link.env")),
		os.WriteFile(filepath.Join(repo, "notes"), []byte("untracked"), 0o600),
	))(t)
	f := setup(t, fmt.Sprintf(`"app": {"repo": %q, "copy": ["app.env", "conf/db.env", "link.env", "notes", "absent.env"]}`, repo))
	must(f.create(f.alice, "w", "app", nil))(t)
	if got := f.sh(f.alice, "w", "cat app.env conf/db.env; ls; git status --porcelain"); got != "A=1\nB=2\napp.env\nconf" {
		t.Errorf("the workspace has:\n%s", got)
	}
	log := fmt.Sprint(must(f.Records.Logs(t.Context(), f.alice, "w", 0, 0))(t))
	for _, want := range []string{"link.env was not copied", "notes was not copied: the repository's .gitignore", "absent.env was not copied"} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %q: %s", want, log)
		}
	}
}
