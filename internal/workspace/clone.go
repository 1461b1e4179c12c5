package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/patchbay/patchbay/internal/store"
)

// maxSubmoduleDepth ends a cycle of submodules.
const maxSubmoduleDepth = 5

// portableSettings keep an admin's git configuration from shaping a clone. The
// workspace's git does not have that configuration, and would see files with other
// line endings as changed. A relative hooksPath would run the repository's own code here.
var portableSettings = []string{
	"core.autocrlf=false",
	"core.attributesFile=",
	"core.excludesFile=",
	"core.fsmonitor=false",
	"core.hooksPath=.git/hooks",
	"init.defaultRefFormat=files", // The workspace may have a git that cannot read reftable.
	"submodule.recurse=false",
}

// cloned is the outcome of a clone.
type cloned struct {
	// base is the commit that the branch starts from: none, if the repository is empty.
	base string
	// leftBehind describes the source's uncommitted changes that the clone lacks.
	leftBehind string
}

// clone fills a workspace with a clone on its own branch.
func (g *Git) clone(ctx context.Context, w store.Workspace) (result cloned, err error) {
	g.records.appendLog(ctx, w.ID, "Cloning "+w.Plan.Repo)
	st, err := g.newStage(ctx, w)
	if err != nil {
		return result, err
	}
	defer st.remove()
	st = st.with(portableSettings...)
	// --no-local keeps git from linking to the source's files.
	if _, err := st.git(ctx, "clone", "--quiet", "--no-local", "--no-checkout", "--origin=origin", "--template=", "--", w.Plan.Repo, "."); err != nil {
		if _, absent := os.Stat(w.Plan.Repo); absent == nil && strings.Contains(err.Error(), "does not exist") {
			err = fmt.Errorf("%s is not the top of a git repository: give one, or run `git init` and commit there", w.Plan.Repo)
		}
		return result, err
	}
	base, err := st.findCommit(ctx, w.Plan.Ref)
	if err != nil {
		return result, err
	}
	checkout := []string{"checkout", "--quiet", "-b", branchOf(w), base}
	if base == "" {
		checkout = []string{"symbolic-ref", "HEAD", "refs/heads/" + branchOf(w)}
	}
	// Git's configuration can give one identity for a folder, and another for a host.
	configuredIn := st.dir
	if protocol(w.Plan.Repo) == "file" {
		configuredIn = w.Plan.Repo
	}
	author, err := g.authorOf(ctx, w, configuredIn)
	if err != nil {
		return result, err
	}
	// With the filter off, a missing git-lfs is for checkOutLFS to report.
	if err := st.with("filter.lfs.process=", "filter.lfs.required=false").script(ctx, checkout,
		[]string{"config", "--", "user.name", author.Name},
		[]string{"config", "--", "user.email", author.Email},
		[]string{"config", "remote.origin.pushurl", "the owner pushes with `patchbay workspaces push`"},
	); err != nil {
		return result, err
	}
	if err := g.checkOutLFS(ctx, st, w.Plan.Repo); err != nil {
		return result, err
	}
	g.cloneSubmodules(ctx, w.ID, st, w.Plan.Repo, 0)
	leftBehind, err := g.carryChanges(ctx, w, st, base)
	if err != nil {
		return result, err
	}
	g.copyIgnored(ctx, w, st)
	g.records.appendLog(ctx, w.ID, leftBehind)
	g.records.appendLog(ctx, w.ID, fmt.Sprintf("On the branch %s, from %.12s", branchOf(w), cmp.Or(base, "nothing")))
	return cloned{base: base, leftBehind: leftBehind}, g.agents.of(w).Import(ctx, os.DirFS(st.dir))
}

// findCommit finds the commit that ref names in a fresh clone.
func (st *stage) findCommit(ctx context.Context, ref string) (string, error) {
	find := func(name string) string {
		id, _ := st.git(ctx, "rev-parse", "--quiet", "--verify", name+"^{commit}")
		return id
	}
	if ref == "" {
		if id := find("HEAD"); id != "" {
			return id, nil
		}
		branches, err := st.git(ctx, "for-each-ref", "--count=10", "--format=%(refname:lstrip=3)", "refs/remotes")
		if branches != "" {
			err = fmt.Errorf("the repository has no default branch: give a ref, such as one of %q", strings.Fields(branches))
		}
		return "", err
	}
	if id := cmp.Or(find("refs/remotes/origin/"+ref), find(ref)); id != "" {
		return id, nil
	}
	// A clone lacks such refs as those of pull requests.
	if _, err := st.git(ctx, "fetch", "--quiet", "--", "origin", ref); err != nil {
		return "", fmt.Errorf("the repository has no branch, tag or commit %q", ref)
	}
	return find("FETCH_HEAD"), nil
}

