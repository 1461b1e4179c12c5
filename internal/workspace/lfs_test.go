//go:build unix

package workspace_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/patch"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

// lfsRepository returns a repository in which Git LFS has the file a.bin.
func lfsRepository(t *testing.T) string {
	if _, err := exec.LookPath("git-lfs"); err != nil && os.Getenv("CI") == "" {
		t.Skip("git-lfs is not installed")
	}
	repo := workspacetest.Repository(t, map[string]string{".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\r\n"})
	git(t, repo, "lfs", "install", "--local")
	commitTo(t, repo, "main", "a.bin")
	return repo
}

func TestGitLFS(t *testing.T) {
	repo := lfsRepository(t)
	f := setup(t, fmt.Sprintf(`"app": {"repo": %q}`, repo))
	ctx := t.Context()
	must(f.create(f.admin, "w", "app", nil))(t)
	if got := f.sh(f.admin, "w", "cat a.bin; git status --short"); got != "a.bin" {
		t.Errorf("the clone has %q", got)
	}
	f.wantDiffOf("after the clone", "")

	commitTo(t, repo, "main", "theirs.bin")
	if fetched := must(f.Git.Fetch(ctx, f.admin, "w"))(t); fetched.Warning != "" {
		t.Error(fetched.Warning)
	}
	if got := f.sh(f.admin, "w", "git merge -q origin/main; cat theirs.bin"); got != "theirs.bin" {
		t.Errorf("after a merge: %q", got)
	}

	f.sh(f.admin, "w", "echo between >a.bin; git commit -qam Between; echo changed >a.bin")
	f.wantDiffOf("after a change", "a.bin")
	must(f.Git.Push(ctx, f.admin, "w", workspace.Push{Message: "Change it", Branch: "fix"}))(t)
	if got := git(t, repo, "cat-file", "--filters", "fix~:a.bin") + " " + git(t, repo, "cat-file", "--filters", "fix:a.bin"); got != "between changed" {
		t.Errorf("the repository has %q", got)
	}

	f.sh(f.admin, "w", "echo lost >a.bin; git commit -qam Lost; rm -r .git/lfs")
	f.refused(errorOf(f.Git.Push(ctx, f.admin, "w", workspace.Push{Branch: "fix"})), fault.Conflict, "not its content")
}

func TestGitLFSMissingInTheWorkspace(t *testing.T) {
	bin := t.TempDir()
	write(t, bin, "git-lfs", "#!/bin/sh\nexit 127\n")
	must(0, os.Chmod(bin+"/git-lfs", 0o755))(t)
	f := setup(t, fmt.Sprintf(`"app": {"repo": %q, "read": [%q], "env": {"PATH": %q}}`, lfsRepository(t), bin, bin+":"+os.Getenv("PATH")))
	must(f.create(f.alice, "w", "app", nil))(t)
	f.refused(errorOf(f.Git.Diff(t.Context(), f.alice, "w")), fault.Conflict, "git-lfs is missing")
	f.refused(errorOf(f.Git.Push(t.Context(), f.alice, "w", workspace.Push{})), fault.Conflict, "git-lfs is missing")
}

// lfsServer speaks Git LFS's batch API and its basic transfers, to those who have a password.
func lfsServer(t *testing.T, password string) (url string, objects *sync.Map) {
	type action struct {
		Href string `json:"href"`
	}
	type object struct {
		OID     string            `json:"oid"`
		Size    int64             `json:"size"`
		Actions map[string]action `json:"actions"`
	}
	objects = new(sync.Map)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		content, _ := objects.Load(r.URL.Path)
		switch _, given, _ := r.BasicAuth(); {
		case given != password:
			w.Header().Set("LFS-Authenticate", `Basic realm="lfs"`)
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/objects/batch":
			var batch struct {
				Operation string   `json:"operation"`
				Objects   []object `json:"objects"`
			}
			_ = json.Unmarshal(body, &batch)
			for i, o := range batch.Objects {
				batch.Objects[i].Actions = map[string]action{batch.Operation: {Href: "http://" + r.Host + "/" + o.OID}}
			}
			w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
			_ = json.NewEncoder(w).Encode(batch)
		case r.Method == http.MethodPut:
			objects.Store(r.URL.Path, string(body))
		case content != nil:
			fmt.Fprint(w, content)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, objects
}

func TestGitLFSOnAServerOfItsOwn(t *testing.T) {
	repo := lfsRepository(t)
	url, objects := lfsServer(t, "secret")
	git(t, repo, "-c", "lfs.url="+strings.Replace(url, "//", "//user:secret@", 1), "lfs", "push", "--all", "file://"+repo)
	nameServer := func(address string) {
		git(t, repo, "config", "--file=.lfsconfig", "lfs.url", address)
		commitTo(t, repo, "main", "note")
	}
	nameServer(url)
	f := setup(t, fmt.Sprintf(`"app": {"repo": %q}`, repo))
	f.refused(errorOf(f.create(f.alice, "refused", "app", nil)), fault.Conflict, "credential")

	must(0, f.Git.SetCredential(t.Context(), f.alice, url, "secret"))(t)
	must(f.create(f.alice, "w", "app", nil))(t)
	f.sh(f.alice, "w", "grep -q a.bin a.bin && ! grep -rq secret .git && echo changed >a.bin")
	must(f.Git.Push(t.Context(), f.alice, "w", workspace.Push{Message: "Change it"}))(t)
	uploaded := false
	for _, content := range objects.Range {
		uploaded = uploaded || content == "changed\n"
	}
	if !uploaded {
		t.Error("the server lacks the new content")
	}

	nameServer("file://" + repo)
	f.refused(errorOf(f.create(f.alice, "local", "app", nil)), fault.Conflict, "must be an https URL")
}

func TestADiffCarriesTheContentOfGitLFSFiles(t *testing.T) {
	repo := lfsRepository(t)
	commitTo(t, repo, "main", "old.bin")
	f := setup(t, fmt.Sprintf(`"app": {"repo": %q}`, repo))
	must(f.create(f.admin, "w", "app", nil))(t)
	f.sh(f.admin, "w", `echo changed >a.bin; git commit -qam Change; printf '\0new' >new.bin; mv old.bin moved.bin`)
	diff := f.wantDiffOf("after the changes", "a.bin old.bin new.bin")
	if conflicts := must(patch.Apply(t.Context(), repo, patch.Version{Text: diff.Diff}))(t).Conflicts; len(conflicts) > 0 {
		t.Errorf("it conflicts: %v", conflicts)
	}
	for name, want := range map[string]string{"a.bin": "changed", "new.bin": "\x00new", "moved.bin": "old.bin"} {
		if got := must(os.ReadFile(repo + "/" + name))(t); strings.TrimSpace(string(got)) != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
}
