// Package search ranks tools against a query, and describes them compactly.
//
// The ranker is BM25F over a tool's name, title, description, server and
// parameters. An [Index] is immutable, so any number of queries may share it.
package search

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Document is the searchable text of one tool.
type Document struct {
	Server      string
	Name        string
	Title       string
	Description string
	InputSchema jsontext.Value
	// LowPriority marks a tool that the user did not choose to have. It needs a
	// better match to outrank one that they did.
	LowPriority bool
}

// The fields of a document.
const (
	fieldName = iota
	fieldSummary
	fieldDescription
	fieldServer
	fieldParameters
	fieldParameterText
	fieldCount
)

var fieldWeights = [fieldCount]float64{
	fieldName:          2.5,
	fieldSummary:       0.7, // on top of its weight as part of the description
	fieldDescription:   1,
	fieldServer:        2,
	fieldParameters:    0.6,
	fieldParameterText: 0.15,
}

const (
	saturation        = 4    // BM25's k1
	lengthPenalty     = 0.55 // BM25's b
	rarityPower       = 1.2  // above 1, a rare word outweighs several common ones
	lowPriorityWeight = 0.6  // the share of its score that such a tool keeps, unless the query names it
	deprecatedWeight  = 0.6  // the share that a deprecated tool keeps
	wholeNameBonus    = 0.3  // the bonus for a query that has every word of the name
	exactNameBonus    = 1000 // puts a tool first when the query is its name
)

// maxFieldBytes bounds what one tool can make the index read.
const maxFieldBytes = 8 << 10

// An Index answers queries over a fixed list of documents.
type Index struct {
	docs     []Document // without their text
	postings map[string][]posting
	terms    []string // the keys of postings, sorted
}

// A posting is what one term adds to one document's score.
type posting struct {
	doc       int32
	score     float32
	nameShare float32 // how much of the name the term is
}

// New indexes docs.
func New(docs []Document) *Index {
	ix := &Index{docs: make([]Document, len(docs)), postings: map[string][]posting{}}
	a := newAnalyzer()
	fields := make([][fieldCount][]string, len(docs))
	var average [fieldCount]float64
	for i, d := range docs {
		ix.docs[i] = Document{Server: d.Server, Name: d.Name, LowPriority: d.LowPriority}
		name := a.terms(d.Name)
		for _, t := range a.terms(d.Title) {
			if !slices.Contains(name, t) {
				name = append(name, t)
			}
		}
		names, text := parameterText(d.InputSchema)
		fields[i] = [fieldCount][]string{
			fieldName:          name,
			fieldSummary:       a.terms(Summary(d.Description)),
			fieldDescription:   a.terms(d.Description),
			fieldServer:        a.terms(d.Server),
			fieldParameters:    a.terms(names),
			fieldParameterText: a.terms(text),
		}
		for f, terms := range fields[i] {
			average[f] += float64(len(terms)) / float64(len(docs))
		}
	}

	frequency := map[string]float64{}
	for i := range docs {
		clear(frequency)
		for f, terms := range fields[i] {
			for _, t := range terms {
				frequency[t] += fieldWeights[f] / (1 - lengthPenalty + lengthPenalty*float64(len(terms))/average[f])
			}
		}
		name := slices.Compact(slices.Sorted(slices.Values(fields[i][fieldName])))
		weight := 1.0
		if isDeprecated(docs[i].Description) {
			weight = deprecatedWeight
		}
		for t, tf := range frequency {
			var share float32
			if slices.Contains(name, t) {
				share = 1 / float32(len(name))
			}
			ix.postings[t] = append(ix.postings[t], posting{doc: int32(i), score: float32(weight * tf / (saturation + tf)), nameShare: share})
		}
	}
	for t, list := range ix.postings {
		n := float64(len(list))
		idf := float32(math.Pow(math.Log(1+(float64(len(docs))-n+0.5)/(n+0.5)), rarityPower))
		for i := range list {
			list[i].score *= idf
		}
		ix.terms = append(ix.terms, t)
	}
	slices.Sort(ix.terms)
	return ix
}

// isDeprecated goes by the description, since MCP has no member for it.
func isDeprecated(description string) bool {
	return strings.Contains(description, "DEPRECATED") || strings.HasPrefix(strings.ToLower(strings.TrimLeft(description, "[(* ")), "deprecated")
}

// Search returns the positions of the best documents for query, at most limit
// of them, best first. A document must share a term with the query, and pass
// keep if that is not nil.
func (ix *Index) Search(query string, limit int, keep func(doc int) bool) []int {
	scores, named := make([]float32, len(ix.docs)), make([]float32, len(ix.docs))
	for _, q := range ix.expand(query) {
		for _, p := range ix.postings[q.term] {
			scores[p.doc] += float32(q.weight) * p.score
			named[p.doc] += float32(min(q.weight, 1)) * p.nameShare
		}
	}

	type hit struct {
		doc   int
		score float32
	}
	var best []hit
	query = strings.TrimSpace(query)
	for doc, score := range scores {
		whole := named[doc] * named[doc] // near 1 if the query has every word of the name
		score *= 1 + wholeNameBonus*whole
		if ix.docs[doc].LowPriority {
			score *= lowPriorityWeight + (1-lowPriorityWeight)*whole
		}
		if ix.docs[doc].isNamed(query) {
			score += exactNameBonus
		}
		if score == 0 || limit <= 0 {
			continue
		}
		if len(best) == limit && score <= best[limit-1].score || keep != nil && !keep(doc) {
			continue
		}
		at, _ := slices.BinarySearchFunc(best, score, func(h hit, score float32) int {
			return cmp.Or(cmp.Compare(score, h.score), -1) // ties keep the documents' order
		})
		best = slices.Insert(best, at, hit{doc: doc, score: score})
		best = best[:min(len(best), limit)]
	}
	docs := make([]int, len(best))
	for i, h := range best {
		docs[i] = h.doc
	}
	return docs
}

// isNamed reports whether query is the tool's name, alone or after its server's.
func (d *Document) isNamed(query string) bool {
	prefix, ok := strings.CutSuffix(query, d.Name)
	if !ok || prefix == "" {
		return ok
	}
	separator, ok := strings.CutPrefix(prefix, d.Server)
	return ok && (separator == "__" || separator == "/")
}
