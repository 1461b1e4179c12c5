package patch

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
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

// settle describes the conflicts, and saves the patch's side of those that markers do not hold.
func (c checkout) settle(files, refused []File) ([]Conflict, error) {
	unmerged, err := c.unmerged()
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(c.dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	conflicts := []Conflict{}
	for i, f := range files {
		isRefused := slices.Contains(refused, f)
		// A file that becomes a link, or the reverse, is deleted and then added. The second part speaks for both.
		isAddedAgain := f.IsDeleted && i+1 < len(files) && files[i+1].Path == f.Path
		if !isRefused && !slices.Contains(unmerged, f.Path) || isAddedAgain {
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

// keepBothSides returns a conflict's detail, or "" for a file that already is as the patch would have it.
func (c checkout) keepBothSides(root *os.Root, f File, isRefused bool) (detail string, err error) {
	ours, exists := contentOf(root, f.Path)
	_, oldExists := contentOf(root, f.OldPath)
	keepsContent := f.hunks == "" && !f.IsBinary && !f.IsNew
	switch {
	case f.IsDeleted && !exists, keepsContent && f.isRename() && exists && !oldExists:
		return "", nil
	case f.IsDeleted:
		return "the patch deletes it, but it has changed here, so it is kept", nil
	case keepsContent && !oldExists:
		return "the patch only renames " + f.OldPath + " or changes its mode, and that file has been deleted here", nil
	case keepsContent && f.isRename():
		return "the patch gives this name to " + f.OldPath + ", but the name is taken here, so both are left as they were", nil
	case !isRefused && !f.IsBinary && strings.Contains(ours, "<<<<<<< ours"):
		return "both versions are in the file, between markers", nil
	}
	theirs, err := c.versionIn(f)
	if err != nil {
		name, err := createBeside(root, f.Path, ".rej", f.Text)
		return "this repository lacks the version that the patch starts from, so the change is in " + name + "; fetch, and try again", err
	} else if exists && theirs == ours {
		return "", nil
	}
	name, err := createBeside(root, f.Path, ".theirs", theirs)
	return "it is left as it was here, and the patch's version is " + name, err
}

// contentOf returns what git would store for a path: a file's content, or a link's target.
func contentOf(root *os.Root, path string) (content string, exists bool) {
	if target, err := root.Readlink(path); err == nil {
		return target, true
	}
	data, err := root.ReadFile(path)
	return string(data), err == nil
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
