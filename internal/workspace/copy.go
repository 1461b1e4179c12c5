package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/patchbay/patchbay/internal/store"
)

// copyIgnored brings the files that a template's "copy" names from the source
// repository into a fresh clone. What cannot be copied is only logged, since
// the same template may serve repositories that lack it.
func (g *Git) copyIgnored(ctx context.Context, w store.Workspace, st *stage) {
	for _, pattern := range specOf(w).Template.Copy {
		copied, err := st.copyIgnored(ctx, w.Plan.Repo, pattern)
		if copied > 0 {
			g.records.appendLog(ctx, w.ID, fmt.Sprintf("Copied %s: %s", pattern, english.Plural(copied, "file", "")))
		}
		if err != nil {
			g.records.appendLog(ctx, w.ID, err.Error())
		}
	}
}

// copyIgnored copies the files that fit a path or a glob and that the source ignores,
// and counts them. Links lead out of neither the source nor the clone, because a
// repository's content chooses them.
func (st *stage) copyIgnored(ctx context.Context, source, pattern string) (copied int, _ error) {
	notCopied := func(name string, cause error) error { return fmt.Errorf("%s was not copied: %w", name, cause) }
	names, err := ignoredFiles(ctx, source, pattern)
	if err != nil {
		return 0, notCopied(pattern, err)
	}
	isIgnored, err := st.ignore(ctx, names)
	if err != nil {
		return 0, notCopied(pattern, err)
	}
	from, err := os.OpenRoot(source)
	if err != nil {
		return 0, notCopied(pattern, err)
	}
	defer from.Close()
	to, err := os.OpenRoot(st.dir)
	if err != nil {
		return 0, notCopied(pattern, err)
	}
	defer to.Close()

	var failures []error
	for _, name := range names {
		err := errors.New("the workspace's git would not ignore it, so it could be committed")
		if isIgnored[name] {
			err = copyRegularFile(from, to, name)
		}
		if err != nil {
			failures = append(failures, notCopied(name, err))
		}
	}
	const maxLogged = 10
	return len(names) - len(failures), errors.Join(failures[:min(len(failures), maxLogged)]...)
}

// ignoredFiles lists the files of a checkout that git ignores there and that fit a pattern. It returns at least one.
func ignoredFiles(ctx context.Context, source, pattern string) ([]string, error) {
	if protocol(source) != "file" {
		return nil, errors.New("the repository is not on the daemon's machine")
	}
	var listed strings.Builder
	pathspec := ":(glob)" + filepath.ToSlash(pattern)
	err := sourceAt(source).pipe(ctx, nil, &listed, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", pathspec)
	if err == nil && listed.Len() == 0 {
		err = errors.New("the repository has no such file that git ignores")
	}
	return splitPaths(listed.String()), err
}

// escapeIgnorePattern makes a path stand for itself in a file of patterns to ignore.
var escapeIgnorePattern = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?").Replace

// ignore makes a clone ignore files that the source ignores only by its user's own
// settings, which the workspace lacks. It returns the files that are ignored in the end.
func (st *stage) ignore(ctx context.Context, names []string) (isIgnored map[string]bool, _ error) {
	isIgnored = st.checkIgnore(ctx, names)
	uncovered := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return isIgnored[name] })
	if len(uncovered) == 0 {
		return isIgnored, nil
	}
	exclude := filepath.Join(st.dir, ".git", "info", "exclude")
	patterns, _ := os.ReadFile(exclude) // A fresh clone has none.
	for _, name := range uncovered {
		patterns = fmt.Appendf(patterns, "/%s\n", escapeIgnorePattern(name))
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(exclude), 0o777), os.WriteFile(exclude, patterns, 0o666)); err != nil {
		return nil, err
	}
	return st.checkIgnore(ctx, names), nil
}

// checkIgnore returns those of some files that git ignores in the stage.
func (st *stage) checkIgnore(ctx context.Context, names []string) map[string]bool {
	var listed strings.Builder
	_ = st.pipe(ctx, strings.NewReader(strings.Join(names, "\x00")+"\x00"), &listed, "check-ignore", "-z", "--stdin") // It fails if there are none.
	isIgnored := map[string]bool{}
	for _, name := range splitPaths(listed.String()) {
		isIgnored[name] = true
	}
	return isIgnored
}

// copyRegularFile copies a file, or the one that a link leads to, and makes its folder.
func copyRegularFile(from, to *os.Root, name string) error {
	info, err := from.Stat(name)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	if err := to.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return copyFile(from, to, name, info.Mode().Perm())
}
