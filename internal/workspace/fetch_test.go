//go:build unix

package workspace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	must(0, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))(t)
	must(0, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))(t)
}

// commitTo adds a file to a branch, and leaves that branch checked out.
func commitTo(t *testing.T, repo, branch, name string) {
	t.Helper()
	git(t, repo, "checkout", branch)
	write(t, repo, name, name+"\n")
	git(t, repo, "add", "--all")
	git(t, repo, "commit", "--message="+name)
}

// wantDiffOf fails the test unless the diff of the admin's workspace w has exactly these files.
func (f *fixture) wantDiffOf(when, files string) workspace.Diff {
	f.t.Helper()
	diff := must(f.Git.Diff(f.t.Context(), f.admin, "w"))(f.t)
	var got []string
	for _, match := range regexp.MustCompile(`(?m)^diff --git a/(\S+)`).FindAllStringSubmatch(diff.Diff, -1) {
		got = append(got, match[1])
	}
	if strings.Join(got, " ") != files {
		f.t.Errorf("%s, the diff has %q, want %q", when, got, files)
	}
	return diff
}

func TestFetchFollowsTheRepository(t *testing.T) {
	f := setup(t, "")
	repo := workspacetest.Repository(t, nil)
	git(t, repo, "branch", "old")
	must(f.create(f.admin, "w", "", params{"repo": text(repo)}))(t)
	fetch := func() string {
		var updates []string
		for _, u := range must(f.Git.Fetch(t.Context(), f.admin, "w"))(t).Updated {
			updates = append(updates, fmt.Sprint(u.Ref, " ", u.From != "", " ", u.To != ""))
		}
		return strings.Join(updates, ", ")
	}
	if got := fetch(); got != "" {
		t.Errorf("with nothing new: %s", got)
	}

	f.sh(f.admin, "w", "git tag mine")
	commitTo(t, repo, "main", "news")
	git(t, repo, "tag", "--annotate", "--message=One", "v1")
	git(t, repo, "branch", "--delete", "old")
	git(t, repo, "branch", "old/new")
	if got, want := fetch(), "origin/main true true, origin/old true false, origin/old/new false true, tags/v1 false true"; got != want {
		t.Errorf("updated %q, want %q", got, want)
	}
	git(t, repo, "commit", "--amend", "--message=Rewritten")
	f.restart(nil) // The mirror is gone, and with it the commit that the workspace knows.
	fetch()
	if got := f.sh(f.admin, "w", "git fsck --no-dangling; git log -1 --format=%s origin/main; git tag; ls"); got != "Rewritten\nmine\nv1" {
		t.Errorf("the workspace has %q", got)
	}

	must(f.create(f.admin, "scratch", "", nil))(t)
	f.refused(errorOf(f.Git.Fetch(t.Context(), f.admin, "scratch")), fault.Conflict, "nothing to fetch")
	f.refused(errorOf(f.Git.Fetch(t.Context(), f.alice, "w")), fault.NotFound, "not found")
}

func TestTheDiffLeavesOutOtherPeoplesWork(t *testing.T) {
	f := setup(t, "")
	repo := workspacetest.Repository(t, nil)
	must(f.create(f.admin, "w", "", params{"repo": text(repo)}))(t)
	theyCommit := func(branch, name string) {
		commitTo(t, repo, branch, name)
		must(f.Git.Fetch(t.Context(), f.admin, "w"))(t)
	}
	f.sh(f.admin, "w", "echo 1 >mine; git add mine; git commit -qm Mine; echo 1 >draft")
	theyCommit("main", "first")
	f.wantDiffOf("after a fetch", "draft mine")
	f.sh(f.admin, "w", "git rebase -q origin/main")
	if diff := f.wantDiffOf("after a rebase", "draft mine"); diff.Base != git(t, repo, "rev-parse", "main") {
		t.Errorf("the base is %s", diff.Base)
	}

	must(f.Git.Push(t.Context(), f.admin, "w", workspace.Push{Branch: "fix"}))(t)
	git(t, repo, "branch", "colleague", "fix")
	theyCommit("colleague", "built-on-mine")
	f.wantDiffOf("after a push", "draft mine")
	theyCommit("main", "second")
	f.sh(f.admin, "w", "git merge -q --no-commit origin/main")
	f.wantDiffOf("during a merge", "draft mine")
	f.sh(f.admin, "w", "git commit -qm Merge")
	f.wantDiffOf("after a merge", "draft mine")

	if !strings.Contains(f.sh(f.admin, "w", "git merge-tree -h 2>&1 || :"), "--write-tree") {
		t.Skip("this git is too old to leave out the work on two branches")
	}
	git(t, repo, "branch", "release", "main~")
	theyCommit("release", "third")
	f.sh(f.admin, "w", "git merge -q --no-edit origin/release")
	f.wantDiffOf("after merging two branches", "draft mine")
}
