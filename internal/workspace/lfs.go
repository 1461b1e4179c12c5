package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// Git LFS keeps a file's content outside the repository, which has only a pointer
// with the content's SHA-256, its oid. The daemon moves content to and from the
// LFS server, since that takes the owner's credential.

// maxArguments keeps a command line within every system's limit.
const maxArguments = 300

// requireLFSScript starts a script that needs git to compare a workspace's files.
// It sets uses_lfs if the repository does.
const requireLFSScript = `
uses_lfs=
if git grep -qE --untracked '` + lfsAttribute + `' -- '` + attributeFiles + `' 2>/dev/null; then uses_lfs=1; fi
if [ -n "$uses_lfs" ] && ! git lfs version >/dev/null 2>&1; then
	echo "the repository uses Git LFS, and git-lfs is missing: install it, or add it to the image" >&2; exit 1
fi
`

const (
	lfsAttribute   = `^[^#]*[[:space:]]filter=lfs`
	attributeFiles = `:(glob)**/.gitattributes`
)

// lfsObjectPath is where a git directory keeps the content that has an oid.
func lfsObjectPath(oid string) string { return "lfs/objects/" + oid[:2] + "/" + oid[2:4] + "/" + oid }

func isOID(text string) bool { return len(text) == 2*sha256.Size && isObjectID(text) }

// usesLFS reports whether any of these commits has Git LFS track files.
func (st *stage) usesLFS(ctx context.Context, commits ...string) bool {
	_, err := st.git(ctx, slices.Concat([]string{"grep", "-qE", lfsAttribute}, commits, []string{"--", attributeFiles})...)
	return err == nil
}

// lfs runs git-lfs against the server that a commit of repo names, with the owner's credential for that server.
func (g *Git) lfs(ctx context.Context, st *stage, repo, commit string, args ...string) error {
	if _, err := st.git(ctx, "lfs", "version"); err != nil {
		return fault.Conflict.Errorf("the repository uses Git LFS, and git-lfs is missing on the daemon's machine: install it there")
	}
	server, err := st.lfsServer(ctx, repo, commit)
	if err != nil {
		return err
	}
	credential, err := g.credentialVariables(ctx, st.owner.ID, server)
	if err != nil {
		return err
	}
	// These settings take the place of all that .lfsconfig could say about where to connect.
	authorized := st.with("lfs.url="+server, "lfs.pushurl="+server, "lfs.skipdownloaderrors=false")
	authorized.env = slices.Concat(st.env, credential)
	_, err = authorized.git(ctx, append([]string{"lfs"}, args...)...)
	return err
}

// lfsServer returns the address of a repository's LFS server. A repository may
// name its own, but not a path on this machine or a host to reach with this machine's keys.
func (st *stage) lfsServer(ctx context.Context, repo, commit string) (string, error) {
	named, _ := st.git(ctx, "config", "--no-includes", "--blob="+commit+":.lfsconfig", "lfs.url") // Most have none.
	isWeb := func(address string) bool { return protocol(address) == "https" || protocol(address) == "http" }
	switch {
	case isWeb(named) || protocol(named) == "ssh" && hasMachineKeys(st.owner) && !strings.HasPrefix(named, "-"):
		return named, nil
	case named != "":
		return "", fault.Conflict.Errorf("lfs.url in the repository's .lfsconfig must be an https URL")
	case isWeb(repo):
		return strings.TrimSuffix(strings.TrimSuffix(repo, "/"), ".git") + ".git/info/lfs", nil
	case protocol(repo) == "file":
		return fileURL(repo), nil
	}
	return repo, nil
}

// checkOutLFS replaces the pointers in a fresh clone of repo with their content, if it has any.
func (g *Git) checkOutLFS(ctx context.Context, st *stage, repo string) error {
	if !st.usesLFS(ctx, "HEAD") {
		return nil
	}
	return cmp.Or(
		g.lfs(ctx, st, repo, "HEAD", "install", "--local", "--skip-repo"),
		g.lfs(ctx, st, repo, "HEAD", "pull", "origin"))
}

