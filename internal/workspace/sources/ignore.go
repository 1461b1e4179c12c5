package sources

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// ignoreRules are gitignore patterns, weakest first. They are matched here
// because a workspace need not have git.
type ignoreRules []ignoreRule

type ignoreRule struct {
	// base is the folder of the file that holds the rule, ending in a slash.
	base string
	glob string
	// An anchored rule matches from base. Any other matches a name at any depth.
	anchored bool
	dirOnly  bool
	negated  bool
}

// readIgnore adds the patterns of one file, which applies to the folder base.
func (s *scan) readIgnore(rules ignoreRules, name, base string) ignoreRules {
	if within(name, s.project) {
		s.depend(name)
	}
	text, _, err := readText(os.OpenFile, name, MaxDocumentBytes)
	if err != nil {
		return rules
	}
	if base != "" {
		base += "/"
	}
	rules = slices.Clip(rules) // Sibling folders share the prefix.
	literalBraces := strings.NewReplacer("{", `\{`, "}", `\}`)
	for line := range strings.SplitSeq(text, "\n") {
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		if glob == "" || glob[0] == '#' {
			continue
		}
		r := ignoreRule{base: base}
		glob, r.negated = strings.CutPrefix(glob, "!")
		glob, r.dirOnly = strings.CutSuffix(glob, "/")
		r.anchored = strings.Contains(glob, "/")
		if strings.HasSuffix(glob, "/**") {
			glob += "/*" // It matches what is inside, and not the folder itself.
		}
		r.glob = literalBraces.Replace(strings.TrimPrefix(glob, "/"))
		if doublestar.ValidatePattern(r.glob) {
			rules = append(rules, r)
		}
	}
	return rules
}

// match reports whether git ignores a path whose parents it does not ignore.
func (rules ignoreRules) match(rel string, isDir bool) bool {
	name := path.Base(rel)
	for _, r := range slices.Backward(rules) {
		subject := name
		if r.anchored {
			subject = strings.TrimPrefix(rel, r.base)
		}
		if (isDir || !r.dirOnly) && doublestar.MatchUnvalidated(r.glob, subject) {
			return !r.negated
		}
	}
	return false
}
