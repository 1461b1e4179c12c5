package clients

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// A draft is one of a client's files with changes that are not saved yet.
type draft struct {
	file     File
	text     []byte
	document jsontext.Value // It is text as plain JSON.
	original []byte         // It is the file as it was stored, or nil if there was none.
	encoding textfile.Encoding
}

// openDraft opens a file for changes. A file that does not exist is empty.
func openDraft(f File) (*draft, error) {
	data, err := readFile(f.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	text, encoding := textfile.Decode(data)
	d := &draft{file: f, original: data, encoding: encoding}
	return d, d.update(text, nil)
}

// update takes the result of an edit, if that still parses.
func (d *draft) update(text []byte, err error) error {
	var document jsontext.Value
	if err == nil {
		document, err = parseDocument(d.file.Path, text)
	}
	if err != nil {
		return d.refuse(err)
	}
	d.text, d.document = text, document
	return nil
}

func (d *draft) refuse(cause error) error {
	return fmt.Errorf("%s was left as it is: %w", d.file.Path, cause)
}

// entries returns the servers that the draft has now.
func (d *draft) entries() ([]Entry, error) {
	entries, err := d.file.entriesIn(d.document)
	if err != nil {
		return nil, d.refuse(err)
	}
	return entries, nil
}

// remove takes out the member or table at a path.
func (d *draft) remove(path []string) error {
	if !isTOML(d.file.Path) {
		return d.update(removeMember(d.text, path))
	}
	text := removeTOML(d.text, path)
	if bytes.Equal(text, d.text) {
		return d.refuse(errInline)
	}
	return d.update(text, nil)
}

// set gives the member or key at a path a value, which is plain JSON.
func (d *draft) set(path []string, value jsontext.Value) error {
	if !isTOML(d.file.Path) {
		return d.update(setMember(d.text, path, value, ""))
	}
	err := d.update(setTOML(d.text, path, value), nil)
	if err != nil {
		return d.refuse(errInline)
	}
	return nil
}

// diff returns the changes as a unified diff. It shows no unchanged line, since
// that may hold a key, and masks the keys in the lines that it removes or adds.
func (d *draft) diff() string {
	before, _ := textfile.Decode(d.original)
	edits := udiff.Lines(string(before), string(d.text))
	diff, _ := udiff.ToUnified(d.file.Path, d.file.Path, string(before), edits, 0) // The edits fit.
	// Both texts have been parsed before.
	oldDocument, _ := parseDocument(d.file.Path, before)
	oldEntries, _ := d.file.entriesIn(oldDocument)
	newEntries, _ := d.file.entriesIn(d.document)
	for _, e := range slices.Concat(oldEntries, newEntries) {
		for _, key := range NewServer(nil, Server{Name: e.Name, Entry: e.Server}).Keys {
			inJSON := strings.Trim(string(encode(key)), `"`)
			diff = strings.NewReplacer(inJSON, "…", key, "…", url.QueryEscape(key), "…").Replace(diff)
		}
	}
	return diff
}

func (d *draft) stored() []byte { return d.encoding.Encode(d.text) }

func (d *draft) isChanged() bool { return !bytes.Equal(d.stored(), d.original) }

// checkUntouched fails if another program has written the file since it was opened.
func (d *draft) checkUntouched() error {
	now, _ := readFile(d.file.Path)
	if !bytes.Equal(now, d.original) {
		return fmt.Errorf("%s changed in the meantime and was left as it is; run the command again", d.file.Path)
	}
	return nil
}

// save replaces the file in one step, through any symbolic link and with its permissions.
func (d *draft) save() error {
	path := d.file.Path
	if d.original == nil {
		mode := fs.FileMode(0o600)
		if d.file.Project != "" {
			mode = 0o644
		}
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if err != nil {
			return err
		}
		return textfile.Write(path, d.stored(), mode)
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return textfile.Write(path, d.stored(), info.Mode().Perm())
}

// backUp copies the file as it was, and returns the copy's path, or "" if there
// was no file. It never overwrites an earlier backup, which may be the only copy of a key.
func (d *draft) backUp() (string, error) {
	if d.original == nil {
		return "", nil
	}
	path := d.file.Path + ".patchbay.bak"
	for n := 2; ; n++ {
		old, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, textfile.Write(path, d.original, 0o600)
		}
		if err != nil || bytes.Equal(old, d.original) {
			return path, err
		}
		path = fmt.Sprintf("%s.patchbay.%d.bak", d.file.Path, n)
	}
}
