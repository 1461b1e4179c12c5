package search

import (
	"path"
	"slices"
	"strings"
	"sync"
)

const (
	synonymWeight = 0.5
	prefixWeight  = 0.2
	repeatWeight  = 0.6  // what saying a word again adds
	positionDecay = 0.02 // a request names its task first and its details later

	minPrefix        = 4 // letters that two terms must share to be forms of one word
	maxPrefixMatches = 8
)

// A queryTerm is a term to look up, and how much it counts.
type queryTerm struct {
	term   string
	weight float64
}

// expand returns the query's terms and, at a lower weight, their synonyms and
// the other forms of each word that the index holds.
func (ix *Index) expand(query string) []queryTerm {
	var terms []queryTerm
	at := map[string]int{}
	add := func(term string, weight float64) {
		if _, ok := at[term]; !ok {
			at[term] = len(terms)
			terms = append(terms, queryTerm{term: term, weight: weight})
		}
	}
	for position, t := range newAnalyzer().terms(describeLiterals(query)) {
		if i, ok := at[t]; ok {
			terms[i].weight = min(terms[i].weight+repeatWeight, 1+repeatWeight)
		}
		add(t, 1/(1+positionDecay*float64(position)))
	}
	for _, q := range slices.Clone(terms) {
		for _, t := range synonyms()[q.term] {
			add(t, synonymWeight)
		}
		if len(q.term) < minPrefix {
			continue
		}
		for n := minPrefix; n < len(q.term); n++ {
			add(q.term[:n], prefixWeight)
		}
		for _, t := range ix.termsFrom(q.term, maxPrefixMatches) {
			add(t, prefixWeight)
		}
	}
	return terms
}

// describeLiterals replaces paths and URLs, which are a call's arguments, with
// what they say about the tool: that it takes a file of some type, or a URL on
// some site.
func describeLiterals(query string) string {
	words := strings.Fields(query)
	for i, w := range words {
		w = strings.Trim(w, "\"'`()<>,.;:")
		if _, rest, ok := strings.Cut(w, "://"); ok {
			host, _, _ := strings.Cut(rest, "/")
			words[i] = "url " + strings.TrimSuffix(strings.TrimPrefix(host, "www."), path.Ext(host))
		} else if strings.HasPrefix(w, "/") || strings.HasPrefix(w, "~/") {
			words[i] = "file " + path.Ext(w)
		}
	}
	return strings.Join(words, " ")
}

// synonymGroups are words that tool authors and their callers use for one thing.
const synonymGroups = `
create make generate build new
add insert append
delete remove erase drop
update edit modify change
get fetch retrieve obtain
read view open load
list enumerate show
search find lookup query
write save store
run execute launch
stop kill terminate cancel
send post publish
move rename
copy duplicate clone
convert transform
calculate compute
check verify validate
analyze analyse analysis
summarize summarise summary
buy purchase shop
directory folder dir
image picture photo
chart graph plot diagram
url link
web internet online
website webpage site
email mail
repository repo
database db
document doc documentation
config configuration setting
issue ticket bug
price cost
latest recent current
location place
movie film
song music
trip travel
job career
md markdown
ppt pptx powerpoint presentation slide
xlsx excel spreadsheet
js javascript
k8s kubernetes
crypto cryptocurrency`

var synonyms = sync.OnceValue(func() map[string][]string {
	a := newAnalyzer()
	of := map[string][]string{}
	for group := range strings.Lines(synonymGroups) {
		terms := a.terms(group)
		for _, t := range terms {
			of[t] = append(of[t], terms...)
		}
	}
	return of
})

// TakeTurns merges the rankings of several queries: the first of each, then the
// second of each, and so on, without repeats and up to a limit.
func TakeTurns[T comparable](rankings [][]T, limit int) (merged []T) {
	for rank := range limit {
		for _, ranking := range rankings {
			if rank < len(ranking) && len(merged) < limit && !slices.Contains(merged, ranking[rank]) {
				merged = append(merged, ranking[rank])
			}
		}
	}
	return merged
}
