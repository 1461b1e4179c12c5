package sources

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/patchbay/patchbay/internal/base/subpath"
)

// readRules reads a folder's rules for one client.
func (s *scan) readRules(in folder, place rulePlace) {
	s.descend(filepath.Join(in.path, place.path), func(dir string, entries []os.DirEntry) bool {
		s.watchWhole(dir)
		for _, e := range entries {
			isRule := slices.ContainsFunc(place.suffixes, func(suffix string) bool { return strings.HasSuffix(e.Name(), suffix) })
			if isRule && !e.IsDir() {
				s.readRule(in, place, filepath.Join(dir, e.Name()))
			}
		}
		return true
	})
}

func (s *scan) readRule(in folder, place rulePlace, name string) {
	r, text, ok := s.readInstruction(in, name)
	if !ok {
		return
	}
	// A rule needs no front matter, and one with none is all body.
	meta, body, err := splitFrontMatter(text)
	if err != nil {
		body = text
	}
	r.hasFrontMatter = err == nil
	description, _ := meta.text("description") // A rule can do without.
	r.Description = fmt.Sprintf("%.*s", maxSkillDescription, strings.Join(strings.Fields(description), " "))

	globs := slices.Concat(meta.list("globs"), meta.list("paths"), meta.list("applyto"))
	switch trigger := place.triggerOf(meta, globs, r.Description); trigger {
	case Always: // It applies to the whole of its folder, as it does already.
	case ByPath:
		r.Trigger, r.Globs, r.GlobRoot = ByPath, globs, strings.ToValidUTF8(in.path, "\uFFFD")
	default:
		r.Trigger = trigger
	}
	s.addInstruction(in, r, body, place.imports)
}

// windsurfTriggers are the values of "trigger" other than "glob".
var windsurfTriggers = map[string]Trigger{"always_on": Always, "model_decision": ByDescription, "manual": Manual}

// triggerOf says when a rule applies. The clients' keys do not clash, so one reading serves them all.
func (p rulePlace) triggerOf(meta frontMatter, globs []string, description string) Trigger {
	stated, _ := meta.text("trigger") // A faulty one counts as none.
	matchesAll := slices.Equal(globs, []string{"**"}) || slices.Equal(globs, []string{"**/*"})
	switch {
	case p.commands:
		return Manual
	case windsurfTriggers[stated] != "":
		return windsurfTriggers[stated]
	case meta.isTrue("alwaysapply") || matchesAll:
		return Always
	case len(globs) > 0:
		return ByPath
	case !p.optIn:
		return Always
	case description != "":
		return ByDescription
	}
	return Manual
}

// Governs reports whether r is an instruction file that is loaded for the sake
// of a file or folder, which is absolute or relative to the working directory.
func (r *Resource) Governs(name string) bool {
	if !filepath.IsAbs(name) {
		name = filepath.Join(r.SourcePath, name)
	}
	if len(r.Globs) > 0 {
		rel, err := filepath.Rel(r.GlobRoot, name)
		return err == nil && filepath.IsLocal(rel) && matchesGlobs(r.Globs, filepath.ToSlash(rel))
	}
	return r.Scope != "" && cmp.Or(r.Trigger, ByPath) == ByPath && subpath.Within(name, filepath.Join(r.SourcePath, r.Scope))
}

// matchesGlobs reads globs as .gitignore would. One without a slash matches at
// any depth, a folder stands for what is in it, and the last match decides.
func matchesGlobs(globs []string, rel string) bool {
	for _, glob := range slices.Backward(globs) {
		glob, negated := strings.CutPrefix(glob, "!")
		glob = strings.TrimSuffix(glob, "/")
		if !strings.Contains(glob, "/") {
			glob = "**/" + glob
		}
		// A faulty glob matches nothing.
		if matched, _ := doublestar.Match(path.Join(strings.TrimPrefix(glob, "/"), "**"), rel); matched {
			return !negated
		}
	}
	return false
}
