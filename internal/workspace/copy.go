package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/patchbay/patchbay/internal/store"
)

// copyIgnored brings the files that a template's "copy" names from the source
// repository into a fresh clone. One that cannot be copied is only logged, since
// the same template may serve repositories that lack it.
func (g *Git) copyIgnored(ctx context.Context, w store.Workspace, st *stage) {
	for _, name := range specOf(w).Template.Copy {
		note := "Copied " + name
		if err := st.copyIgnored(ctx, w.Plan.Repo, name); err != nil {
			note = fmt.Sprintf("%s was not copied: %v", name, err)
		}
		g.records.appendLog(ctx, w.ID, note)
	}
}

// copyIgnored copies one file. Links lead out of neither the source nor the
// clone, because a repository's content chooses them.
func (st *stage) copyIgnored(ctx context.Context, source, name string) error {
	if protocol(source) != "file" {
		return errors.New("the repository is not on the daemon's machine")
	}
	if _, err := st.git(ctx, "check-ignore", "--quiet", "--", name); err != nil {
		return errors.New("the repository's .gitignore does not cover it, so it could be committed")
	}
	from, err := os.OpenRoot(source)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat(name)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	to, err := os.OpenRoot(st.dir)
	if err != nil {
		return err
	}
	defer to.Close()
	if err := to.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return copyFile(from, to, name, info.Mode().Perm())
}
