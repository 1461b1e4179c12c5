package clients

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/config"
)

// A Launch is how a client starts Patchbay.
type Launch struct {
	Command string
	Args    []string
	Env     map[string]string
}

// A Draft is a client's file with changes that are not saved yet.
type Draft struct {
	File     File
	Entries  []Entry // as of the last change
	text     []byte
	original []byte // as stored; nil if there was no file
	encoding textfile.Encoding
}

// Edit opens the file for changes. A file that does not exist is empty.
func (f File) Edit() (*Draft, error) {
	data, err := f.load()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	d := &Draft{File: f, original: data}
	text, encoding := textfile.Decode(data)
	d.encoding = encoding
	return d, d.update(text, nil)
}

// update takes the result of an edit, if that still parses.
func (d *Draft) update(text []byte, err error) error {
	var entries []Entry
	if err == nil {
		entries, err = d.File.parse(text)
	}
	if err != nil {
		return fmt.Errorf("%s was left as it is: %w", d.File.Path, err)
	}
	d.text, d.Entries = text, entries
	return nil
}

// Diff returns the changes as a unified diff. It shows no unchanged line, since
// that may hold a key, and masks the keys in the lines that it removes.
func (d *Draft) Diff() string {
	before, _ := textfile.Decode(d.original)
	diff, _ := udiff.ToUnified(d.File.Path, d.File.Path, string(before), udiff.Lines(string(before), string(d.text)), 0) // The edits fit.
	entries, _ := d.File.parse(before)                                                                                   // It has been parsed before.
	for _, e := range entries {
		s, _ := Place(nil, e.Name, "", e.Server)
		for _, key := range s.Keys {
			diff = strings.ReplaceAll(diff, key, "…")
		}
	}
	return diff
}

// Changed reports whether saving would change the file.
func (d *Draft) Changed() bool { return !bytes.Equal(d.encoding.Encode(d.text), d.original) }

// Add makes the client start Patchbay. An entry that already does is kept with
// its name and options, unless works says that its program is gone.
func (d *Draft) Add(l Launch, works func(command string) bool) error {
	for _, e := range d.Entries {
		switch {
		case e.path[0] == "projects":
		case e.Server.Command == l.Command && slices.Contains(e.Server.Args, "mcp"), e.Server.IsPatchbay() && works(e.Server.Command):
			return nil
		case e.Server.IsPatchbay():
			l.Args = strs(e.Server.Args)
			if err := d.Remove(e); err != nil {
				return err
			}
		case e.Name == config.Self:
			return d.update(nil, fmt.Errorf("its entry %q is not `patchbay mcp`; rename or delete that entry first", e.Name))
		}
	}
	doc, err := d.File.document(d.text)
	if err != nil {
		return err
	}
	path, _ := serversPath(doc, d.File.Client.key)
	path = append(path, config.Self)
	if d.File.isTOML() {
		if d.update(appendTOML(d.text, path, l), nil) != nil {
			return d.update(nil, errInline)
		}
		return nil
	}
	value, err := d.File.Client.entry(l)
	if err != nil {
		return err
	}
	return d.update(insertJSON(d.text, path, value))
}

var errInline = errors.New("it has mcp_servers as an inline table; write each server as [mcp_servers.NAME]")

// entry returns l as the client writes a local server.
func (c Client) entry(l Launch) ([]byte, error) {
	if c.Name == "opencode" {
		return json.Marshal(struct {
			Type        string            `json:"type"`
			Command     []string          `json:"command"`
			Environment map[string]string `json:"environment,omitempty"`
		}{"local", append([]string{l.Command}, l.Args...), l.Env}, json.Deterministic(true))
	}
	e := struct {
		Type    string            `json:"type,omitempty"`
		Command string            `json:"command"`
		Args    []string          `json:"args"`
		Env     map[string]string `json:"env,omitempty"`
	}{"", l.Command, l.Args, l.Env}
	if c.Name == "claude-code" || c.Name == "vscode" {
		e.Type = "stdio"
	}
	return json.Marshal(e, json.Deterministic(true))
}

// Remove takes one of the draft's entries out.
func (d *Draft) Remove(e Entry) error {
	if !d.File.isTOML() {
		return d.update(removeJSON(d.text, e.path))
	}
	text, err := removeTOML(d.text, e.path)
	if err == nil && bytes.Equal(text, d.text) {
		err = errInline
	}
	return d.update(text, err)
}

// RemovePatchbay takes out every entry that starts Patchbay.
func (d *Draft) RemovePatchbay() error {
	for _, e := range d.Entries {
		if e.Server.IsPatchbay() || e.Name == config.Self && slices.Contains(e.Server.Args, "mcp") {
			if err := d.Remove(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// Save replaces the file in one step, through any symbolic link and with its
// permissions. It returns the path of the backup, if there was a file to back up.
func (d *Draft) Save() (backup string, err error) {
	path, mode := d.File.Path, fs.FileMode(0o600)
	if now, _ := d.File.load(); !bytes.Equal(now, d.original) {
		return "", fmt.Errorf("%s changed in the meantime and was left as it is; run the command again", path)
	}
	if d.original == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
		if d.File.Project != "" {
			mode = 0o644
		}
	} else {
		var info fs.FileInfo
		if info, err = os.Stat(path); err != nil {
			return "", err
		}
		mode = info.Mode().Perm()
		if backup, err = d.backUp(); err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
	}
	if err != nil {
		return "", err
	}
	return backup, textfile.Write(path, d.encoding.Encode(d.text), mode)
}

// backUp never overwrites an earlier backup, which may be the only copy of a key.
func (d *Draft) backUp() (string, error) {
	path := d.File.Path + ".patchbay.bak"
	for n := 2; ; n++ {
		old, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, textfile.Write(path, d.original, 0o600)
		}
		if err != nil || slices.Equal(old, d.original) {
			return path, err
		}
		path = fmt.Sprintf("%s.patchbay.%d.bak", d.File.Path, n)
	}
}

func strs(texts []config.Text) []string {
	s := make([]string, len(texts))
	for i, t := range texts {
		s[i] = string(t)
	}
	return s
}
