// Package spell finds the names that a mistyped one was probably meant to be.
package spell

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// Nearest returns up to n of the names that are a plausible typo away from
// word, closest first. Case is ignored.
func Nearest(word string, names iter.Seq[string], n int) []string {
	type match struct {
		name  string
		edits int
	}
	typed := []rune(strings.ToLower(word))
	most := min(1+len(typed)/5, 6)
	var matches []match
	for name := range names {
		right := []rune(strings.ToLower(name))
		if max(len(right)-len(typed), len(typed)-len(right)) > most {
			continue
		}
		if edits := distance(typed, right); edits <= most {
			matches = append(matches, match{name: name, edits: edits})
		}
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(cmp.Compare(a.edits, b.edits), cmp.Compare(a.name, b.name))
	})
	var nearest []string
	for _, m := range matches[:min(n, len(matches))] {
		nearest = append(nearest, m.name)
	}
	return nearest
}

// Hint returns `; did you mean "a" or "b"?`, or nothing if no name is near.
func Hint(word string, names iter.Seq[string]) string {
	nearest := Nearest(word, names, 3)
	if len(nearest) == 0 {
		return ""
	}
	return `; did you mean "` + strings.Join(nearest, `" or "`) + `"?`
}

// distance counts the insertions, deletions, substitutions and swaps of
// neighbours that turn a into b.
func distance(a, b []rune) int {
	before, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range a {
		row[0] = i + 1
		for j := range b {
			substitute := last[j]
			if a[i] != b[j] {
				substitute++
			}
			row[j+1] = min(substitute, last[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], before[j-1]+1)
			}
		}
		before, last, row = last, row, before
	}
	return last[len(b)]
}
