// Package redact takes known secret values out of text that is kept or shown.
package redact

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Mark stands where a secret was.
const Mark = "[redacted]"

const (
	// MinLength is the length of the shortest value that is hidden. Anything
	// shorter turns up in ordinary text.
	MinLength = 6
	// headLength is how many of a secret's first bytes it is indexed by.
	headLength = 4
	// A value longer than maxPattern is looked for in overlapping pieces of that
	// length, which bounds the work at each byte of a text.
	maxPattern = 128
)

// A Set is the secrets that a daemon knows. Its zero value is empty, and so is
// a nil Set. A scan takes time in proportion to the text, whatever the secrets.
type Set struct {
	mu      sync.RWMutex
	sources map[string]generations
	// uses counts the generations that have each pattern, and byHead keeps the patterns sorted.
	uses   map[string]int
	byHead map[string][]string
	// hasAny spares a scan while there is nothing to look for.
	hasAny atomic.Bool
	// filter has a bit for each head, which spares most bytes a map lookup.
	filter [1 << 10]uint64
}

// generations are a source's current and previous values. The previous ones
// stay hidden too, because a process that was given them may still print them.
type generations struct{ current, previous []string }

// Of returns a set of these values, which is nil if there are none.
func Of(values ...string) *Set {
	if len(values) == 0 {
		return nil
	}
	s := new(Set)
	s.Register("", values...)
	return s
}

// Register sets the secrets of one source, such as a record of the vault.
func (s *Set) Register(source string, values ...string) {
	var patterns []string
	for _, value := range values {
		patterns = appendPatterns(patterns, value)
		for line := range strings.Lines(value) {
			patterns = appendPatterns(patterns, strings.TrimSpace(line))
		}
	}
	slices.Sort(patterns)
	patterns = slices.Compact(patterns)

	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.sources[source]
	if slices.Equal(old.current, patterns) {
		return
	}
	if s.sources == nil {
		s.sources, s.uses, s.byHead = map[string]generations{}, map[string]int{}, map[string][]string{}
	}
	s.sources[source] = generations{current: patterns, previous: old.current}
	s.count(patterns, old.previous)
}

// count brings the index up to date with the patterns that one source has
// gained and lost. The caller holds s.mu.
func (s *Set) count(gained, lost []string) {
	changedHeads := map[string]bool{}
	for _, pattern := range gained {
		s.uses[pattern]++
		if s.uses[pattern] == 1 {
			head := pattern[:headLength]
			s.byHead[head] = append(s.byHead[head], pattern)
			changedHeads[head] = true
			word, bit := filterBit(head)
			s.filter[word] |= bit
		}
	}
	for _, pattern := range lost {
		s.uses[pattern]--
		if s.uses[pattern] == 0 {
			delete(s.uses, pattern)
			changedHeads[pattern[:headLength]] = true
		}
	}
	for head := range changedHeads {
		s.byHead[head] = slices.DeleteFunc(s.byHead[head], func(pattern string) bool { return s.uses[pattern] == 0 })
		slices.Sort(s.byHead[head])
		if len(s.byHead[head]) == 0 {
			delete(s.byHead, head)
		}
	}
	s.hasAny.Store(len(s.uses) > 0)
}

// appendPatterns adds what to look for to find a value. If the value has what
// looks like an escape, a text loses that along with its real ones, so the
// value is looked for unescaped too.
func appendPatterns(patterns []string, value string) []string {
	for range maxLayers + 1 {
		if len(value) < MinLength {
			break
		}
		for start := 0; start+maxPattern < len(value); start += maxPattern - MinLength {
			patterns = append(patterns, value[start:start+maxPattern])
		}
		patterns = append(patterns, value[max(0, len(value)-maxPattern):])
		plain := allEscapes.unescape(value)
		if plain == value {
			break
		}
		value = plain
	}
	return patterns
}

// Text returns text with Mark in place of each secret.
func (s *Set) Text(text string) string { return s.scan(text, false) }

// JSON is Text for a JSON value. It returns nil if a secret was more than the
// inside of a string, so that what is left is not JSON.
func (s *Set) JSON(value []byte) []byte {
	if s == nil {
		return value
	}
	text := s.Text(string(value))
	if text == string(value) {
		return value
	}
	if redacted := []byte(text); json.Valid(redacted) {
		return redacted
	}
	return nil
}

// TruncatedText is Text for text that was cut short, perhaps inside a secret.
func (s *Set) TruncatedText(text string) string { return s.scan(text, true) }

// scan replaces each secret in text. With truncated, it also replaces the start
// of a secret at the very end.
func (s *Set) scan(text string, truncated bool) string {
	if s == nil || !s.hasAny.Load() {
		return text
	}
	spans := s.spans(text, maxLayers, truncated)
	if len(spans) == 0 {
		return text
	}
	var out strings.Builder
	done := 0 // how much of text is accounted for in out
	for _, secret := range spans {
		out.WriteString(text[done:secret.start])
		out.WriteString(Mark)
		done = secret.end
	}
	out.WriteString(text[done:])
	return out.String()
}

// Error returns err, or one that wraps it and has no secret in its text.
func (s *Set) Error(err error) error {
	if err == nil {
		return nil
	}
	if text := s.Text(err.Error()); text != err.Error() {
		return redacted{cause: err, text: text}
	}
	return err
}

type redacted struct {
	cause error
	text  string
}

func (r redacted) Error() string { return r.text }
func (r redacted) Unwrap() error { return r.cause }

// Writer redacts each write on its own, which suits a log that writes a whole
// record at a time.
func (s *Set) Writer(w io.Writer) io.Writer { return writer{set: s, to: w} }

type writer struct {
	set *Set
	to  io.Writer
}

func (w writer) Write(p []byte) (int, error) {
	if _, err := io.WriteString(w.to, w.set.Text(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
