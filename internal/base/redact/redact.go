// Package redact takes known secret values out of text that is kept or shown.
package redact

import (
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Mark stands where a secret was.
const Mark = "[redacted]"

const (
	// MinLength is the length of the shortest value that is hidden. Anything
	// shorter turns up in ordinary text.
	MinLength = 6
	// headLength is how many of a secret's first bytes it is indexed by.
	headLength = 4
)

// A Set is the secrets that a daemon knows. Its zero value is empty, and so is
// a nil Set. A scan costs the same however many secrets there are.
type Set struct {
	mu      sync.RWMutex
	sources map[string]generations
	uses    map[string]int
	byHead  map[string][]string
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
	var forms []string
	for _, value := range values {
		forms = append(forms, encodedForms(value)...)
	}
	slices.Sort(forms)
	forms = slices.Compact(forms)
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.sources[source]
	if slices.Equal(old.current, forms) {
		return
	}
	if s.sources == nil {
		s.sources, s.uses, s.byHead = map[string]generations{}, map[string]int{}, map[string][]string{}
	}
	s.sources[source] = generations{current: forms, previous: old.current}
	for _, form := range forms {
		s.uses[form]++
		if s.uses[form] == 1 {
			head := form[:headLength]
			s.byHead[head] = append(s.byHead[head], form)
			word, bit := filterBit(head)
			s.filter[word] |= bit
		}
	}
	for _, form := range old.previous {
		s.uses[form]--
		if s.uses[form] == 0 {
			head := form[:headLength]
			delete(s.uses, form)
			s.byHead[head] = slices.DeleteFunc(s.byHead[head], func(f string) bool { return f == form })
			if len(s.byHead[head]) == 0 {
				delete(s.byHead, head)
			}
		}
	}
}

// encodedForms returns the ways in which a value is commonly written out: as it
// is, line by line, in a URL, and quoted once or twice.
func encodedForms(value string) []string {
	forms := []string{value, url.QueryEscape(value), url.PathEscape(value), strings.ReplaceAll(url.QueryEscape(value), "+", "%20")}
	for line := range strings.Lines(value) {
		forms = append(forms, strings.TrimSpace(line))
	}
	inner := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	asJSON, _ := json.Marshal(value) // A string always encodes.
	for _, once := range []string{inner(string(asJSON)), inner(strconv.Quote(value))} {
		forms = append(forms, once, inner(strconv.Quote(once)))
	}
	return slices.DeleteFunc(forms, func(form string) bool { return min(len(form), len(value)) < MinLength })
}

func filterBit(head string) (word uint32, bit uint64) {
	hash := (uint32(head[0]) | uint32(head[1])<<8 | uint32(head[2])<<16 | uint32(head[3])<<24) * 2654435761 >> 16
	return hash >> 6, 1 << (hash & 63)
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
	if s == nil {
		return text
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.uses) == 0 {
		return text
	}
	var out strings.Builder
	done := 0 // how much of text is accounted for in out
	for i := 0; i+headLength <= len(text); i++ {
		head := text[i : i+headLength]
		if word, bit := filterBit(head); s.filter[word]&bit == 0 {
			continue
		}
		for _, secret := range s.byHead[head] {
			if strings.HasPrefix(text[i:], secret) || truncated && strings.HasPrefix(secret, text[i:]) {
				if i >= done { // Secrets that overlap share one mark.
					out.WriteString(text[done:i])
					out.WriteString(Mark)
				}
				done = max(done, min(i+len(secret), len(text)))
			}
		}
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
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
