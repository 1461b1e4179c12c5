package sources

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A folder is a directory whose instructions are being read.
type folder struct {
	path string
	// scope is the folder's path from the working directory if it lies below that, and is otherwise empty.
	scope string
}

// readInstructions reads everything that governs the whole of a folder at or above the working directory.
func (s *scan) readInstructions(dir string) {
	in := folder{path: dir}
	for _, place := range instructionPlaces {
		s.readInstructionPlace(in, place)
	}
	s.readConfiguredInstructions(in)
	for _, place := range rulePlaces {
		s.readRules(in, place)
	}
}

func (s *scan) readInstructionPlace(in folder, place instructionPlace) {
	name := filepath.Join(in.path, place.path)
	// Other programs keep folders under some of these names.
	if info, err := os.Stat(name); err == nil && info.IsDir() && filepath.Ext(name) != ".md" {
		s.depend(name)
		return
	}
	r, text, ok := s.readInstruction(in, name)
	if !ok {
		return
	}
	if place.path == agentsFile && s.hasOverride(in) {
		r.fail(Excluded, "%s takes its place", overrideFile)
	}
	s.addInstruction(in, r, text, place.imports)
}

// hasOverride reports whether Codex would read a folder's override. It passes over an empty one.
func (s *scan) hasOverride(in folder) bool {
	r, text, ok := s.read(InstructionFile, filepath.Join(in.path, overrideFile))
	return ok && r.Status == OK && strings.TrimSpace(text) != ""
}

// readPlainInstruction reads a file that applies to all of a folder, and has no imports.
func (s *scan) readPlainInstruction(in folder, name string) {
	if r, text, ok := s.readInstruction(in, name); ok {
		s.addInstruction(in, r, text, false)
	}
}

// readInstruction loads a file as one that governs a folder, and reports false if there is none.
func (s *scan) readInstruction(in folder, name string) (r Resource, text string, ok bool) {
	r, text, ok = s.read(InstructionFile, name)
	if rel, err := filepath.Rel(in.path, name); err == nil {
		r.Name = strings.ToValidUTF8(filepath.ToSlash(rel), "\uFFFD")
	}
	r.Scope = in.scope
	r.Trigger = Always
	if in.scope != "" {
		r.Trigger = ByPath
	}
	return r, text, ok
}

// addInstruction lists an instruction file, and then the files that it imports.
func (s *scan) addInstruction(in folder, r Resource, text string, followImports bool) {
	s.listInstruction(r, text)
	if followImports && r.Status == OK {
		s.readImports(in, r, text)
	}
}

func (s *scan) listInstruction(r Resource, text string) {
	if r.Description == "" {
		first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
		r.Description = fmt.Sprintf("%.200s", strings.Trim(first, "# \t"))
	}
	switch {
	case r.Status != OK || r.Trigger != Always:
	case r.Size > MaxResourceBytes:
		r.fail(Oversize, "is larger than %d KiB, and so is not loaded with the rest; read_skill gives it in pages", MaxResourceBytes>>10)
	default:
		r.Content = text
	}
	s.found = append(s.found, r)
}
