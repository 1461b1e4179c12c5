package clients

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/config"
)

// These errors mark an entry that is sound, but that has nothing to import.
var (
	errExtension = errors.New("is run by a Zed extension, which has no command to copy")
	errSwitch    = errors.New("only switches off a server that is defined elsewhere")
)

// An Entry is one server in a client's file.
type Entry struct {
	File   File
	Name   string // It is the name that the file has.
	Server config.Server
	// Notes say what could not be carried over, and what the user has yet to do.
	Notes []string
	// MustStay says why the client must keep the entry even if Patchbay has a copy.
	MustStay string
	// Err says why the entry cannot be used at all.
	Err error

	path    []string // It leads to the entry within its file.
	raw     jsontext.Value
	project string // It is the only project that has the entry, if any.
	dialect Client // It is the client in whose terms the entry is written.
	// permissions are the client's rules for the server's tools.
	permissions []permission
}

// SkipReason says why a sound entry is not one to import into the Patchbay at
// url, or returns "".
func (e *Entry) SkipReason(url string) string {
	slug, _ := config.Slug(e.Name)
	switch {
	case slug == config.Self || e.Server.IsPatchbay() || e.Server.IsAt(url):
		return "is Patchbay itself"
	case errors.Is(e.Err, errExtension), errors.Is(e.Err, errSwitch):
		return e.Err.Error()
	}
	return ""
}

func (e *Entry) note(format string, args ...any) {
	e.Notes = appendNew(e.Notes, fmt.Sprintf(format, args...))
}

const notCarriedOver = "not carried over: "

// noteDropped names a setting that Patchbay has no place for.
func (e *Entry) noteDropped(format string, args ...any) { e.note(notCarriedOver+format, args...) }

// noteNeeded names a setting that Patchbay has no place for, and without which
// its copy cannot take the place of the client's entry.
func (e *Entry) noteNeeded(format string, args ...any) {
	e.MustStay = notCarriedOver + fmt.Sprintf(format, args...)
	e.Notes = appendNew(e.Notes, e.MustStay)
}

// Entries reads the file's servers, each with all that the client's other
// settings say about it.
func (f File) Entries() ([]Entry, error) {
	document, err := readDocument(f.Path)
	if err != nil {
		return nil, err
	}
	entries, err := f.entriesIn(document)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	f.applySurroundings(entries, document)
	return entries, nil
}

// entriesIn returns the servers of a document, each as its entry alone has it.
func (f File) entriesIn(document jsontext.Value) ([]Entry, error) {
	var entries []Entry
	add := func(dialect Client, path []string, servers object, project string) {
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			if servers[name].Kind() != '{' {
				continue
			}
			e := Entry{File: f, Name: name, path: append(slices.Clone(path), name), raw: servers[name], project: project, dialect: dialect}
			e.convert(e.raw)
			entries = append(entries, e)
		}
	}
	root := asObject(document)
	for _, dialect := range f.dialects(root) {
		kind := root[dialect.serversKey].Kind()
		if root[dialect.serversKey] != nil && kind != '{' && kind != 'n' {
			return nil, fmt.Errorf("%q must be an object with one member for each server", dialect.serversKey)
		}
		path, servers := dialect.serversIn(root)
		add(dialect, path, servers, f.Project)
	}
	projects := asObject(root["projects"]) // Only Claude Code keeps servers there.
	for _, dir := range slices.Sorted(maps.Keys(projects)) {
		add(claudeCode, []string{"projects", dir, "mcpServers"}, asObject(valueAt(projects[dir], "mcpServers")), filepath.Clean(dir))
	}
	return entries, nil
}

// dialects returns the clients in whose terms the file is read. Where its place
// does not tell, the member that holds the servers does.
func (f File) dialects(root object) []Client {
	if f.Client.Name != "" {
		return []Client{f.Client}
	}
	common := unknownClient
	if root["projects"] != nil {
		common = claudeCode
	}
	return []Client{common, vscode, codex, zed, opencode}
}

// serversIn returns where a client's document has its servers, and those.
// OpenCode 2 has moved them one level down, and Copilot also takes them at the top.
func (c Client) serversIn(root object) ([]string, object) {
	key := c.serversKey
	isServer := func(v jsontext.Value) bool { return valueAt(v, "command") != nil || valueAt(v, "url") != nil }
	if c.Name == copilot.Name && root[key] == nil && slices.ContainsFunc(slices.Collect(maps.Values(root)), isServer) {
		return nil, root
	}
	servers := asObject(root[key])
	nested := asObject(servers["servers"])
	if key == opencode.serversKey && nested != nil && nested["type"].Kind() != '"' {
		return []string{key, "servers"}, nested
	}
	return []string{key}, servers
}

// appendNew appends the items that the list does not have yet.
func appendNew(list []string, items ...string) []string {
	list = slices.Clip(list)
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
