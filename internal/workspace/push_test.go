//go:build unix

package workspace_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func TestPushToANamedBranch(t *testing.T) {
	repo := workspacetest.Repository(t, nil)
	f := setup(t, fmt.Sprintf(`"app": {"repo": %q}`, repo))
	ctx, bob := t.Context(), callerOf(storetest.User(t, f.opts.DB, "bob@example.com", store.RoleMember))
	must(f.create(bob, "w", "app", nil))(t)
	f.sh(bob, "w", "echo new >café.txt")
	if diff := must(f.Git.Diff(ctx, bob, "w"))(t).Diff; !strings.Contains(diff, "+++ b/café.txt") {
		t.Errorf("the diff does not show the name as it is:\n%s", diff)
	}
	f.refused(errorOf(f.Git.Push(ctx, bob, "w", workspace.Push{Branch: "a..b"})), fault.Invalid, "not a valid name")
	must(f.Git.Push(ctx, bob, "w", workspace.Push{Message: "Add it", Branch: "fix/login"}))(t)
	if got := workspacetest.Git(t, repo, "log", "-1", "--format=%s by %ae", "fix/login"); got != "Add it by bob@example.com" {
		t.Errorf("the branch has %q", got)
	}
}

func TestHalfFinishedWorkIsNotPushed(t *testing.T) {
	f := setup(t, fmt.Sprintf(`"app": {"repo": %q}`, workspacetest.Repository(t, map[string]string{"a": "1\n"})))
	must(f.create(f.alice, "w", "app", nil))(t)
	f.sh(f.alice, "w", `git switch -qc other; echo 2 >a; git commit -qam Two; git switch -q -; echo 3 >a; git commit -qam Three; ! git merge other`)
	f.refused(errorOf(f.Git.Push(t.Context(), f.alice, "w", workspace.Push{Message: "Merge"})), fault.Conflict, "a conflict is not resolved")
	f.sh(f.alice, "w", `git merge --abort; ! git rebase other`)
	f.refused(errorOf(f.Git.Push(t.Context(), f.alice, "w", workspace.Push{})), fault.Conflict, "a rebase is under way")
}
