package web

import (
	"strings"

	"github.com/patchbay/patchbay/internal/access/review"
)

// indentedVisibly is indented for a text that someone is about to approve. It
// spells out the characters that could not be seen.
func indentedVisibly(text string) string {
	lines := strings.Split(indented(text), "\n")
	for i, line := range lines {
		lines[i] = review.Visible(line)
	}
	return strings.Join(lines, "\n")
}

// lineKind returns the class of a line of a unified diff's hunks.
func lineKind(line string) string {
	switch {
	case strings.HasPrefix(line, "@@"):
		return "hunk"
	case strings.HasPrefix(line, "+"):
		return "added"
	case strings.HasPrefix(line, "-"):
		return "removed"
	}
	return "same"
}

// A run is a stretch of text that is, or is not, one character spelt out by
// review.Visible.
type run struct {
	text  string
	spelt bool
}

func runs(line string) (all []run) {
	for {
		before, rest, _ := strings.Cut(line, "<U+")
		code, after, ok := strings.Cut(rest, ">")
		if !ok {
			return append(all, run{text: line})
		}
		all = append(all, run{text: before}, run{text: "<U+" + code + ">", spelt: true})
		line = after
	}
}