// cloneSubmodules checks out the submodules of st, a clone of source. One that
// fails is only logged, since most work can do without it.
func (g *Git) cloneSubmodules(ctx context.Context, id string, st *stage, source string, depth int) {
	if _, err := os.Lstat(filepath.Join(st.dir, ".gitmodules")); err != nil || depth == maxSubmoduleDepth {
		return
	}
	listed, _ := st.git(ctx, "config", "--null", "--file=.gitmodules", "--get-regexp", `^submodule\..*\.path$`) // It fails if there are none.
	for entry := range strings.SplitSeq(listed, "\x00") {
		key, path, ok := strings.Cut(entry, "\n")
		if !ok || !filepath.IsLocal(path) || filepath.Clean(path) == "." {
			continue
		}
		g.records.appendLog(ctx, id, "Cloning the submodule "+path)
		if inner, from, err := g.cloneSubmodule(ctx, st, source, strings.TrimSuffix(key, "path")+"url", path); err != nil {
			g.records.appendLog(ctx, id, fmt.Sprintf("The submodule %s is left empty: %v", path, err))
		} else {
			if err := g.checkOutLFS(ctx, inner, from); err != nil {
				g.records.appendLog(ctx, id, fmt.Sprintf("The submodule %s has only the pointers of its Git LFS files: %v", path, err))
			}
			g.cloneSubmodules(ctx, id, inner, from, depth+1)
		}
	}
}

// cloneSubmodule returns a submodule's stage, and where it was cloned from.
func (g *Git) cloneSubmodule(ctx context.Context, st *stage, source, urlKey, path string) (inner *stage, from string, err error) {
	// A path that is a folder of other submodules would clone them unchecked.
	pathspec := ":(literal)" + path
	listed, _ := st.git(ctx, "ls-files", "-z", "--stage", "--", pathspec)
	if !strings.HasPrefix(listed, "160000 ") || !strings.HasSuffix(listed, "\t"+path+"\x00") {
		return nil, "", errors.New("the commit has no submodule there")
	}
	if _, err := st.git(ctx, "submodule", "--quiet", "init", "--", pathspec); err != nil {
		return nil, "", err
	}
	address, err := st.git(ctx, "config", "--", urlKey)
	if err != nil {
		return nil, "", err
	}
	// A repository chooses its submodules' addresses, so the only path on this
	// machine that one may come from is the source's own checkout of it.
	from = checkoutIn(source, path)
	switch {
	case from != "":
		address = fileURL(from)
	case protocol(address) == "file":
		return nil, "", errors.New("its address is a path, and the source has not checked it out")
	default:
		from, err = resolveRepo(address, "")
		if err != nil {
			return nil, "", err
		}
	}
	outer := *st
	outer.env, err = g.environment(ctx, st.owner, from)
	if err != nil {
		return nil, "", err
	}
	if err := outer.script(ctx, []string{"config", "--", urlKey, address}, []string{"submodule", "--quiet", "update", "--", pathspec}); err != nil {
		return nil, "", err
	}
	if checkoutIn(st.dir, path) == "" {
		return nil, "", errors.New(".gitmodules says not to update it")
	}
	inner = &stage{dir: filepath.Join(st.dir, path), owner: st.owner, env: outer.env, settings: st.settings}
	// Its commit may be on no branch, and is still no unpushed work.
	return inner, from, inner.script(ctx, []string{"update-ref", "refs/remotes/patchbay/base", "HEAD"},
		[]string{"config", "remote.origin.pushurl", "submodules are not pushed from a workspace"})
}

// checkoutIn returns the submodule at path in a repository on this machine, or
// "" if none is checked out there.
func checkoutIn(repo, path string) string {
	if protocol(repo) != "file" {
		return ""
	}
	root, err := os.OpenRoot(repo)
	if err != nil {
		return ""
	}
	defer root.Close()
	if _, err := root.Lstat(filepath.Join(path, ".git")); err != nil {
		return ""
	}
	return filepath.Join(repo, path)
}
