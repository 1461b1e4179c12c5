package redact

import (
	"cmp"
	"slices"
	"strings"
)

// scanWindow is how much text is searched under one holding of the lock, so
// that a long text keeps neither Register nor, behind it, other readers waiting.
const scanWindow = 16 << 10

// A span is a range of bytes in a text.
type span struct{ start, end int }

// spans returns where the secrets are in text, in order, looking under as many
// layers of escapes. With truncated, the start of one at the very end counts too.
func (s *Set) spans(text string, layers int, truncated bool) []span {
	var found []span
	for start := 0; start < len(text); start += scanWindow {
		found = s.appendMatches(found, text, start, truncated)
	}
	if layers == 0 {
		return found
	}
	whole := text
	if truncated {
		whole = withoutCutEscape(text)
	}
	searched := []string{text}
	for _, scheme := range schemesIn(whole) {
		plain := scheme.unescape(whole)
		if slices.Contains(searched, plain) {
			continue
		}
		searched = append(searched, plain)
		escaped := scheme.inEscaped(whole, s.spans(plain, layers-1, truncated))
		if last := len(escaped) - 1; last >= 0 && escaped[last].end == len(whole) {
			escaped[last].end = len(text) // The escape that was cut may be the secret's too.
		}
		found = append(found, escaped...)
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var merged []span
	for _, next := range found {
		merged = appendMerged(merged, next)
	}
	return merged
}

// appendMatches adds the secrets that begin in the window of text at start.
func (s *Set) appendMatches(found []span, text string, start int, truncated bool) []span {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i := start; i < start+scanWindow && i+headLength <= len(text); i++ {
		head := text[i : i+headLength]
		if word, bit := filterBit(head); s.filter[word]&bit == 0 {
			continue
		}
		if length := longestMatch(s.byHead[head], text[i:], truncated); length > 0 {
			found = appendMerged(found, span{start: i, end: i + length})
		}
	}
	return found
}

// appendMerged adds a span that starts no earlier than the last, and joins the two if they overlap.
func appendMerged(spans []span, next span) []span {
	if last := len(spans) - 1; last >= 0 && next.start < spans[last].end {
		spans[last].end = max(spans[last].end, next.end)
		return spans
	}
	return append(spans, next)
}

// longestMatch returns the length of the longest of the sorted patterns that
// text starts with, or 0. With truncated, all of text matches if a pattern starts with it.
func longestMatch(patterns []string, text string, truncated bool) int {
	i, isExact := slices.BinarySearch(patterns, text)
	if truncated && i < len(patterns) && strings.HasPrefix(patterns[i], text) {
		return len(text)
	}
	// Any pattern that text starts with is also a prefix of the one that sorts
	// just before text. So each miss shortens text to what those two share.
	for !isExact && i > 0 {
		text = commonPrefix(patterns[i-1], text)
		i, isExact = slices.BinarySearch(patterns[:i], text)
	}
	if !isExact {
		return 0
	}
	return len(text)
}

func commonPrefix(a, b string) string {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

func filterBit(head string) (word uint32, bit uint64) {
	hash := (uint32(head[0]) | uint32(head[1])<<8 | uint32(head[2])<<16 | uint32(head[3])<<24) * 2654435761 >> 16
	return hash >> 6, 1 << (hash & 63)
}
