package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/patchbay/patchbay/internal/store"
)

// dirtyParameter asks for the uncommitted changes of a repository on the daemon's machine.
const dirtyParameter = "dirty"

// carryChanges brings the source's uncommitted changes into a fresh clone of
// base, if the workspace was created with dirty. It returns a note on what is left behind.
func (g *Git) carryChanges(ctx context.Context, w store.Workspace, st *stage, base string) (note string, err error) {
	wanted := w.Plan.Parameters[dirtyParameter] == "true"
	if protocol(w.Plan.Repo) != "file" || GitRoot(w.Plan.Repo) != w.Plan.Repo {
		return "", nil // A bare repository has no files to change.
	}
	source := sourceAt(w.Plan.Repo)
	paths, err := source.changedPaths(ctx)
	if !wanted {
		if len(paths) == 0 {
			return "", nil // Without dirty, a failure loses only the note.
		}
		return fmt.Sprintf("Uncommitted changes to %s were left behind in %s. To bring them, create the workspace with dirty.",
			english.Plural(len(paths), "file", ""), w.Plan.Repo), nil
	}
	if err != nil || len(paths) == 0 {
		return "", err
	}
	if head, _ := source.git(ctx, "rev-parse", "--quiet", "--verify", "HEAD"); head != base { // There is none before the first commit.
		return "", fmt.Errorf("the uncommitted changes in %s are to the commit %.12s, and the workspace starts from %.12s: leave out dirty or ref",
			w.Plan.Repo, head, base)
	}
	skipped, err := mirrorPaths(w.Plan.Repo, st.dir, paths)
	if err != nil {
		return "", fmt.Errorf("bring the uncommitted changes: %w", err)
	}
	if source.convertsLineEndings(ctx) {
		// The files may have come with CRLF, which would make each of their lines a change.
		if _, err := st.git(ctx, "config", "core.autocrlf", "input"); err != nil {
			return "", err
		}
	}
	g.records.appendLog(ctx, w.ID, "Brought uncommitted changes to "+english.Plural(len(paths)-len(skipped), "file", ""))
	if len(skipped) > 0 {
		note = printable(fmt.Sprintf("Changes in submodules and nested repositories were left behind: %.500s.", strings.Join(skipped, ", ")))
	}
	return note, nil
}

// convertsLineEndings reports whether git stores the checkout's CRLF as LF.
func (st *stage) convertsLineEndings(ctx context.Context) bool {
	setting, _ := st.git(ctx, "config", "core.autocrlf") // It may be unset.
	return slices.Contains([]string{"input", "true", "yes", "on", "1"}, strings.ToLower(setting))
}

// changedPaths lists what is modified, staged, deleted or new, without what git ignores.
func (st *stage) changedPaths(ctx context.Context) ([]string, error) {
	var out strings.Builder
	err := st.pipe(ctx, nil, &out, "status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
	var paths []string
	for _, entry := range splitPaths(out.String()) {
		paths = append(paths, filepath.Clean(entry[len("XY "):]))
	}
	slices.Sort(paths)
	return slices.Compact(paths), err
}

// mirrorPaths makes these paths under target what they are under source. It
// returns those that it skipped because they are repositories of their own.
func mirrorPaths(source, target string, paths []string) (skipped []string, err error) {
	from, err := os.OpenRoot(source)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	to, err := os.OpenRoot(target)
	if err != nil {
		return nil, err
	}
	defer to.Close()
	// A parent sorts before what is in it, so a file that became a folder is gone in time.
	for _, path := range paths {
		if checkoutIn(source, path) != "" && isRealDir(from, path) {
			skipped = append(skipped, path)
		} else if err := mirrorPath(from, to, path); err != nil {
			return nil, err
		}
	}
	return skipped, nil
}

func isRealDir(root *os.Root, path string) bool {
	info, err := root.Lstat(path)
	return err == nil && info.IsDir()
}

func mirrorPath(from, to *os.Root, path string) error {
	for dir := filepath.Dir(path); dir != "."; dir = filepath.Dir(dir) {
		if !isRealDir(from, dir) {
			// Git does not look through a file or a link that has taken a folder's place.
			if !isRealDir(to, dir) {
				return nil
			}
			return to.RemoveAll(dir)
		}
	}
	if err := to.RemoveAll(path); err != nil {
		return err
	}
	info, err := from.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := cmp.Or(err, to.MkdirAll(filepath.Dir(path), 0o777)); err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		link, err := from.Readlink(path)
		if err != nil {
			return err
		}
		return to.Symlink(link, path)
	case 0:
		return copyFile(from, to, path, info.Mode().Perm())
	}
	return nil
}

// copyFile copies a regular file to a path at which there is nothing yet.
func copyFile(from, to *os.Root, path string, mode fs.FileMode) error {
	content, err := from.Open(path)
	if err != nil {
		return err
	}
	defer content.Close()
	copied, err := to.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, content)
	return errors.Join(err, copied.Close())
}
