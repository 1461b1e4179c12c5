package clients

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/textfile"
)

// A settingsFile is one of a client's files, or the part of one, that may bear
// on its servers.
type settingsFile struct {
	path    string
	at      []string // It leads to content within the file.
	content jsontext.Value
	err     error  // It says why there is no content.
	project string // It is the only project that the settings are for, if any.
	managed bool   // It is set for an administrator's file, which is never changed.
}

// surroundings are all of a client's files that may bear on one of them.
type surroundings struct {
	settings []settingsFile
	// projects are those that the client is known to have been used in.
	projects []string
	// entries are those of the user's files and of those projects.
	entries []Entry
	// scripted are the hooks and agents that may name a server's tools.
	scripted []scriptedFile
}

type scriptedFile struct {
	File
	text []byte
}

// applySurroundings completes a file's entries with what the client's other
// files, and the rest of the file's own document, say about them.
func (f File) applySurroundings(entries []Entry, document jsontext.Value) {
	if len(entries) == 0 {
		return
	}
	around := f.readSurroundings(entries, document)
	for i := range entries {
		e := &entries[i]
		e.layerOn(around.entries)
		if e.Err != nil {
			continue
		}
		e.giveWayTo(around)
		e.Err = e.applySettings(around.settings)
		e.applyPermissions()
		e.findScriptedUses(around.scripted)
	}
}

func (f File) readSurroundings(own []Entry, document jsontext.Value) surroundings {
	m, c := f.machine, f.Client
	around := surroundings{entries: slices.Clone(own), projects: appendNew(nil, m.Project, f.Project)}
	documents := map[string]jsontext.Value{f.Path: document}
	read := func(path string) (document jsontext.Value, err error) {
		if documents[path] == nil {
			documents[path], err = readDocument(path)
		}
		return documents[path], err
	}
	filesOfAllProjects := func(patterns []string) []File {
		files := m.files(c, patterns, "")
		for _, project := range around.projects {
			files = append(files, m.files(c, patterns, project)...)
		}
		return existingFiles(files)
	}

	for _, userFile := range existingFiles(m.files(c, c.userFiles, "")) {
		document, _ := read(userFile.Path) // A failure is reported when the file is read for its settings.
		if c.knownProjects != nil {
			around.projects = appendNew(around.projects, c.knownProjects(asObject(document))...)
		}
	}
	for _, other := range filesOfAllProjects(c.serverFiles()) {
		if other.Path != f.Path {
			// A broken file gives the client no servers either.
			document, _ := read(other.Path)
			entries, _ := other.entriesIn(document)
			around.entries = append(around.entries, entries...)
		}
	}

	places := filesOfAllProjects(c.settingsFiles)
	if c.Name == "" {
		places = []File{f}
	}
	for _, place := range places {
		s := settingsFile{path: place.Path, project: place.Project, managed: m.isManaged(c, place.Path)}
		s.content, s.err = read(place.Path)
		around.settings = append(around.settings, s)
		around.settings = append(around.settings, claudeProjectSettings(s)...)
	}

	for _, file := range filesOfAllProjects(c.scriptedFiles) {
		data, _ := readFile(file.Path) // The client cannot use an unreadable file either.
		text, _ := textfile.Decode(data)
		around.scripted = append(around.scripted, scriptedFile{File: file, text: text})
	}
	return around
}

func (m Machine) isManaged(c Client, path string) bool {
	return c.systemFolder != systemFolder{} && isBelow(m.folder(c, "system", ""), path)
}

// isBelow reports whether a path lies inside a directory.
func isBelow(dir, path string) bool {
	rest, err := filepath.Rel(dir, path)
	return err == nil && rest != "." && filepath.IsLocal(rest)
}

// layerOn reads a project's entry as changes to the user's entry of the same
// name, in a client that does so.
func (e *Entry) layerOn(entries []Entry) {
	if !e.dialect.layersEntries || e.project == "" {
		return
	}
	for _, base := range entries {
		if base.Name == e.Name && base.project == "" {
			e.convert(layered(base.raw, e.raw))
		}
	}
}

// layered returns base with the members of top, merging the objects that both have.
func layered(base, top jsontext.Value) jsontext.Value {
	if base.Kind() != '{' || top.Kind() != '{' {
		return top
	}
	members := asObject(base)
	for name, value := range asObject(top) {
		members[name] = layered(members[name], value)
	}
	return encode(members)
}

