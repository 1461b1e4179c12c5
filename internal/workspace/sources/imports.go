package sources

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	mdtext "github.com/yuin/goldmark/text"

	"github.com/patchbay/patchbay/internal/base/subpath"
)

// maxImportHops is how long a chain of imports may be. Claude Code and Gemini CLI follow no more.
const maxImportHops = 5

// importPattern finds "@path" at the start of a word. A backslash lets a path hold a space.
var importPattern = regexp.MustCompile(`(?:^|[\s*_(\[])@((?:\\ |[^\s\\\]#])+)`)

// readImports lists the files that an instruction file imports, and those that
// they do. Each applies when the first one does. The nearest come first, so that
// a file is not cut off by a long chain when a short one leads to it too.
func (s *scan) readImports(in folder, importer Resource, text string) {
	seen := map[string]bool{importer.Source: true}
	pending := importedPaths(importer.target, text)
	for hop := 1; hop <= maxImportHops; hop++ {
		var next []string
		for _, name := range pending {
			if seen[name] || len(seen) > MaxResources || len(s.found) > maxListed {
				continue
			}
			seen[name] = true
			r, text, ok := s.readImport(in, name)
			if !ok {
				continue
			}
			r.Trigger, r.Globs, r.GlobRoot = importer.Trigger, importer.Globs, importer.GlobRoot
			s.listInstruction(r, text)
			next = append(next, importedPaths(r.target, text)...)
		}
		pending = next
	}
}

// readImport reports false for a mention that names no file, as "@types/node" mostly does.
func (s *scan) readImport(in folder, name string) (r Resource, text string, ok bool) {
	if !s.mayImport(name) {
		// Only what is plainly a document is reported, and without a look at whether it is there.
		r = s.newResource(InstructionFile, name)
		r.Scope = in.scope
		r.fail(Excluded, "is imported from outside the project")
		return r, "", strings.EqualFold(filepath.Ext(name), ".md")
	}
	if info, err := os.Stat(name); err != nil || info.IsDir() {
		s.depend(name)
		return r, "", false
	}
	return s.readInstruction(in, name)
}

// mayImport reports whether a path, with its links followed, is a file of the
// project or of the added folder that is being read. Git's own files, which may
// hold credentials, are not.
func (s *scan) mayImport(name string) bool {
	isInside := func(name string) bool {
		isGitsOwn := slices.Contains(strings.Split(filepath.ToSlash(name), "/"), ".git")
		return (subpath.Within(name, s.project) || subpath.Within(name, s.source.Path)) && !isGitsOwn
	}
	if !filepath.IsAbs(name) || !isInside(name) {
		return false
	}
	target, err := resolve(name)
	return err == nil && isInside(target)
}

// importedPaths returns the paths that a file's text imports. A relative one
// starts at the file's folder, and one that starts with "~" is left as it is.
func importedPaths(file, text string) (paths []string) {
	if !strings.Contains(text, "@") {
		return nil
	}
	for _, match := range importPattern.FindAllStringSubmatch(proseOf(text), -1) {
		name := strings.ReplaceAll(strings.TrimRight(match[1], `.,;:!?)*_"'`), `\ `, " ")
		if !filepath.IsAbs(name) && !strings.HasPrefix(name, "~") {
			name = filepath.Join(filepath.Dir(file), name)
		}
		paths = append(paths, filepath.Clean(name))
	}
	return paths
}

// proseOf returns Markdown without its code spans, code blocks and comments.
func proseOf(markdown string) string {
	source := []byte(markdown)
	blank := func(segment mdtext.Segment) {
		for i := segment.Start; i < segment.Stop; i++ {
			source[i] = ' '
		}
	}
	document := goldmark.DefaultParser().Parse(mdtext.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, _ bool) (ast.WalkStatus, error) { // The function never fails.
		var segments []mdtext.Segment
		switch node := node.(type) {
		case *ast.Text:
			if node.Parent().Kind() == ast.KindCodeSpan {
				segments = append(segments, node.Segment)
			}
		case *ast.RawHTML:
			segments = node.Segments.Sliced(0, node.Segments.Len())
		case *ast.CodeBlock, *ast.FencedCodeBlock:
			segments = node.Lines().Sliced(0, node.Lines().Len())
		case *ast.HTMLBlock:
			if node.HTMLBlockType == ast.HTMLBlockType2 { // This is CommonMark's number for a comment.
				segments = node.Lines().Sliced(0, node.Lines().Len())
			}
		}
		for _, segment := range segments {
			blank(segment)
		}
		return ast.WalkContinue, nil
	})
	return string(source)
}
