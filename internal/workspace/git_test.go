//go:build unix

package workspace_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

var git = workspacetest.Git

// apply applies a diff to dir, and returns the id of the resulting tree.
func apply(t *testing.T, dir string, d workspace.Diff) string {
	patch := []byte(d.Diff)
	if d.Encoding == "base64" {
		patch = must(base64.StdEncoding.DecodeString(d.Diff))(t)
	}
	file := filepath.Join(t.TempDir(), "patch")
	must(0, os.WriteFile(file, patch, 0o644))(t)
	git(t, dir, "apply", "--index", file)
	return git(t, dir, "write-tree")
}

func TestDiffApplies(t *testing.T) {
	f := setup(t, "")
	repo := workspacetest.Repository(t, map[string]string{"a": "1\n", "gone": "x\n", "crlf": "a\r\nb\r\n", ".gitignore": "*.log\n"})
	w := must(f.create(f.admin, "w", "", params{"repo": text("file://" + repo)}))(t)
	if got := f.sh(f.admin, "w", "git branch --show-current; git status --short"); got != w.Branch {
		t.Errorf("branch and status: %q, want %q", got, w.Branch)
	}
	f.sh(f.admin, "w", `git config diff.noprefix true; git config color.ui always
		echo 2 >>a; git commit -qam committed; rm gone; printf 'c\r\n' >>crlf; echo ignored >x.log
		mkdir d; printf 'no newline' >'d/new é'; printf '\0\1\2' >binary; printf 'caf\351\n' >latin1; ln -s a link; chmod +x a`)
	before := f.sh(f.admin, "w", "git status --porcelain")
	d := must(f.Git.Diff(t.Context(), f.admin, "w"))(t)
	if after := f.sh(f.admin, "w", "git status --porcelain"); after != before {
		t.Errorf("the diff changed the index:\n%s", after)
	}
	if refs := git(t, repo, "for-each-ref", "--format=%(refname)"); refs != "refs/heads/main" {
		t.Errorf("the source has the refs %q", refs)
	}
	if got, want := apply(t, repo, d), f.sh(f.admin, "w", "git add -A; git write-tree"); got != want {
		t.Errorf("the patch gives the tree %s, want %s", got, want)
	}
	if d := must(f.Git.Diff(t.Context(), f.admin, "w", "gone"))(t); strings.Count(d.Diff, "diff --git") != 1 {
		t.Errorf("one path: %s", d.Diff)
	}

	must(f.create(f.admin, "scratch", "", nil))(t)
	f.sh(f.admin, "scratch", "echo hi >new; git init -q app; cd app; echo in >app; git add app; git -c user.name=x commit -qm App")
	empty := workspacetest.Repository(t, nil)
	apply(t, empty, must(f.Git.Diff(t.Context(), f.admin, "scratch"))(t))
	if got := git(t, empty, "show", ":new", ":app/app"); got != "hi\nin" || f.sh(f.admin, "scratch", "ls -A") != "app\nnew" {
		t.Errorf("new = %q", got)
	}
}

