package sources

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/gitignore"
	"github.com/patchbay/patchbay/internal/base/subpath"
)

// A scan is one pass over the sources. Beside what it found, it records what
// it looked at, which is what the watcher must watch.
type scan struct {
	dir, home string
	// project is the git root, or else dir.
	project string

	// source is the one being read.
	source Source
	rank   int

	found   []Resource
	problem string
	// folders counts those of the current source that have been listed.
	folders int

	// probed has the paths whose creation, change or removal matters.
	probed map[string]bool
	// listed has the folders in which a new folder matters.
	listed map[string]bool
	// wholeFolders are those of listed in which a new file matters too.
	wholeFolders map[string]bool
}

func runScan(dir, home string, sources []Source) *scan {
	s := &scan{dir: dir, home: home, probed: map[string]bool{}, listed: map[string]bool{}, wholeFolders: map[string]bool{}}
	chain := gitChain(dir)
	s.project = chain[0]
	s.depend(filepath.Join(dir, ".git"))

	// The project first, then what was added, then the user's own skills.
	s.source = Source{Path: dir, Builtin: true}
	s.readProject(chain)
	for _, s.source = range sources {
		if !s.source.Builtin {
			s.folders = 0
			s.readAdded(s.source.Path)
		}
	}
	for _, s.source = range sources {
		if s.source.Builtin && s.source.Path != dir {
			s.folders = 0
			s.readSkills(s.source.Path)
		}
	}
	return s
}

// gitChain lists the folders from the git root down to dir, or dir alone.
func gitChain(dir string) []string {
	var chain []string
	for d := dir; ; d = filepath.Dir(d) {
		chain = append(chain, d)
		if _, err := os.Lstat(filepath.Join(d, ".git")); err == nil {
			slices.Reverse(chain)
			return chain
		}
		if d == filepath.Dir(d) {
			return chain[:1]
		}
	}
}

func (s *scan) readProject(chain []string) {
	// Instructions read from general to specific; otherwise the nearest wins.
	for _, dir := range chain {
		s.readInstructions(dir)
	}
	for _, dir := range slices.Backward(chain) {
		s.readTooling(dir)
	}

	var ignore gitignore.Rules
	if s.home != "" {
		ignore = s.readIgnore(ignore, filepath.Join(s.home, ".config", "git", "ignore"), "")
	}
	ignore = s.readIgnore(ignore, filepath.Join(s.project, ".git", "info", "exclude"), "")
	rel := ""
	for i, dir := range chain[:len(chain)-1] {
		ignore = s.readIgnore(ignore, filepath.Join(dir, ".gitignore"), rel)
		rel = path.Join(rel, filepath.Base(chain[i+1]))
	}
	s.walk(s.dir, rel, ignore)
}

func (s *scan) readTooling(dir string) {
	s.readConfig(filepath.Join(dir, configFile))
	for _, place := range skillPlaces {
		s.readSkills(filepath.Join(dir, place.path))
	}
}

func (s *scan) readAdded(name string) {
	target, err := s.probe(name)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	// A link may have appeared since the source was added, so a folder out of
	// bounds is left to read, which reports it.
	info, err := os.Stat(name)
	switch {
	case err == nil && info.IsDir() && (subpath.Within(target, s.dir) || subpath.Within(target, s.home)):
		s.readInstructions(name)
		s.readTooling(name)
		s.readSkills(name)
	case filepath.Base(name) == skillFile:
		s.readSkill(name)
	case isConfig(name):
		s.readConfig(name)
	default:
		s.readPlainInstruction(folder{path: filepath.Dir(name)}, name)
	}
}

func (s *scan) newResource(kind Kind, name string) Resource {
	s.rank++
	source := strings.ToValidUTF8(name, "\uFFFD")
	return Resource{
		ID: string(kind) + ":" + source, Kind: kind, Source: source, SourcePath: s.source.Path,
		Name: filepath.Base(source), Status: OK, rank: s.rank,
	}
}

// read loads one file as a resource, and reports false if there is none.
func (s *scan) read(kind Kind, name string) (r Resource, text string, ok bool) {
	target, err := s.probe(name)
	if _, err := os.Lstat(name); absent(err) {
		return r, "", false
	}
	r = s.newResource(kind, name)
	if err != nil {
		r.fail(Unreadable, "cannot be reached: %v", cause(err))
		return r, "", true
	}
	if !s.mayRead(kind, name, target) {
		r.fail(Invalid, "is a link to %s, which is out of bounds; copy the file into the project", strings.ToValidUTF8(target, "\uFFFD"))
		return r, "", true
	}
	r.target = target
	limit := int64(MaxDocumentBytes)
	if kind == MCPConfig {
		limit = MaxResourceBytes
	}
	text, r.Size, err = readText(os.OpenFile, target, limit)
	switch {
	case r.Size > limit:
		r.fail(Oversize, "%v", err)
	case errors.Is(err, errNotText):
		r.fail(Invalid, "%v", err)
	case err != nil:
		r.fail(Unreadable, "%v", cause(err))
	default:
		r.ContentHash = hashText(text)
	}
	return r, text, true
}

// mayRead keeps a repository's links from pulling a private file into a prompt.
func (s *scan) mayRead(kind Kind, name, target string) bool {
	switch {
	case kind != MCPConfig && isConfig(target):
		return false
	case subpath.Within(target, s.project):
		return true
	case s.source.Builtin && s.source.Path != s.dir:
		return true // These are the user's own skills, whose links the user made.
	case target == s.source.Path:
		return subpath.Within(target, s.home)
	}
	return subpath.Within(target, s.home) &&
		(filepath.Base(name) == filepath.Base(target) || strings.EqualFold(filepath.Ext(target), ".md"))
}

// probe resolves a path's links, and records each path on the way to it.
func (s *scan) probe(name string) (string, error) {
	s.depend(name)
	target, err := filepath.EvalSymlinks(name)
	if err == nil {
		s.probed[target] = true
	} else if link, err := os.Readlink(name); err == nil {
		if !filepath.IsAbs(link) {
			link = filepath.Join(filepath.Dir(name), link)
		}
		s.depend(link)
	}
	return target, err
}

// depend records a path, and its parents up to the project or the home. Events
// arrive under a folder's real name, so that is the one to record.
func (s *scan) depend(name string) {
	for name != s.project && name != s.home && name != filepath.Dir(name) && !s.probed[name] {
		s.probed[name] = true
		parent := filepath.Dir(name)
		if resolved, err := filepath.EvalSymlinks(parent); err == nil {
			s.probed[filepath.Join(resolved, filepath.Base(name))] = true
		}
		name = parent
	}
}
