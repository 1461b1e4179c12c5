package search

import (
	"maps"
	"math"
	"slices"
	"strings"
)

// A Segment is one server's documents, analysed. It holds counts and no scores, since
// those depend on the other segments of an index.
type Segment struct {
	docs     []indexedDocument
	postings map[string][]posting
	terms    []string // the keys of postings, sorted
	// words is the length of each field, summed over the documents.
	words [fieldCount]int
	// about has the terms of what the server says of itself.
	about map[string]bool
	// known has the terms of postings and about, and starts has the first minPrefix bytes of those of postings.
	known, starts termFilter
}

// An indexedDocument is what ranking needs of a document beside its terms.
type indexedDocument struct {
	server, name  string
	isLowPriority bool
	lengths       [fieldCount]uint16
	// weight scales its score, and nameShare is how much of its name one term of that is.
	weight, nameShare float32
}

// A posting says how often a term is in each field of one document.
type posting struct {
	doc    int32
	counts [fieldCount]uint8
}

// NewSegment analyses a server's tools, and its description and instructions.
func NewSegment(docs []Document, about string) *Segment {
	s := &Segment{docs: make([]indexedDocument, len(docs)), postings: map[string][]posting{}}
	a := newAnalyzer()
	s.about = map[string]bool{}
	for _, term := range a.terms(about) {
		s.about[term] = true
		s.known.add(bitOf(term))
	}
	for i, d := range docs {
		fields := a.fields(d)
		nameTerms := len(slices.Compact(slices.Sorted(slices.Values(fields[fieldName]))))
		doc := &s.docs[i]
		*doc = indexedDocument{server: d.Server, name: d.Name, isLowPriority: d.LowPriority, weight: 1, nameShare: 1 / float32(max(nameTerms, 1))}
		if isDeprecated(d.Description) {
			doc.weight = deprecatedWeight
		}
		for f, terms := range fields {
			doc.lengths[f] = uint16(min(len(terms), math.MaxUint16))
			s.words[f] += len(terms)
			for _, term := range terms {
				s.count(term, int32(i), f)
			}
		}
	}
	s.terms = slices.Sorted(maps.Keys(s.postings))
	for _, term := range s.terms {
		s.known.add(bitOf(term))
		s.starts.add(bitOf(term[:min(len(term), minPrefix)]))
	}
	return s
}

// count notes one occurrence of a term. Documents must come in order.
func (s *Segment) count(term string, doc int32, field int) {
	list := s.postings[term]
	if len(list) == 0 || list[len(list)-1].doc != doc {
		list = append(list, posting{doc: doc})
		s.postings[term] = list
	}
	if count := &list[len(list)-1].counts[field]; *count < math.MaxUint8 {
		*count++
	}
}

// fields returns the terms of each field of a document.
func (a *analyzer) fields(d Document) [fieldCount][]string {
	name := a.terms(d.Name)
	for _, t := range a.terms(d.Title) {
		if !slices.Contains(name, t) {
			name = append(name, t)
		}
	}
	names, text := parameterText(d.InputSchema)
	return [fieldCount][]string{
		fieldName:          name,
		fieldSummary:       a.terms(Summary(d.Description)),
		fieldDescription:   a.terms(d.Description),
		fieldServer:        a.terms(d.Server),
		fieldParameters:    a.terms(names),
		fieldParameterText: a.terms(text),
	}
}

// isDeprecated goes by the description, since MCP has no member for it.
func isDeprecated(description string) bool {
	return strings.Contains(description, "DEPRECATED") || strings.HasPrefix(strings.ToLower(strings.TrimLeft(description, "[(* ")), "deprecated")
}

// isNamed reports whether query is the tool's name, alone or after its server's.
func (d *indexedDocument) isNamed(query string) bool {
	prefix, ok := strings.CutSuffix(query, d.name)
	if !ok || prefix == "" {
		return ok
	}
	separator, ok := strings.CutPrefix(prefix, d.server)
	return ok && (separator == "__" || separator == "/")
}
