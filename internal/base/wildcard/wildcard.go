// Package wildcard matches names against patterns in which * stands for any
// text. Unlike path.Match, it gives no meaning to slashes or brackets, which
// the names of tools and the addresses of resources may contain.
package wildcard

import "strings"

// Match reports whether name fits pattern.
func Match(pattern, name string) bool {
	prefix, rest, hasStar := strings.Cut(pattern, "*")
	name, ok := strings.CutPrefix(name, prefix)
	if !ok {
		return false
	}
	if !hasStar {
		return name == ""
	}
	for {
		var literal string
		literal, rest, hasStar = strings.Cut(rest, "*")
		if !hasStar {
			return strings.HasSuffix(name, literal)
		}
		_, name, ok = strings.Cut(name, literal)
		if !ok {
			return false
		}
	}
}
