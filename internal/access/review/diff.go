package review

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"
)

// Diff compares two definitions line by line. Before is empty for a new item.
func Diff(before, after string) string {
	return udiff.Unified("approved", "now", readable(before), readable(after))
}

func readable(definition string) string {
	if definition == "" {
		return ""
	}
	v := jsontext.Value(definition)
	_ = v.Indent(jsontext.WithIndent("  ")) // a definition is valid JSON
	lines := strings.Split(string(v), "\n")
	for i, line := range lines {
		lines[i] = Visible(line)
	}
	return strings.Join(lines, "\n") + "\n"
}

// Visible spells out, as in "<U+200B>", each character that a screen would
// hide or a terminal obey, line breaks included.
func Visible(s string) string {
	var b strings.Builder
	for _, r := range s {
		if invisible(r) || !unicode.IsPrint(r) {
			fmt.Fprintf(&b, "<U+%04X>", r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func invisible(r rune) bool {
	if r < unicode.MaxASCII {
		return r < ' ' && r != '\n' && r != '\r' && r != '\t'
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
