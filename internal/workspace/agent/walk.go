package agent

import (
	"context"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"github.com/bmatcuk/doublestar/v4"

	"github.com/patchbay/patchbay/internal/base/gitignore"
	"github.com/patchbay/patchbay/internal/base/textfile"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// walk calls visit with each directory from start down that git would not
// ignore, and with the names of its regular files that git would not, in order.
// It follows no symlink, and ends once visit returns false. Directories are
// written with slashes, and the top is "".
func (s *Server) walk(ctx context.Context, start string, visit func(dir string, files []string) bool) {
	var descend func(dir string, rules gitignore.Rules) bool
	descend = func(dir string, rules gitignore.Rules) bool {
		entries := s.entries(dir)
		if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".gitignore" }) {
			rules = s.withIgnoreFile(rules, path.Join(dir, ".gitignore"), dir)
		}
		var files, subdirs []string
		for _, entry := range entries {
			relative := path.Join(dir, entry.Name())
			switch {
			case entry.Name() == ".git" || rules.Match(relative, entry.IsDir()):
			case entry.IsDir():
				subdirs = append(subdirs, relative)
			case entry.Type().IsRegular():
				files = append(files, entry.Name())
			}
		}
		if ctx.Err() != nil || !visit(dir, files) {
			return false
		}
		return !slices.ContainsFunc(subdirs, func(subdir string) bool { return !descend(subdir, rules) })
	}

	rules := s.withIgnoreFile(nil, ".git/info/exclude", "")
	parent := ""
	for name := range strings.FieldsFuncSeq(start, func(r rune) bool { return r == '/' }) {
		rules = s.withIgnoreFile(rules, path.Join(parent, ".gitignore"), parent)
		parent = path.Join(parent, name)
	}
	descend(start, rules)
}

// entries returns a directory's entries by name. One that cannot be read has none.
func (s *Server) entries(dir string) []fs.DirEntry {
	f, err := s.open(filepath.Join(".", dir))
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := readNamesAndTypes(f)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

func (s *Server) withIgnoreFile(rules gitignore.Rules, name, base string) gitignore.Rules {
	data, _ := s.load(name) // A file that is missing or cannot be read ignores nothing.
	return rules.With(string(textfile.DecodeOrANSI(data)), base)
}

// globPattern checks a caller's pattern, and returns it as one for paths from the top.
func (s *Server) globPattern(pattern string) (string, error) {
	relative := strings.TrimPrefix(strings.TrimPrefix(pattern, filepath.ToSlash(s.dir)+"/"), "./")
	switch {
	case relative == "" || !doublestar.ValidatePattern(relative):
		return "", errorf(connect.CodeInvalidArgument, "%q is not a pattern for files, such as *.go or src/**/*.{ts,tsx}", pattern)
	case strings.HasPrefix(relative, "/") || strings.HasPrefix(relative, "~/") || strings.HasPrefix(relative, "../"):
		return "", s.outside(pattern)
	case !strings.Contains(pattern, "/"):
		return "**/" + relative, nil
	}
	return relative, nil
}

// Glob implements AgentService.
func (s *Server) Glob(ctx context.Context, req *agentv1.GlobRequest) (*agentv1.GlobResponse, error) {
	s.markUsed(0)
	pattern, err := s.globPattern(req.Pattern)
	if err != nil {
		return nil, err
	}
	resp, size := &agentv1.GlobResponse{}, 0
	s.walk(ctx, "", func(dir string, files []string) bool {
		for _, name := range files {
			relative := path.Join(dir, name)
			if !doublestar.MatchUnvalidated(pattern, relative) {
				continue
			}
			size += len(relative)
			resp.Truncated = len(resp.Paths) == maxEntries || size > maxSearchOutput
			if resp.Truncated {
				return false
			}
			resp.Paths = append(resp.Paths, strings.ToValidUTF8(relative, "\uFFFD"))
		}
		return true
	})
	return resp, ctx.Err()
}
