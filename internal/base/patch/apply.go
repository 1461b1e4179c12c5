package patch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Conflict is a file in which a patch and a checkout disagree.
type Conflict struct {
	Path string `json:"path"`
	// Detail says where each side's version now is.
	Detail string `json:"detail"`
}

// Apply merges a patch into the files of the checkout that dir is in, uncommitted
// changes included. It leaves the index and HEAD alone. Where the two conflict,
// both are kept: between markers, or else with the patch's side in a file beside.
func Apply(ctx context.Context, dir, text string) ([]Conflict, error) {
	scratch, err := os.MkdirTemp("", "patchbay-apply")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	c := checkout{ctx: ctx, dir: dir, index: filepath.Join(scratch, "index")}
	// Run in a folder below the top, git would skip the rest of the patch without a word.
	top, err := c.git("", "rev-parse", "--show-toplevel")
	if err != nil {
		return nil, fmt.Errorf("%s is not in a git checkout: %w", dir, err)
	}
	c.dir = strings.TrimSuffix(top, "\n")
	if unmerged, _ := (checkout{ctx: ctx, dir: c.dir}).unmerged(); unmerged != nil {
		return nil, fmt.Errorf("%s has a conflict that is not resolved yet; finish or abort that merge first", unmerged[0])
	}

	files := Parse(text)
	if err := c.stage(files); err != nil {
		return nil, err
	}
	var refused []File
	// git changes nothing if it cannot merge some file. The others are then applied one by one.
	if !c.apply(text) {
		for _, f := range files {
			if !c.apply(f.Text) {
				refused = append(refused, f)
			}
		}
	}
	return c.settle(files, refused)
}

// A checkout runs git on a working tree, with an index of its own unless index is empty.
type checkout struct {
	ctx        context.Context
	dir, index string
}

func (c checkout) git(stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(c.ctx, "git", append([]string{"-c", "rerere.enabled=false", "-c", "core.splitIndex=false"}, args...)...)
	cmd.Dir, cmd.Stdin = c.dir, strings.NewReader(stdin)
	cmd.Env = append(cmd.Environ(), "LC_ALL=C")
	if c.index != "" {
		cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+c.index)
	}
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = errors.New(strings.TrimSpace(string(exit.Stderr)))
	}
	return string(output), err
}

// stage puts the files that a patch touches into the index as they now are, since git merges only with the index.
func (c checkout) stage(files []File) error {
	_, _ = c.git("", "read-tree", "HEAD") // A new repository has no commit, and then the index starts empty.
	var paths strings.Builder
	for _, f := range files {
		for _, path := range []string{f.OldPath, f.Path} {
			if !filepath.IsLocal(path) {
				return fmt.Errorf("the patch names %q, which is outside the checkout", path)
			}
			if info, err := os.Lstat(filepath.Join(c.dir, path)); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
				paths.WriteString(path + "\x00")
			}
		}
	}
	_, err := c.git(paths.String(), "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
	return err
}

// apply reports whether git has applied a patch, be it with conflicts.
func (c checkout) apply(text string) bool {
	_, err := c.git(text, "apply", "--3way", "--whitespace=nowarn")
	if err == nil {
		return true
	}
	unmerged, _ := c.unmerged()
	return slices.ContainsFunc(Parse(text), func(f File) bool { return slices.Contains(unmerged, f.Path) })
}

// unmerged lists the paths that have a conflict in the index.
func (c checkout) unmerged() (paths []string, err error) {
	listed, err := c.git("", "ls-files", "--unmerged", "-z")
	for entry := range strings.SplitSeq(listed, "\x00") {
		if _, path, ok := strings.Cut(entry, "\t"); ok {
			paths = append(paths, path)
		}
	}
	return slices.Compact(paths), err
}

// settle describes the conflicts, and saves the patch's side of those that markers do not hold.
func (c checkout) settle(files, refused []File) (conflicts []Conflict, _ error) {
	unmerged, err := c.unmerged()
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(c.dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for _, f := range files {
		isRefused := slices.Contains(refused, f)
		if !isRefused && !slices.Contains(unmerged, f.Path) {
			continue
		}
		detail, err := c.keepBothSides(root, f, isRefused)
		if err != nil {
			return conflicts, fmt.Errorf("%s was not merged: %w", f.Path, err)
		} else if detail != "" {
			conflicts = append(conflicts, Conflict{Path: f.Path, Detail: detail})
		}
	}
	return conflicts, nil
}

// keepBothSides returns "" for a file that already is as the patch would have it.
func (c checkout) keepBothSides(root *os.Root, f File, isRefused bool) (detail string, err error) {
	_, missing := root.Lstat(f.Path)
	_, oldIsMissing := root.Lstat(f.OldPath)
	ours, _ := root.ReadFile(f.Path)
	onlyMoves := f.OldPath != f.Path && f.hunks == "" && !f.IsBinary
	switch {
	case f.IsDeleted && missing != nil, onlyMoves && missing == nil && oldIsMissing != nil:
		return "", nil
	case f.IsDeleted:
		return "the patch deletes it, but it has changed here, so it is kept", nil
	case !isRefused && !f.IsBinary && bytes.Contains(ours, []byte("<<<<<<< ours")):
		return "both versions are in the file, between markers", nil
	}
	theirs, err := c.versionIn(f)
	if err != nil {
		name, err := createBeside(root, f.Path, ".rej", f.Text)
		return "this repository lacks the version that the patch starts from, so the change is in " + name + "; fetch, and try again", err
	} else if missing == nil && theirs == string(ours) {
		return "", nil
	}
	name, err := createBeside(root, f.Path, ".theirs", theirs)
	return "it is left as it was here, and the patch's version is " + name, err
}

// versionIn returns a file as the patch leaves it, given the version that the patch was made from.
func (c checkout) versionIn(f File) (string, error) {
	c.index += ".theirs"
	defer os.Remove(c.index)
	if _, err := c.git(f.Text, "apply", "--build-fake-ancestor="+c.index); err != nil {
		return "", err
	}
	if _, err := c.git(f.Text, "apply", "--cached", "--whitespace=nowarn"); err != nil {
		return "", err
	}
	return c.git("", "cat-file", "--filters", ":0:"+f.Path)
}

// createBeside writes a new file whose name is a path's with a suffix, and a number if that
// is taken. If the path's folder is gone, or is none that may be written, the file goes to the top.
func createBeside(root *os.Root, path, suffix, content string) (name string, _ error) {
	inGit := slices.ContainsFunc(strings.Split(path, "/"), func(folder string) bool { return strings.EqualFold(folder, ".git") })
	if info, err := root.Stat(filepath.Dir(path)); err != nil || !info.IsDir() || inGit {
		path = filepath.Base(path)
	}
	name = path + suffix
	for n := 2; ; n++ {
		f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, fs.ErrExist) {
			name = fmt.Sprint(path, suffix, n)
			continue
		} else if err != nil {
			return name, err
		}
		_, err = f.WriteString(content)
		return name, cmp.Or(err, f.Close())
	}
}
