// Package gitignore matches paths against the patterns of .gitignore files,
// for where git itself may be missing.
package gitignore

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Rules are patterns, weakest first. The zero value ignores nothing.
type Rules []rule

type rule struct {
	// base is the folder of the file that holds the rule, ending in a slash.
	base string
	glob string
	// An anchored rule matches from base. Any other matches a name at any depth.
	anchored bool
	dirOnly  bool
	negated  bool
}

var literalBraces = strings.NewReplacer("{", `\{`, "}", `\}`)

// With returns the rules followed by those in the text of one file. That file
// applies to the folder base, which is "" for the top.
func (rules Rules) With(text, base string) Rules {
	if base != "" {
		base += "/"
	}
	rules = slices.Clip(rules) // Sibling folders share the rules before theirs.
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		if glob == "" || glob[0] == '#' {
			continue
		}
		r := rule{base: base}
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

// Match reports whether git ignores a path whose parents it does not ignore.
func (rules Rules) Match(relative string, isDir bool) bool {
	name := path.Base(relative)
	for _, r := range slices.Backward(rules) {
		subject := name
		if r.anchored {
			subject = strings.TrimPrefix(relative, r.base)
		}
		if (isDir || !r.dirOnly) && doublestar.MatchUnvalidated(r.glob, subject) {
			return !r.negated
		}
	}
	return false
}
