package sources

import (
	"os"

	"github.com/patchbay/patchbay/internal/base/gitignore"
)

// ignoreRules are matched here because a workspace need not have git.
type ignoreRules gitignore.Rules

// readIgnore adds the patterns of one file, which applies to the folder base.
func (s *scan) readIgnore(rules ignoreRules, name, base string) ignoreRules {
	if within(name, s.project) {
		s.depend(name)
	}
	text, _, err := readText(os.OpenFile, name, MaxDocumentBytes)
	if err != nil {
		return rules
	}
	return ignoreRules(gitignore.Rules(rules).With(text, base))
}

// match reports whether git ignores a path whose parents it does not ignore.
func (rules ignoreRules) match(rel string, isDir bool) bool {
	return gitignore.Rules(rules).Match(rel, isDir)
}
