//go:build unix

package workspace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func TestDirtyBringsUncommittedChanges(t *testing.T) {
	f := setup(t, "")
	repo := workspacetest.Repository(t, map[string]string{
		"edited": "1\n", "gone": "1\n", "moved": "1\n", "was-file": "1\n", "was-folder/in": "1\n", "now-link/in": "1\n", ".gitignore": "*.log\n",
	})
	if w := must(f.create(f.admin, "clean", "", params{"repo": text(repo)}))(t); w.LeftBehind != "" {
		t.Errorf("a clean repository: %s", w.LeftBehind)
	}
	for _, name := range []string{"gone", "was-file", "was-folder", "now-link"} {
		must(0, os.RemoveAll(filepath.Join(repo, name)))(t)
	}
	for _, name := range []string{"edited", " new é", "was-file/in", "was-folder", "x.log"} {
		write(t, repo, name, "\x00\r\n2")
	}
	outside := t.TempDir()
	write(t, outside, "in", "private")
	must(0, os.Symlink(outside, filepath.Join(repo, "now-link")))(t)
	must(0, os.Chmod(filepath.Join(repo, "edited"), 0o755))(t)
	git(t, repo, "mv", "moved", "staged")
	before := git(t, repo, "status", "--porcelain")

	if w := must(f.create(f.admin, "without", "", params{"repo": text(repo)}))(t); !strings.Contains(w.LeftBehind, "11 files were left behind") {
		t.Errorf("without dirty: %q", w.LeftBehind)
	}
	if got := f.sh(f.admin, "without", "git status --porcelain"); got != "" {
		t.Errorf("without dirty, the workspace has %s", got)
	}
	w := must(f.create(f.admin, "w", "", params{"repo": text(repo), "dirty": "true"}))(t)
	if after := git(t, repo, "status", "--porcelain"); after != before || w.LeftBehind != "" {
		t.Errorf("the source has become\n%s\nand the note is %q", after, w.LeftBehind)
	}
	git(t, repo, "add", "--all")
	if got, want := f.sh(f.admin, "w", "test ! -e x.log && git add -A && git write-tree"), git(t, repo, "write-tree"); got != want {
		t.Errorf("the workspace has the tree %s, want %s", got, want)
	}
}

func TestDirtyIsRefused(t *testing.T) {
	repo := workspacetest.Repository(t, nil)
	git(t, repo, "branch", "old")
	commitTo(t, repo, "main", "a")
	write(t, repo, "a", "a draft\n")
	f := setup(t, fmt.Sprintf(`"closed": {"repo": %[1]q},
		"open": {"repo": %[1]q, "parameters": {"dirty": {"type": "boolean", "default": false}}}`, repo))
	f.refused(errorOf(f.create(f.alice, "a", "closed", params{"dirty": "true"})), fault.Forbidden, "not yours to read")
	f.refused(errorOf(f.create(f.admin, "b", "", params{"repo": "https://git.invalid/app", "dirty": "true"})), fault.Invalid, "a URL has no")
	f.refused(errorOf(f.create(f.admin, "c", "", params{"repo": text(repo), "ref": "old", "dirty": "true"})), fault.Conflict, "leave out dirty or ref")
	must(f.create(f.alice, "d", "open", params{"dirty": "true"}))(t)
	if got := f.sh(f.alice, "d", "cat a"); got != "a draft" {
		t.Errorf("a template that offers dirty gave %q", got)
	}
}

func TestAnAdminsGitConfigurationDoesNotShapeTheClone(t *testing.T) {
	repo := workspacetest.Repository(t, map[string]string{"kept": "1\n2\n", "edited": "1\n2\n", "hooks/post-checkout": "#!/bin/sh\ntouch hooked\n"})
	must(0, os.Chmod(filepath.Join(repo, "hooks/post-checkout"), 0o755))(t)
	git(t, repo, "commit", "--all", "--message=Make the hook executable")
	write(t, repo, "edited", "1\r\n2\r\n3\r\n")
	write(t, repo, ".envrc", "KEY=1\n")
	home := t.TempDir()
	write(t, home, "ignore", ".envrc\n")
	write(t, home, "config", fmt.Sprintf("[core]\nautocrlf = true\nhooksPath = hooks\nexcludesFile = %s/ignore\n", home))
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(home, "config"))

	f := setupAlone(t, fmt.Sprintf(`"app": {"repo": %q, "copy": [".envrc"]}`, repo))
	must(f.create(f.admin, "w", "app", params{"dirty": "true"}))(t)
	if got := f.sh(f.admin, "w", "cat kept .envrc"); got != "1\n2\nKEY=1" {
		t.Errorf("the files have %q", got)
	}
	if diff := f.wantDiffOf("after the clone", "edited").Diff; !strings.HasSuffix(diff, "@@\n 1\n 2\n+3\n") {
		t.Errorf("the diff is %q", diff)
	}
}
