package sources

import (
	"os"

	"github.com/patchbay/patchbay/internal/base/gitignore"
	"github.com/patchbay/patchbay/internal/base/subpath"
)

// readIgnore adds the patterns of one file, which applies to the folder base.
func (s *scan) readIgnore(rules gitignore.Rules, name, base string) gitignore.Rules {
	if subpath.Within(name, s.project) {
		s.depend(name)
	}
	text, _, err := readText(os.OpenFile, name, MaxDocumentBytes)
	if err != nil {
		return rules
	}
	return rules.With(text, base)
}
