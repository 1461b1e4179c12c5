package patch

import (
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

// A Version is one state of some work that goes on, as a patch from where the work began.
type Version struct {
	// Name is the same for all versions of the work.
	Name, Text string
	// Start is an earlier version, which a checkout may have although it was never applied there.
	Start string
}

// A Result says what applying a patch has left for a person to do.
type Result struct {
	Conflicts []Conflict `json:"conflicts"`
	// LeftOver are the files that an earlier version of the patch changed, and this one does not. They stay as they are.
	LeftOver []string `json:"left_over,omitempty"`
}

// Apply merges a patch into the files of the checkout that dir is in, uncommitted
// changes included. It leaves the index and HEAD alone. Where the two conflict,
// both are kept: between markers, or else with the patch's side in a file beside.
//
// The checkout remembers the version. When a later one is applied, that
// replaces the earlier one's changes and does not conflict with them.
func Apply(ctx context.Context, dir string, version Version) (Result, error) {
	scratch, err := os.MkdirTemp("", "patchbay-apply")
	if err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(scratch)
	// Run in a folder below the top, git would skip the rest of the patch without a word.
	located, err := checkout{ctx: ctx, dir: dir}.git("", "rev-parse", "--show-toplevel", "--absolute-git-dir")
	if err != nil {
		return Result{}, fmt.Errorf("%s is not in a git checkout: %w", dir, err)
	}
	top, gitDir, _ := strings.Cut(strings.TrimSuffix(located, "\n"), "\n")
	if unmerged, _ := (checkout{ctx: ctx, dir: top}).unmerged(); unmerged != nil {
		return Result{}, fmt.Errorf("%s has a conflict that is not resolved yet; finish or abort that merge first", unmerged[0])
	}
	c := checkout{ctx: ctx, dir: top, index: filepath.Join(scratch, "index")}

	record := filepath.Join(gitDir, "patchbay-applied", filepath.Base(version.Name)+".diff")
	recorded, _ := os.ReadFile(record) // There is none the first time.
	files, earlier := Parse(version.Text), Parse(cmp.Or(string(recorded), version.Start))
	if err := c.stage(slices.Concat(files, earlier)); err != nil {
		return Result{}, err
	}
	leftOver := c.undoReplaced(earlier, files)
	var refused []File
	for _, batch := range inOrder(files) {
		refused = append(refused, c.applyWhatFits(batch)...)
	}
	conflicts, err := c.settle(files, refused)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(record), 0o777)
	}
	if err == nil {
		err = os.WriteFile(record, []byte(version.Text), 0o666)
	}
	return Result{Conflicts: conflicts, LeftOver: leftOver}, err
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

func (c checkout) lstat(path string) (fs.FileInfo, error) {
	return os.Lstat(filepath.Join(c.dir, path))
}

// stage puts the files that a patch touches into the index as they now are, since git merges only with the index.
func (c checkout) stage(files []File) error {
	_, _ = c.git("", "read-tree", "HEAD") // A new repository has no commit, and then the index starts empty.
	var present, absent strings.Builder
	for _, f := range files {
		for _, path := range []string{f.OldPath, f.Path} {
			if !filepath.IsLocal(path) {
				return fmt.Errorf("the patch names %q, which is outside the checkout", path)
			}
			if info, err := c.lstat(path); err == nil && !info.IsDir() {
				present.WriteString(path + "\x00")
			} else {
				absent.WriteString(path + "\x00")
			}
		}
	}
	if _, err := c.git(absent.String(), "update-index", "--force-remove", "-z", "--stdin"); err != nil {
		return err
	}
	_, err := c.git(present.String(), "update-index", "--add", "--replace", "-z", "--stdin")
	return err
}

// undoReplaced takes back each part of an earlier patch that the new one has another
// version of, unless its lines have changed since. It returns the paths that only the earlier one has.
func (c checkout) undoReplaced(earlier, files []File) (leftOver []string) {
	byOldPath := map[string][]File{}
	for _, f := range files {
		byOldPath[f.OldPath] = append(byOldPath[f.OldPath], f)
	}
	for _, old := range slices.Backward(earlier) {
		replacesOld := func(f File) bool { return f.Text != old.Text && f.sharesStartWith(old) }
		if versions := byOldPath[old.OldPath]; versions == nil {
			leftOver = append(leftOver, old.Path)
		} else if slices.ContainsFunc(versions, replacesOld) {
			_, _ = c.git(old.Text, "apply", "--reverse", "--index", "--whitespace=nowarn") // What does not fit is merged like any other change.
		}
	}
	slices.Sort(leftOver)
	return slices.Compact(leftOver)
}

// inOrder groups files into deletions, renames and the rest, since each group can free a name that the next one takes.
func inOrder(files []File) [][]File {
	var deleted, renamed, others []File
	for _, f := range files {
		switch {
		case f.IsDeleted:
			deleted = append(deleted, f)
		case f.isRename():
			renamed = append(renamed, f)
		default:
			others = append(others, f)
		}
	}
	return [][]File{deleted, renamed, others}
}

// applyWhatFits returns the files that git cannot merge. git changes nothing if there is one, so they are found by halving.
func (c checkout) applyWhatFits(files []File) (refused []File) {
	switch half := len(files) / 2; {
	case len(files) == 0 || c.applyAll(files):
		return nil
	case half == 0:
		return files
	default:
		return slices.Concat(c.applyWhatFits(files[:half]), c.applyWhatFits(files[half:]))
	}
}

// applyAll reports whether git has applied the files, be it with conflicts.
func (c checkout) applyAll(files []File) bool {
	method := "--3way"
	var text strings.Builder
	for _, f := range files {
		if c.isInTheWay(f) {
			return false
		}
		// A merge would write its markers into a link's target.
		if info, err := c.lstat(f.OldPath); f.isLink || err == nil && info.Mode()&fs.ModeSymlink != 0 {
			method = "--index"
		}
		text.WriteString(f.Text)
	}
	if _, err := c.git(text.String(), "apply", method, "--whitespace=nowarn"); err == nil {
		return true
	}
	unmerged, _ := c.unmerged()
	return slices.ContainsFunc(files, func(f File) bool { return slices.Contains(unmerged, f.Path) })
}

// isInTheWay reports whether something in the checkout has the name that a file is to get. git would
// let a renamed file overwrite another, and finds a folder in its way only when it has done half its work.
func (c checkout) isInTheWay(f File) bool {
	if !f.IsNew && !f.isRename() || strings.HasPrefix(f.Path, f.OldPath+"/") {
		return false
	}
	info, err := c.lstat(f.Path)
	switch {
	case err != nil:
		return !errors.Is(err, fs.ErrNotExist) // A file has the name of one of its folders.
	case !info.IsDir():
		return f.isRename()
	}
	// A folder goes away if the renamed file is all that it holds.
	entries, _ := os.ReadDir(filepath.Join(c.dir, f.Path))
	return len(entries) != 1 || f.OldPath != f.Path+"/"+entries[0].Name()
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