func TestSubmodules(t *testing.T) {
	f := setup(t, "")
	addSubmodule := func(repo, from, path string) {
		git(t, repo, "-c", "protocol.file.allow=always", "submodule", "add", from, path)
		git(t, repo, "-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
		git(t, repo, "commit", "-m", "Add "+path)
	}
	lib, repo := workspacetest.Repository(t, map[string]string{"lib.txt": "lib\n"}), workspacetest.Repository(t, nil)
	addSubmodule(lib, workspacetest.Repository(t, map[string]string{"deep.txt": "deep\n"}), "deep")
	addSubmodule(repo, lib, "third party/lib")
	addSubmodule(repo, workspacetest.Repository(t, map[string]string{"private.txt": "private\n"}), "elsewhere")
	git(t, repo, "submodule", "deinit", "elsewhere")

	must(f.create(f.admin, "w", "", params{"repo": text(repo)}))(t)
	if got := f.sh(f.admin, "w", "cat third*/lib/lib.txt third*/lib/deep/deep.txt; ls -A elsewhere; git status --short"); got != "lib\ndeep" {
		t.Errorf("the workspace has %q", got)
	}
	if log := fmt.Sprint(must(f.Records.Logs(t.Context(), f.admin, "w", 0, 0))(t)); !strings.Contains(log, "elsewhere is left empty") {
		t.Errorf("log = %s", log)
	}
	if d := must(f.Git.Diff(t.Context(), f.admin, "w"))(t); d.Diff != "" {
		t.Errorf("a new workspace has the diff %s", d.Diff)
	}

	f.sh(f.admin, "w", `git init -q new; echo new >new/new.txt; cd third*/lib; echo edited >deep/deep.txt
		echo committed >lib.txt; git -c user.name=x commit -qm Edit lib.txt`)
	f.refused(f.Lifecycle.Delete(t.Context(), f.admin, "w", false), fault.Conflict, "commits in a submodule")
	patch := filepath.Join(t.TempDir(), "patch")
	must(0, os.WriteFile(patch, []byte(must(f.Git.Diff(t.Context(), f.admin, "w"))(t).Diff), 0o644))(t)
	git(t, repo, "apply", patch)
	for name, want := range map[string]string{"new/new.txt": "new\n", "third party/lib/lib.txt": "committed\n",
		"third party/lib/deep/deep.txt": "edited\n"} {
		if got := string(must(os.ReadFile(filepath.Join(repo, name)))(t)); got != want {
			t.Errorf("%s = %q", name, got)
		}
	}
}

func TestPushToUncommonRepositories(t *testing.T) {
	f := setup(t, "")
	full, shallow, sha256 := workspacetest.Repository(t, nil), t.TempDir(), t.TempDir()
	git(t, full, "commit", "--allow-empty", "-m", "Second")
	git(t, shallow, "clone", "--depth=1", "file://"+full, ".")
	git(t, sha256, "init", "--object-format=sha256")
	git(t, sha256, "commit", "--allow-empty", "-m", "Start")
	for _, repo := range []string{shallow, sha256} {
		w := must(f.create(f.admin, "", "git", params{"repo": text(repo)}))(t)
		f.sh(f.admin, w.Name, "echo new >a")
		must(f.Git.Push(t.Context(), f.admin, w.Name, workspace.Push{Message: "Add a"}))(t)
		if got := git(t, repo, "show", w.Branch+":a"); got != "new" {
			t.Errorf("a = %q", got)
		}
	}
	f.refused(errorOf(f.create(f.admin, "", "git", params{"repo": text(t.TempDir())})), fault.Conflict, "not the top of a git repository")
}

func TestRefs(t *testing.T) {
	f := setup(t, "")
	repo := workspacetest.Repository(t, nil)
	first := git(t, repo, "rev-parse", "HEAD")
	git(t, repo, "branch", "old")
	git(t, repo, "tag", "-am", "v1", "v1")
	git(t, repo, "commit", "--allow-empty", "-m", "Second")
	pull := git(t, repo, "commit-tree", "-m", "Pull", "HEAD^{tree}")
	git(t, repo, "update-ref", "refs/pull/1/head", pull)
	for ref, want := range map[string]string{"old": first, "v1": first, first[:10]: first, "refs/pull/1/head": pull} {
		w := must(f.create(f.admin, "", "git", params{"repo": text(repo), "ref": text(ref)}))(t)
		if got := f.sh(f.admin, w.Name, "git rev-parse HEAD"); got != want {
			t.Errorf("%s is %s, want %s", ref, got, want)
		}
		must(0, f.Lifecycle.Delete(t.Context(), f.admin, w.Name, false))(t)
	}
	f.refused(errorOf(f.create(f.admin, "", "git", params{"repo": text(repo), "ref": "nope"})), fault.Conflict, `no branch, tag or commit "nope"`)

	empty := t.TempDir()
	git(t, empty, "init")
	must(0, f.Lifecycle.Delete(t.Context(), f.admin, must(f.create(f.admin, "", "git", params{"repo": text(empty)}))(t).ID, false))(t)
}

func TestWhoMayNameWhat(t *testing.T) {
	repo := workspacetest.Repository(t, map[string]string{"sub/file": "x"})
	f := setup(t, fmt.Sprintf(`"app": {"repo": %q}`, repo))
	for _, bad := range []string{"--upload-pack=touch x", "ext::sh -c id", "fd::1", "ftp://localhost/x", "https://token@localhost/x", "a\nb"} {
		f.refused(errorOf(f.create(f.admin, "", "git", params{"repo": text(bad)})), fault.Invalid, "repo m")
	}
	for _, bad := range []string{"--orphan", "a:b", "+a", "a b"} {
		f.refused(errorOf(f.create(f.admin, "", "git", params{"repo": text(repo), "ref": text(bad)})), fault.Invalid, "ref")
	}
	for _, path := range []string{repo, "file://" + repo} {
		f.refused(errorOf(f.create(f.alice, "", "git", params{"repo": text(path)})), fault.Forbidden, "only an admin")
		f.refused(errorOf(f.create(f.admin.AsAgent(), "", "git", params{"repo": text(path)})), fault.Forbidden, "only an admin")
	}
	f.refused(errorOf(f.create(f.alice, "", "git", params{"repo": "git@localhost:x"})), fault.Conflict, "https URL")
	must(f.create(f.alice, "", "app", nil))(t)

	fromProject := func(path string) (workspace.Workspace, error) {
		return f.Lifecycle.Create(t.Context(), f.admin.AsAgent(),
			workspace.Request{Parameters: params{"repo": text(path)}, Project: filepath.Join(repo, "sub")}, nil)
	}
	if w := must(fromProject("."))(t); w.Repo != repo {
		t.Errorf("repo = %s", w.Repo)
	}
	f.refused(errorOf(fromProject(workspacetest.Repository(t, nil))), fault.Forbidden, "only an admin")
}

func TestPrivateRepository(t *testing.T) {
	f := setup(t, "")
	ctx := t.Context()
	repo := workspacetest.Repository(t, map[string]string{"a": "1\n"})
	backend := &cgi.Handler{
		Path: must(exec.LookPath("git"))(t), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + repo, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=alice"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "alices-token" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	must(0, f.Git.SetCredential(ctx, f.alice, server.URL, "alices-token\n"))(t)
	// The admin's is for https, so it must not be sent.
	must(0, f.Git.SetCredential(ctx, f.admin, server.Listener.Addr().String(), "alices-token"))(t)
	remote := params{"repo": text(server.URL + "/.git")}
	f.refused(errorOf(f.create(f.admin, "w", "git", remote)), fault.Conflict, "workspaces credential")

	git(t, repo, "update-index", "--add", "--cacheinfo", "160000,"+git(t, repo, "rev-parse", "HEAD")+",self")
	git(t, repo, "config", "--file=.gitmodules", "submodule.self.path", "self")
	git(t, repo, "config", "--file=.gitmodules", "submodule.self.url", "../.git")
	git(t, repo, "add", ".gitmodules")
	git(t, repo, "commit", "-m", "Add a submodule that is private too")
	w := must(f.create(f.alice, "w", "git", remote))(t)
	f.sh(f.alice, "w", "test -f self/a")
	if found := f.sh(f.alice, "w", `env | grep alices-token; grep -rl alices-token . "$HOME" "$TMPDIR"; true`); found != "" {
		t.Errorf("the credential is in %s", found)
	}
	f.sh(f.alice, "w", "echo 2 >a")
	f.refused(f.Lifecycle.Delete(ctx, f.alice, "w", false), fault.Conflict, "uncommitted changes")
	head := f.sh(f.alice, "w", "git commit -qam Two; git rev-parse HEAD")
	f.refused(f.Lifecycle.Delete(ctx, f.alice, "w", false), fault.Conflict, "commits: 1")

	f.sh(f.alice, "w", "echo new >b")
	if p := must(f.Git.Push(ctx, f.alice, "w", workspace.Push{}))(t); p.Commit != head || p.Unpushed != "uncommitted changes" ||
		git(t, repo, "rev-parse", w.Branch) != head {
		t.Errorf("pushed %+v, want %s", p, head)
	}
	f.sh(f.alice, "w", "git commit -q --amend -m Reworded")
	f.refused(errorOf(f.Git.Push(ctx, f.alice, "w", workspace.Push{Message: "Add b"})), fault.Conflict, "rejected")
	must(f.Git.Push(ctx, f.alice, "w", workspace.Push{Force: true}))(t)
	if got := git(t, repo, "show", w.Branch+":b", "main:a"); got != "new\n1" {
		t.Errorf("the repository has %q", got)
	}
	must(f.Lifecycle.Stop(ctx, f.alice, "w"))(t)
	must(0, f.Lifecycle.Delete(ctx, f.alice, "w", false))(t)
}
