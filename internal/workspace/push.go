package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// Pushed is the outcome of a push.
type Pushed struct {
	Repo   string `json:"repo"`
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	// PullRequestURL is where to open a pull request, on GitHub and GitLab.
	PullRequestURL string `json:"pull_request_url,omitempty"`
	// Unpushed describes what is still only in the workspace.
	Unpushed string `json:"unpushed,omitempty"`
}

// A Push says how to push.
type Push struct {
	// Message, if set, first commits all changes with it.
	Message string `json:"message,omitempty"`
	// Branch, if set, takes the place of the workspace's own branch.
	Branch string `json:"branch,omitempty"`
	// Force replaces what was pushed before, as after a rebase.
	Force bool `json:"force,omitempty"`
}

// Push sends a workspace's HEAD to its branch in the repository that it was
// cloned from. It uses the owner's credential.
func (g *Git) Push(ctx context.Context, c *auth.Identity, name string, push Push) (Pushed, error) {
	w, err := g.records.findRunning(ctx, c, name)
	switch {
	case err != nil:
		return Pushed{}, err
	case w.Plan.Repo == "":
		return Pushed{}, fault.Conflict.Errorf("workspace %q has no repository to push to: save its diff instead", w.Name)
	}
	st, err := g.newStage(ctx, w)
	if err != nil {
		return Pushed{}, err
	}
	defer st.remove()
	branch := cmp.Or(push.Branch, branchOf(w))
	if _, err := st.git(ctx, "check-ref-format", "refs/heads/"+branch); err != nil || strings.HasPrefix(branch, "-") {
		return Pushed{}, fault.Invalid.Errorf("%q is not a valid name for a branch", branch)
	}
	if err := g.fetchHead(ctx, w, st, push.Message); err != nil {
		return Pushed{}, err
	}
	pushed := Pushed{Repo: w.Plan.Repo, Branch: branch, PullRequestURL: pullRequestURL(w.Plan.Repo, branch)}
	refspec := "FETCH_HEAD:refs/heads/" + pushed.Branch
	if push.Force {
		refspec = "+" + refspec
	}
	pushed.Commit, err = st.git(ctx, "rev-parse", "FETCH_HEAD")
	if err != nil {
		return Pushed{}, err
	}
	if err := g.pushLFS(ctx, w, st, pushed.Commit); err != nil {
		return Pushed{}, err
	}
	if _, err := st.git(ctx, "push", "--quiet", "--no-follow-tags", "--", w.Plan.Repo, refspec); err != nil {
		return Pushed{}, err
	}
	g.records.appendLog(ctx, w.ID, fmt.Sprintf("Pushed %.12s to %s", pushed.Commit, pushed.Branch))
	// If this fails, the commits merely go on counting as unpushed.
	_ = g.runInside(ctx, w, io.Discard, recordPushScript, pushed.Branch, pushed.Commit, w.Status.Base)
	pushed.Unpushed = g.describeUnpushed(ctx, w)
	return pushed, nil
}

// recordPushScript notes that the branch $1 of origin is at the commit $2. It lists
// the commits that were made here since $3, which the diff goes on showing.
const recordPushScript = `
git rev-list "$2" --not --remotes $3 >>.git/patchbay-pushed
git update-ref "refs/remotes/origin/$1" "$2"`

// bundleScript writes HEAD's history, after a commit if $1 is a message.
const bundleScript = requireLFSScript + `
if [ -n "$1" ] && [ -n "$(git ls-files --unmerged)" ]; then
	echo "a conflict is not resolved, and its markers would be committed: resolve it, and run git add" >&2; exit 1
fi
if [ -d .git/rebase-merge ] || [ -d .git/rebase-apply ]; then
	echo "a rebase is under way, so HEAD lacks some commits: finish it or abort it" >&2; exit 1
fi
if [ -n "$1" ]; then git add --all; git diff --cached --quiet || git commit --quiet --message="$1" >&2; fi
git bundle create --quiet - HEAD`

// fetchHead gives a stage a repository whose FETCH_HEAD is the workspace's HEAD.
func (g *Git) fetchHead(ctx context.Context, w store.Workspace, st *stage, message string) error {
	st.env = append(st.env, "GIT_ALLOW_PROTOCOL=https:http:git:ssh:file")
	if err := st.initBare(ctx, w); err != nil {
		return err
	}
	save := func(name, script string) error {
		f, err := os.Create(filepath.Join(st.dir, name))
		if err != nil {
			return err
		}
		return cmp.Or(g.runInside(ctx, w, f, script, message), f.Close())
	}
	// A bundle does not say where the history of a shallow clone ends.
	if err := cmp.Or(save("bundle", bundleScript), save(bareDir+"/shallow", `[ ! -f .git/shallow ] || cat .git/shallow`)); err != nil {
		return err
	}
	_, err := st.git(ctx, "fetch", "--quiet", "--", filepath.Join(st.dir, "bundle"), "HEAD")
	return err
}
