package search

import (
	"iter"
	"strings"
	"sync"
	"unicode"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"golang.org/x/text/unicode/norm"
)

// An analyzer turns text into terms: lower-cased, stemmed words without the
// stop words. It remembers the words that it has seen.
type analyzer struct {
	stems map[string]string // "" for a stop word
}

func newAnalyzer() *analyzer { return &analyzer{stems: map[string]string{}} }

func (a *analyzer) terms(text string) []string {
	var terms []string
	for w := range words(text) {
		if t := a.stem(w); t != "" {
			terms = append(terms, t)
		}
	}
	return terms
}

func (a *analyzer) stem(word string) string {
	stem, ok := a.stems[word]
	if !ok {
		if !stopWords()[word] {
			env := snowballstem.NewEnv(word)
			english.Stem(env)
			stem = env.Current()
		}
		a.stems[word] = stem
	}
	return stem
}

// words splits text at punctuation and inside identifiers, lower-cases it and
// drops accents. A mixed-case word is also given whole, so that "GitHub"
// matches "github". Scripts written without spaces give overlapping pairs.
func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		var runes []rune
		for _, r := range norm.NFKD.String(text[:min(len(text), maxFieldBytes)]) {
			if r < 0x300 || r > 0x36f { // not a combining accent
				runes = append(runes, r)
			}
		}
		for start, end := 0, 0; start < len(runes); start = end {
			class := classOf(runes[start])
			for end < len(runes) && classOf(runes[end]) == class {
				end++
			}
			var parts [][]rune
			switch run := runes[start:end]; class {
			case spaced:
				parts = splitIdentifier(run)
			case unspaced:
				for i := range max(len(run)-1, 1) {
					parts = append(parts, run[i:min(i+2, len(run))])
				}
			}
			for _, p := range parts {
				if !yield(strings.ToLower(string(p))) {
					return
				}
			}
		}
	}
}

// The classes of character.
const (
	separator = iota
	spaced
	unspaced
)

func classOf(r rune) int {
	switch {
	case r > unicode.MaxLatin1 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)):
		return unspaced
	case unicode.IsLetter(r) || unicode.IsDigit(r) || r > unicode.MaxLatin1 && unicode.IsMark(r):
		return spaced
	}
	return separator
}

// splitIdentifier gives get, HTTP, Status and the whole for "getHTTPStatus".
func splitIdentifier(word []rune) [][]rune {
	var parts [][]rune
	start := 0
	for i := 1; i < len(word); i++ {
		before, r, rest := word[i-1], word[i], word[i+1:]
		plural := len(rest) == 1 && rest[0] == 's' // as in "URLs"
		endsAcronym := len(rest) > 0 && unicode.IsLower(rest[0]) && !plural
		if unicode.IsUpper(r) && (unicode.IsLower(before) || endsAcronym) || unicode.IsDigit(r) != unicode.IsDigit(before) {
			parts = append(parts, word[start:i])
			start = i
		}
	}
	if start > 0 {
		parts = append(parts, word[start:])
	}
	return append(parts, word)
}

var stopWords = sync.OnceValue(func() map[string]bool {
	set := map[string]bool{}
	for w := range strings.FieldsSeq(`a about above after again all also am an and any are as at
		be because been before being below between both but by can could d did do does doing don during
		each few for from further had has have having he her here hers him his how i if in into is it its
		just ll m may me might more most much must my myself no nor not of on once only or other our ours own
		re s same shall she should so some such t than that the their theirs them then there these they this
		those through to too under until us ve very was we were what when where whether which while who whom
		why will with would you your yours
		hello hey hi please kindly thank thanks want need like help know tell give provide`) {
		set[w] = true
	}
	return set
})
