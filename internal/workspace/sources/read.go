package sources

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/base/fault"
)

// maxSupportFiles bounds the listing of a skill's folder.
const maxSupportFiles = 200

// A Query selects a page of a document.
type Query struct {
	// Name is a resource's id or path, a skill's or a file's name, or the folder that a nested file governs.
	Name string
	// File, if it is set, is a support file, which must be inside the skill's folder.
	File string
	// Offset is 0, or the NextOffset of the page before.
	Offset int64
}

// A Document is a page of a resource's text, or of that of a skill's support file.
type Document struct {
	Path    string `json:"path"`
	Content string `json:"content"`
	// Files are a skill's support files.
	Files []string `json:"files,omitempty"`
	// NextOffset is where the next page starts. The last page has none.
	NextOffset int64 `json:"next_offset,omitempty"`
	// Manual says that only a person may ask for the document.
	Manual bool `json:"manual,omitempty"`
}

// Read loads an instruction file or a skill on demand, in pages of at most [MaxResourceBytes].
func (s *Snapshot) Read(q Query) (Document, error) {
	r, err := s.find(q.Name)
	if err != nil {
		return Document{}, err
	}
	if r.Status != OK && (r.Status != Oversize || r.Size > MaxDocumentBytes) {
		return Document{}, fault.Invalid.Errorf("%s is %s: %s", r.Source, r.Status, r.Error)
	}
	// The folder of the real file is the one that was checked for bounds.
	root, err := os.OpenRoot(filepath.Dir(r.target))
	if err != nil {
		return Document{}, readError(r.Source, err)
	}
	defer root.Close()
	var whole Document
	if q.File == "" {
		whole, err = r.readOwnText(root)
	} else {
		whole, err = r.readSupportFile(root, q.File)
	}
	if err != nil {
		return Document{}, err
	}
	return whole.page(q.Offset)
}

// ReadWhole joins all the pages of a document, which readPage gives by their offsets.
func ReadWhole(readPage func(offset int64) (Document, error)) (Document, error) {
	// Decoding at most triples a file's size, so only a faulty agent sends more pages than this.
	const maxPages = 2 * 3 * MaxDocumentBytes / MaxResourceBytes
	whole, err := readPage(0)
	for pages := 1; err == nil && whole.NextOffset > 0 && pages <= maxPages; pages++ {
		var page Document
		page, err = readPage(whole.NextOffset)
		whole.Content += page.Content
		whole.NextOffset = page.NextOffset
	}
	return whole, err
}

// page cuts a document after the last whole line that fits, or else after the last whole character.
func (d Document) page(offset int64) (Document, error) {
	if offset < 0 || offset > int64(len(d.Content)) || offset < int64(len(d.Content)) && !utf8.RuneStart(d.Content[offset]) {
		return Document{}, fault.Invalid.Errorf("%s has no page at offset %d; give 0, or the next_offset of the page before", d.Path, offset)
	}
	d.Content = d.Content[offset:]
	if offset > 0 {
		d.Files = nil
	}
	if len(d.Content) > MaxResourceBytes {
		d.Content = d.Content[:MaxResourceBytes]
		if end := strings.LastIndexByte(d.Content, '\n'); end >= 0 {
			d.Content = d.Content[:end+1]
		}
		d.Content = strings.ToValidUTF8(d.Content, "")
		d.NextOffset = offset + int64(len(d.Content))
	}
	return d, nil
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
		named := r.Path() == path.Clean(ref) || r.Scope == path.Clean(ref)
		if (named || r.ID == ref || r.Source == ref) && (match == nil || match.Status != OK) {
			match = r
		}
		if r.Kind == Skill && r.Status == OK && r.Trigger != Manual {
			skills = append(skills, r.Name)
		}
	}
	if match == nil {
		return nil, fault.NotFound.Errorf("there is no skill or instruction file %q; the skills are [%s]", ref, strings.Join(skills, ", "))
	}
	return match, nil
}

// ownsFolder reports whether r is a skill with a folder of its own. A link to some other document has none.
func (r *Resource) ownsFolder() bool {
	return r.Kind == Skill && strings.EqualFold(filepath.Base(r.target), skillFile)
}

func (r *Resource) readOwnText(root *os.Root) (Document, error) {
	doc := Document{Path: r.Source, Content: r.Content, Manual: r.Trigger == Manual}
	if doc.Content == "" {
		text, _, err := readText(root.OpenFile, filepath.Base(r.target), MaxDocumentBytes)
		if err == nil && r.hasFrontMatter {
			_, text, err = splitFrontMatter(text)
		}
		if err != nil {
			return Document{}, readError(r.Source, err)
		}
		doc.Content = text
	}
	if !r.ownsFolder() {
		return doc, nil
	}
	err := fs.WalkDir(root.FS(), ".", func(name string, e fs.DirEntry, err error) error {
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

func (r *Resource) readSupportFile(root *os.Root, file string) (Document, error) {
	switch {
	case r.Kind != Skill:
		return Document{}, fault.Invalid.Errorf("only skills have support files")
	case !r.ownsFolder():
		return Document{}, readError(file, fs.ErrNotExist)
	case !filepath.IsLocal(file) || isConfig(file):
		return Document{}, fault.Invalid.Errorf("%q is not a support file; give a path inside the skill's folder", file)
	}
	text, _, err := readText(root.OpenFile, file, MaxDocumentBytes)
	isTheSkillItself := strings.EqualFold(filepath.Clean(file), skillFile)
	return Document{Path: filepath.Join(root.Name(), file), Content: text, Manual: isTheSkillItself && r.Trigger == Manual}, readError(file, err)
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