// fetchLFS gives a workspace the content that it lacks of the tips of origin's
// branches, so that it can merge or check out any of them.
func (g *Git) fetchLFS(ctx context.Context, w store.Workspace, mirror *stage, latest refs) error {
	maps.DeleteFunc(latest, func(name, _ string) bool { return !strings.HasPrefix(name, remotePrefix) })
	var failure error
	for tips := range slices.Chunk(slices.Compact(slices.Sorted(maps.Values(latest))), maxArguments) {
		if mirror.usesLFS(ctx, tips...) {
			// What did arrive is of use even if the rest did not.
			failure = cmp.Or(failure, g.lfs(ctx, mirror, w.Plan.Repo, cmp.Or(w.Status.Base, tips[0]), append([]string{"fetch", "origin"}, tips...)...))
		}
	}
	files, err := filepath.Glob(filepath.Join(mirror.dir, bareDir, "lfs", "objects", "*", "*", "*"))
	if len(files) == 0 {
		return cmp.Or(err, failure)
	}
	listed := cappedBuffer{limit: maxDiff}
	if err := g.runInside(ctx, w, &listed, `[ ! -d .git/lfs/objects ] || find .git/lfs/objects -type f`); err != nil {
		return err
	}
	present := map[string]bool{}
	for _, path := range strings.Fields(listed.String()) {
		present[filepath.Base(path)] = true
	}
	for _, file := range files {
		if oid := filepath.Base(file); isOID(oid) && !present[oid] {
			if err := g.sendLFSObject(ctx, w, file, oid); err != nil {
				return err
			}
		}
	}
	return failure
}

func (g *Git) sendLFSObject(ctx context.Context, w store.Workspace, file, oid string) error {
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	const script = `mkdir -p "${1%/*}"; cat >"$1.part"; mv "$1.part" "$1"`
	return g.pipeInside(ctx, w, content, io.Discard, script, ".git/"+lfsObjectPath(oid))
}

// newPointersScript prints the oids in the pointers of the commits that origin
// lacks. A pointer is a blob of less than 1,024 bytes that starts with its version.
const newPointersScript = `
git rev-list --objects "$1" --not --remotes | cut -d' ' -f1 | git cat-file --batch-check |
	awk '$2 == "blob" && $3 < 1024 { print $1 }' | git cat-file --batch | tr -d '\000' |
	awk '/^[0-9a-f]+ blob [0-9]+$/ { getline; pointer = /^version https:\/\/(git-lfs|hawser)\.github\.com/ }
		pointer && sub(/^oid sha256:/, "") { print }'`

// pushLFS uploads the content behind the new pointers of a commit that st has
// from a workspace. It comes before the push, so that no branch has a pointer to nothing.
func (g *Git) pushLFS(ctx context.Context, w store.Workspace, st *stage, commit string) error {
	listed := cappedBuffer{limit: maxDiff}
	if err := g.runInside(ctx, w, &listed, newPointersScript, commit); err != nil {
		return err
	}
	var oids []string
	for _, oid := range slices.Compact(slices.Sorted(strings.FieldsSeq(listed.String()))) {
		if !isOID(oid) {
			continue
		}
		switch err := g.receiveLFSObject(ctx, w, st, oid); {
		case err == nil:
			oids = append(oids, oid)
		case !errors.Is(err, errNoContent) || st.usesLFS(ctx, commit): // Without LFS, it is only text that looks like a pointer.
			return fault.Conflict.Errorf("nothing was pushed, because of the Git LFS object %s: %w", oid, err)
		}
	}
	for some := range slices.Chunk(oids, maxArguments) {
		if err := g.lfs(ctx, st, w.Plan.Repo, commit, append([]string{"push", "--object-id", "origin"}, some...)...); err != nil {
			return err
		}
	}
	return nil
}

var errNoContent = errors.New("the workspace has its pointer, but not its content")

func (g *Git) receiveLFSObject(ctx context.Context, w store.Workspace, st *stage, oid string) error {
	path := filepath.Join(st.dir, bareDir, lfsObjectPath(oid))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	hash := sha256.New()
	err = g.runInside(ctx, w, io.MultiWriter(file, hash), `[ ! -f "$1" ] || cat "$1"`, ".git/"+lfsObjectPath(oid))
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != oid {
		return errNoContent
	}
	return nil
}
