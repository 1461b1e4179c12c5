package sources

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/gitignore"
)

const (
	// maxFolders bounds a scan, for the day that the working directory is somebody's whole home.
	maxFolders = 20_000
	// maxGroupDepth is how many folders deep skills and rules may be grouped.
	maxGroupDepth = 5
)

// list returns a folder's entries, and has it watched for new folders.
func (s *scan) list(dir string) ([]fs.DirEntry, bool) {
	s.folders++
	if s.folders > maxFolders {
		s.problem = fmt.Sprintf("only the first %d folders were searched for %s; list the large ones in .gitignore", maxFolders, agentsFile)
		return nil, false
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, false // Nor could a client see into it.
	}
	s.listed[dir] = true
	return entries, true
}

func isSearched(name string) bool { return name != ".git" && name != "node_modules" }

// walk finds what is nested below the working directory. rel is dir as git would name it.
func (s *scan) walk(dir, rel string, ignore gitignore.Rules) {
	entries, ok := s.list(dir)
	if !ok {
		return
	}
	has := func(name string) bool {
		_, found := slices.BinarySearchFunc(entries, name, func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
		return found
	}
	if has(".gitignore") {
		ignore = s.readIgnore(ignore, filepath.Join(dir, ".gitignore"), rel)
	}
	// What lies directly in .claude belongs to the folder above.
	if dir != s.dir && filepath.Base(dir) != ".claude" {
		scope := filepath.ToSlash(strings.TrimLeft(strings.TrimPrefix(dir, s.dir), `/\`))
		s.readNested(folder{path: dir, scope: scope}, func(place string, evenIfIgnored bool) bool {
			first, _, isInFolder := strings.Cut(place, "/")
			return has(first) && (evenIfIgnored || !ignore.Match(path.Join(rel, first), isInFolder))
		})
	}
	for _, e := range entries {
		if !e.IsDir() || !isSearched(e.Name()) {
			continue
		}
		if child := path.Join(rel, e.Name()); !ignore.Match(child, true) {
			s.walk(filepath.Join(dir, e.Name()), child, ignore)
		}
	}
}

// readNested reads the places of a folder below the working directory that mayExist does not rule out.
func (s *scan) readNested(in folder, mayExist func(place string, evenIfIgnored bool) bool) {
	for _, place := range instructionPlaces {
		if place.nested && mayExist(place.path, place.personal) {
			s.readInstructionPlace(in, place)
		}
	}
	for _, place := range rulePlaces {
		if place.nested && mayExist(place.path, false) {
			s.readRules(in, place)
		}
	}
	for _, place := range skillPlaces {
		if place.nested && mayExist(place.path, false) {
			s.readSkills(filepath.Join(in.path, place.path))
		}
	}
}

// descend visits a folder, and the folders below each one for which visit
// returns true, the nearest first. It follows links, but never twice to one folder.
func (s *scan) descend(root string, visit func(dir string, entries []fs.DirEntry) bool) {
	visited := map[string]bool{}
	level := []string{root}
	for range 1 + maxGroupDepth {
		var next []string
		for _, dir := range level {
			target, err := s.probe(dir)
			if err != nil || visited[target] {
				continue
			}
			visited[target] = true
			entries, ok := s.list(target)
			if !ok || !visit(dir, entries) {
				continue
			}
			for _, e := range entries {
				if !e.Type().IsRegular() && isSearched(e.Name()) {
					next = append(next, filepath.Join(dir, e.Name()))
				}
			}
		}
		level = next
	}
}

// watchWhole records a folder in which any new file matters.
func (s *scan) watchWhole(dir string) {
	if target, err := filepath.EvalSymlinks(dir); err == nil {
		s.listed[target] = true
		s.wholeFolders[target] = true
	}
}