// giveWayTo keeps an entry out of the projects in which the client does not use
// it: a user's entry where a project has another server of its name, and a
// project's entry in the projects that lie inside that one.
func (e *Entry) giveWayTo(around surroundings) {
	hasSameServer := map[string]bool{}
	for _, other := range around.entries {
		if other.Name != e.Name || other.project == "" || other.project == e.project {
			continue
		}
		isPartial := other.Server.Command == "" && other.Server.URL == ""
		// Codex refuses to start with such an entry alone, while OpenCode accepts a mere switch.
		standsAlone := !isPartial || e.dialect.Name == opencode.Name && len(asObject(other.raw)) == 1
		if e.project == "" && e.dialect.layersEntries && !standsAlone {
			e.MustStay = fmt.Sprintf("the entry in %s builds on it", other.File.Path)
		}
		other.layerOn(around.entries)
		hasSameServer[other.project] = sameLaunch(e.Server, other.Server) && !bool(other.Server.Disabled)
		if e.project == "" && !hasSameServer[other.project] && !bool(e.Server.Disabled) {
			e.Server.ExceptProjects = appendNew(e.Server.ExceptProjects, other.project)
		}
		if e.project == "" && hasSameServer[other.project] {
			e.takeLimitsOf(other)
		}
	}
	for _, project := range around.projects {
		// The client takes a repository's root for the project, wherever in it a window is.
		isNested := e.project != "" && e.project != e.File.machine.Home && isBelow(e.project, project)
		if isNested && !hasSameServer[project] && exists(filepath.Join(project, ".git")) {
			e.Server.ExceptProjects = appendNew(e.Server.ExceptProjects, project)
		}
	}
}

// takeLimitsOf makes a user's entry as strict as a project's for the same
// server, since in that project it will serve for both.
func (e *Entry) takeLimitsOf(other Entry) {
	if restrict(&e.Server, other.Server) {
		e.note("the tools that %s refuses are refused in every project", other.File.Path)
	}
	for _, rule := range other.permissions {
		if rule.verdict == ask {
			e.permissions = append(e.permissions, rule)
		}
	}
}

// usedIn reports whether the settings of a project, or "" for the user's, bear on the entry.
func (e *Entry) usedIn(project string) bool {
	if e.project != "" {
		return project == "" || project == e.project
	}
	return !slices.Contains(e.Server.ExceptProjects, project)
}

// applySettings fails if a file that may refuse something cannot be read. Only
// a project that the user is not in now gets by with a note.
func (e *Entry) applySettings(files []settingsFile) error {
	for _, s := range files {
		if !e.usedIn(s.project) || e.dialect.readSettings == nil {
			continue
		}
		err := s.err
		if err == nil {
			err = e.applySettingsFile(s)
		}
		switch {
		case err == nil:
		case slices.Contains([]string{"", e.project, e.File.machine.Project}, s.project):
			return fmt.Errorf("the settings that may limit it cannot be read: %w", err)
		default:
			e.Server.ExceptProjects = appendNew(e.Server.ExceptProjects, s.project)
			e.noteNeeded("settings that cannot be read, so it is off in their project (%v)", err)
		}
	}
	return nil
}

// applySettingsFile lets no single project decide the timeouts of a user's entry.
func (e *Entry) applySettingsFile(s settingsFile) error {
	server := &e.Server
	callTimeout, connectTimeout := server.Timeout, server.ConnectTimeout
	err := e.dialect.readSettings(e, s)
	if err != nil {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	if s.project != "" && e.project == "" && (server.Timeout != callTimeout || server.ConnectTimeout != connectTimeout) {
		server.Timeout, server.ConnectTimeout = callTimeout, connectTimeout
		e.noteDropped("the timeouts in %s, which are for one project", s.path)
	}
	return nil
}

// switchOff applies a setting that disables the server, wherever that setting holds.
func (e *Entry) switchOff(s settingsFile) {
	if s.project != "" && e.project == "" {
		e.Server.ExceptProjects = appendNew(e.Server.ExceptProjects, s.project)
		return
	}
	e.Server.Disabled = true
	e.note("switched off by %s", s.path)
}

func (e *Entry) findScriptedUses(files []scriptedFile) {
	for _, file := range files {
		if e.usedIn(file.Project) {
			e.findScriptedUse(file.Path, file.text)
		}
	}
}

// findScriptedUse notes a hook or an agent that names the server's tools.
func (e *Entry) findScriptedUse(path string, text []byte) {
	prefix := e.dialect.toolPrefix(e.Name)
	for {
		before, after, found := bytes.Cut(text, []byte(prefix))
		if !found {
			return
		}
		// The new names have the server's name too, but in the middle of a word.
		if !endsInWord().Match(before[max(len(before)-1, 0):]) {
			e.noteNeeded("the hook or agent in %s, which names its tools as %s…", path, prefix)
			return
		}
		text = after
	}
}

var endsInWord = lazyRegexp(`[\w-]$`)

// isFile reports whether the settings are those of a file with this name.
func (s settingsFile) isFile(name string) bool { return strings.EqualFold(filepath.Base(s.path), name) }
