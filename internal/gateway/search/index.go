// Package search ranks tools against a query, and describes them compactly.
//
// The ranker is BM25F over a tool's name, title, description, server and
// parameters. Its server's subject and the queries that have led to it add to
// that. Each server's tools are analysed once, into a [Segment]. An [Index]
// is a list of segments, so users whose catalogs overlap share nearly all the work.
// Both are immutable, and any number of queries may share them.
package search

import (
	"cmp"
	"iter"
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

var fieldWeights = [fieldCount]float32{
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
	serverWeight      = 0.04 // what a term adds to a server's tools if all of them have it, or the server says it of itself
	exactNameBonus    = 1000 // puts a tool first when the query is its name
)

// maxFieldBytes bounds what one tool can make the index read.
const maxFieldBytes = 8 << 10

// An Index answers queries over the documents of some segments, which it numbers in order.
type Index struct {
	segments []*Segment
	// firstDocs has the number of each segment's first document, and size counts all documents.
	firstDocs []int
	size      int
	// lengthCost is what each word of a field adds to the divisor of a match in it.
	lengthCost [fieldCount]float32
}

// New indexes docs, in which those of one server stand together.
func New(docs []Document) *Index {
	var segments []*Segment
	for len(docs) > 0 {
		end := slices.IndexFunc(docs, func(d Document) bool { return d.Server != docs[0].Server })
		if end < 0 {
			end = len(docs)
		}
		segments, docs = append(segments, NewSegment(docs[:end], "")), docs[end:]
	}
	return Join(segments...)
}

// Join returns the index of these segments. It takes time only for each segment,
// and not for each document.
func Join(segments ...*Segment) *Index {
	ix := &Index{segments: segments, firstDocs: make([]int, len(segments))}
	var words [fieldCount]int
	for i, segment := range segments {
		ix.firstDocs[i] = ix.size
		ix.size += len(segment.docs)
		for f, count := range segment.words {
			words[f] += count
		}
	}
	for f, count := range words {
		ix.lengthCost[f] = lengthPenalty * float32(ix.size) / float32(max(count, 1))
	}
	return ix
}

// A match is how well one document fits a query.
type match struct {
	score float32
	// named is how much of the document's name the query has.
	named float32
}

// match scores every document.
func (ix *Index) match(terms []queryTerm, usage []Usage) []match {
	matches := make([]match, ix.size)
	evidence := make([]serverEvidence, len(ix.segments))
	var found []segmentPostings
	for _, q := range terms {
		var holders int
		found, holders = ix.lookUp(q.term, found[:0])
		weight := float32(q.weight * ix.rarity(holders))
		for _, in := range found {
			segment := ix.segments[in.segment]
			for _, p := range in.postings {
				doc, m := &segment.docs[p.doc], &matches[ix.firstDocs[in.segment]+int(p.doc)]
				m.score += weight * doc.weight * ix.saturatedFrequency(p, doc)
				if p.counts[fieldName] > 0 {
					m.named += float32(min(q.weight, 1)) * doc.nameShare
				}
			}
			evidence[in.segment].add(segment, q.term, len(in.postings), weight)
		}
		for _, u := range usage {
			u.addTo(matches, ix, q, holders)
		}
	}
	for i, segment := range ix.segments {
		evidence[i].addTo(matches[ix.firstDocs[i]:][:len(segment.docs)])
	}
	return matches
}

// segmentPostings are a term's postings in one segment, which is given by its position.
type segmentPostings struct {
	segment  int
	postings []posting
}

// lookUp appends the segments that may have a term to found, and counts the documents that do.
func (ix *Index) lookUp(term string, found []segmentPostings) (_ []segmentPostings, holders int) {
	bit := bitOf(term)
	for i, segment := range ix.segments {
		if segment.known.mayHave(bit) {
			postings := segment.postings[term]
			found = append(found, segmentPostings{segment: i, postings: postings})
			holders += len(postings)
		}
	}
	return found, holders
}

// serverEvidence is how well a server as a whole fits a query. Of two tools that
// fit equally, it favours the one whose server is about the query's subject.
type serverEvidence struct{ ofTools, ofDescription float32 }

func (e *serverEvidence) add(server *Segment, term string, holders int, weight float32) {
	if holders > 0 {
		e.ofTools += serverWeight * weight * float32(math.Sqrt(float64(holders)/float64(len(server.docs))))
	}
	if server.about[term] {
		e.ofDescription += serverWeight * weight
	}
}

// addTo raises the scores of the server's tools. What its other tools say cannot find a tool by itself.
func (e serverEvidence) addTo(matches []match) {
	for i := range matches {
		if matches[i].score > 0 {
			matches[i].score += e.ofTools
		}
		matches[i].score += e.ofDescription
	}
}

// rarity is the inverse document frequency of a term that some documents have.
func (ix *Index) rarity(holders int) float64 {
	n := float64(holders)
	return math.Pow(math.Log(1+(float64(ix.size)-n+0.5)/(n+0.5)), rarityPower)
}

// saturatedFrequency weighs a term's occurrences in a document, from 0 towards 1.
func (ix *Index) saturatedFrequency(p posting, doc *indexedDocument) float32 {
	var frequency float32
	for f, count := range p.counts {
		if count > 0 {
			frequency += float32(count) * fieldWeights[f] / (1 - lengthPenalty + ix.lengthCost[f]*float32(doc.lengths[f]))
		}
	}
	return frequency / (saturation + frequency)
}

// termsFrom returns the first terms, in order and up to a limit, that start with a
// prefix, which has at least minPrefix bytes.
func (ix *Index) termsFrom(prefix string, limit int) []string {
	var found []string
	start := bitOf(prefix[:minPrefix])
	for _, segment := range ix.segments {
		if !segment.starts.mayHave(start) {
			continue
		}
		i, _ := slices.BinarySearch(segment.terms, prefix)
		for _, term := range segment.terms[i:min(i+limit, len(segment.terms))] {
			if !strings.HasPrefix(term, prefix) {
				break
			}
			if at, isKnown := slices.BinarySearch(found, term); !isKnown {
				found = slices.Insert(found, at, term)
			}
		}
	}
	return found[:min(limit, len(found))]
}

// documents yields the documents with their numbers.
func (ix *Index) documents() iter.Seq2[int, *indexedDocument] {
	return func(yield func(int, *indexedDocument) bool) {
		number := 0
		for _, segment := range ix.segments {
			for i := range segment.docs {
				if !yield(number, &segment.docs[i]) {
					return
				}
				number++
			}
		}
	}
}

// Search returns the positions of the best documents for query, at most limit
// of them, best first. A document must pass keep, if that is not nil, and share a
// term with the query: itself, through its server's description, or through usage.
func (ix *Index) Search(query string, limit int, keep func(doc int) bool, usage ...Usage) []int {
	matches := ix.match(ix.expand(query), usage)

	type hit struct {
		doc   int
		score float32
	}
	var best []hit
	query = strings.TrimSpace(query)
	for doc, document := range ix.documents() {
		whole := matches[doc].named * matches[doc].named // near 1 if the query has every word of the name
		score := matches[doc].score * (1 + wholeNameBonus*whole)
		if document.isLowPriority {
			score *= lowPriorityWeight + (1-lowPriorityWeight)*whole
		}
		if document.isNamed(query) {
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
