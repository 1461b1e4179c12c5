package search

import (
	"slices"
	"strings"
	"unicode"
)

// MaxLearnedTerms bounds what is remembered of the queries that led to one tool.
const MaxLearnedTerms = 200

const (
	maxQueryTerms  = 24
	maxTermBytes   = 24
	maxTermRepeats = 3

	learnedWeight     = 0.8
	learnedSaturation = 1    // as BM25's k1
	learnedLength     = 0.05 // what each of a tool's learned terms adds to that
)

// LearnableTerms returns the terms of a query that say what kind of tool was
// wanted. It leaves out what looks like an argument, such as a path, an address,
// a number or a key, which would not come again and may be private.
func LearnableTerms(query string) []string {
	var kept []string
	for _, word := range strings.Fields(query) {
		isArgument := strings.ContainsAny(word, `@=/\`) || strings.ContainsFunc(word, unicode.IsDigit) || countLatin(word) > maxTermBytes
		if !isArgument {
			kept = append(kept, word)
		}
	}
	var terms []string
	for _, term := range newAnalyzer().terms(strings.Join(kept, " ")) {
		if len(terms) < maxQueryTerms && len(term) <= maxTermBytes && !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	}
	return terms
}

// countLatin counts a word's ASCII characters, since a long run of another script may be a whole sentence.
func countLatin(word string) (n int) {
	for _, r := range word {
		if r < unicode.MaxASCII {
			n++
		}
	}
	return n
}

// Remember returns a tool's learned terms, newest first, after one more query.
// A query that is repeated often does not push the others out.
func Remember(known, query []string) []string {
	var terms []string
	repeats := map[string]int{}
	for _, term := range slices.Concat(query, known) {
		repeats[term]++
		if repeats[term] <= maxTermRepeats && len(terms) < MaxLearnedTerms {
			terms = append(terms, term)
		}
	}
	return terms
}

// Learned is one more field of some tools: the terms of the queries that led to
// each. It is apart from an [Index], since it changes often and differs by user.
type Learned struct {
	postings map[string][]learnedPosting
}

type learnedPosting struct {
	tool   int32
	weight float32
}

// NewLearned indexes each tool's learned terms, and numbers the tools in order.
func NewLearned(tools [][]string) *Learned {
	l := &Learned{postings: map[string][]learnedPosting{}}
	for tool, terms := range tools {
		counts := map[string]float64{}
		for _, term := range terms {
			counts[term]++
		}
		// A tool that many queries led to has many terms, each of which says less.
		saturation := learnedSaturation + learnedLength*float64(len(terms))
		for term, count := range counts {
			l.postings[term] = append(l.postings[term], learnedPosting{tool: int32(tool), weight: float32(learnedWeight * count / (count + saturation))})
		}
	}
	return l
}

// A Usage applies what was learned to one index.
type Usage struct {
	*Learned
	// Docs has the position in the index of each learned tool, or -1 if it is not there.
	Docs []int
}

// addTo scores the documents that a term has led to. holders is how many have it in their own text.
func (u Usage) addTo(matches []match, ix *Index, q queryTerm, holders int) {
	list := u.postings[q.term]
	if len(list) == 0 {
		return
	}
	weight := float32(q.weight * ix.rarity(min(holders+len(list), ix.size)))
	for _, p := range list {
		if doc := u.Docs[p.tool]; doc >= 0 {
			matches[doc].score += weight * p.weight
		}
	}
}
