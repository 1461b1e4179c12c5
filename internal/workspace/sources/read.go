package sources

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
)

// maxSupportFiles bounds the listing of a skill's folder.
const maxSupportFiles = 200

// A Document is a resource's text, or that of a skill's support file.
type Document struct {
	Path    string `json:"path"`
	Content string `json:"content"`
	// Files are a skill's support files.
	Files []string `json:"files,omitempty"`
}

// Read loads an instruction file or a skill on demand. ref is a resource's id
// or path, a skill's or a file's name, or the folder that a nested file governs. A file
// other than "" names a support file, which must be inside the skill's folder.
func (s *Snapshot) Read(ref, file string) (Document, error) {
	r, err := s.find(ref)
	switch {
	case err != nil:
		return Document{}, err
	case r.Status != OK:
		return Document{}, fault.Invalid.Errorf("%s is %s: %s", r.Source, r.Status, r.Error)
	case r.Kind == Skill:
		return r.readSkill(file)
	case file != "":
		return Document{}, fault.Invalid.Errorf("only skills have support files")
	case r.Scope == "":
		return Document{Path: r.Source, Content: r.Content}, nil
	}
	root, err := os.OpenRoot(filepath.Dir(r.target))
	if err != nil {
		return Document{}, readError(r.Source, err)
	}
	defer root.Close()
	text, _, err := readText(root.OpenFile, filepath.Base(r.target))
	return Document{Path: r.Source, Content: text}, readError(r.Source, err)
}

// find prefers a usable resource to one that it shadows.
func (s *Snapshot) find(ref string) (*Resource, error) {
	var match *Resource
	var skills []string
	for i := range s.Resources {
		r := &s.Resources[i]
		if r.Kind != Skill && r.Kind != InstructionFile {
			continue
		}
		named := path.Join(r.Scope, r.Name) == path.Clean(ref) || r.Scope == path.Clean(ref)
		if (named || r.ID == ref || r.Source == ref) && (match == nil || match.Status != OK) {
			match = r
		}
		if r.Kind == Skill && r.Status == OK {
			skills = append(skills, r.Name)
		}
	}
	if match == nil {
		return nil, fault.NotFound.Errorf("there is no skill or instruction file %q; the skills are [%s]", ref, strings.Join(skills, ", "))
	}
	return match, nil
}

func (r *Resource) readSkill(file string) (Document, error) {
	// The folder of the real file: that is the one that was checked for bounds.
	dir := filepath.Dir(r.target)
	if filepath.Base(r.target) != skillFile {
		// A link to some other document has no folder of its own to offer.
		if file != "" {
			return Document{}, readError(file, fs.ErrNotExist)
		}
		return Document{Path: r.Source, Content: r.Content}, nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Document{}, readError(dir, err)
	}
	defer root.Close()
	if file != "" {
		if !filepath.IsLocal(file) || isConfig(file) {
			return Document{}, fault.Invalid.Errorf("%q is not a support file; give a path inside the skill's folder", file)
		}
		text, _, err := readText(root.OpenFile, file)
		return Document{Path: filepath.Join(dir, file), Content: text}, readError(file, err)
	}

	doc := Document{Path: r.Source, Content: r.Content}
	err = fs.WalkDir(root.FS(), ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case len(doc.Files) == maxSupportFiles:
			return fs.SkipAll
		case err != nil || name == "." || name == skillFile:
		case e.IsDir() && (e.Name()[0] == '.' || e.Name() == "node_modules"):
			return fs.SkipDir
		case !e.IsDir() && e.Name()[0] != '.':
			doc.Files = append(doc.Files, strings.ToValidUTF8(name, "\uFFFD"))
		}
		return nil
	})
	return doc, err
}

func readError(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fault.NotFound.Errorf("there is no file %q", name)
	}
	return fault.Invalid.Errorf("%s: %w", name, cause(err))
}
