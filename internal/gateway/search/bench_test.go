package search

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

// A dataSet is a folder under $SEARCH_DATA: see docs/performance.md.
type dataSet struct {
	docs    []Document
	queries []labelledQuery
}

type labelledQuery struct {
	Query    string   `json:"query"`
	Relevant []string `json:"relevant"`
}

func loadSet(tb testing.TB, dir string) dataSet {
	tb.Helper()
	var set dataSet
	catalog, err := os.ReadFile(filepath.Join(dir, "catalog.json"))
	if err == nil {
		err = json.Unmarshal(catalog, &set.docs, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		tb.Fatal(err)
	}
	lines, err := os.ReadFile(filepath.Join(dir, "dev.jsonl"))
	if err != nil {
		tb.Fatal(err)
	}
	for line := range bytes.Lines(lines) {
		var q labelledQuery
		if err := json.Unmarshal(line, &q); err != nil {
			tb.Fatal(err)
		}
		set.queries = append(set.queries, q)
	}
	return set
}

func dataDirs(tb testing.TB) []string {
	root := os.Getenv("SEARCH_DATA")
	if root == "" {
		return nil
	}
	catalogs, _ := filepath.Glob(filepath.Join(root, "*", "catalog.json"))
	if len(catalogs) == 0 {
		tb.Fatalf("no */catalog.json under %s", root)
	}
	for i, c := range catalogs {
		catalogs[i] = filepath.Dir(c)
	}
	return catalogs
}

func (s dataSet) isRelevantTo(q labelledQuery) func(doc int) bool {
	return func(doc int) bool { return slices.Contains(q.Relevant, s.docs[doc].Server+"/"+s.docs[doc].Name) }
}

// halves parts the queries by their line numbers. The ranker's later weights were chosen on the first half.
func (s dataSet) halves() (first, second dataSet) {
	first.docs, second.docs = s.docs, s.docs
	for pair := range slices.Chunk(s.queries, 2) {
		first.queries, second.queries = append(first.queries, pair[0]), append(second.queries, pair[1:]...)
	}
	return first, second
}

// learn plays a user who makes each query, and calls the first relevant tool among the first hits.
func (s dataSet) learn(ix *Index, hits int) Usage {
	usage := Usage{Learned: NewLearned(nil)}
	var terms [][]string
	for _, q := range s.queries {
		found := ix.Search(q.Query, hits, nil, usage)
		rank := slices.IndexFunc(found, s.isRelevantTo(q))
		if rank < 0 {
			continue
		}
		if !slices.Contains(usage.Docs, found[rank]) {
			usage.Docs, terms = append(usage.Docs, found[rank]), append(terms, nil)
		}
		tool := slices.Index(usage.Docs, found[rank])
		terms[tool] = Remember(terms[tool], LearnableTerms(q.Query))
		usage.Learned = NewLearned(terms)
	}
	return usage
}

// quality returns hit@1, hit@5 and the mean reciprocal rank in the first ten.
func (s dataSet) quality(ix *Index, usage ...Usage) (hit1, hit5, mrr float64) {
	for _, q := range s.queries {
		rank := 1 + slices.IndexFunc(ix.Search(q.Query, 10, nil, usage...), s.isRelevantTo(q))
		if rank == 0 {
			continue
		}
		if rank == 1 {
			hit1++
		}
		if rank <= 5 {
			hit5++
		}
		mrr += 1 / float64(rank)
	}
	n := float64(len(s.queries))
	return hit1 / n, hit5 / n, mrr / n
}

// timeQueries makes all the queries in each round. It keeps each query's fastest
// time, which other work on the machine does not disturb, and reports their mean and the slowest.
func (s dataSet) timeQueries(b *testing.B, ix *Index, usage ...Usage) {
	fastest := slices.Repeat([]time.Duration{time.Hour}, len(s.queries))
	for b.Loop() {
		for i, q := range s.queries {
			start := time.Now()
			ix.Search(q.Query, 5, nil, usage...)
			fastest[i] = min(fastest[i], time.Since(start))
		}
	}
	var total time.Duration
	for _, took := range fastest {
		total += took
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(total.Seconds()*1000/float64(len(fastest)), "ms/query")
	b.ReportMetric(slices.Max(fastest).Seconds()*1000, "ms/slowest-query")
}

func BenchmarkRanking(b *testing.B) {
	dirs := dataDirs(b)
	if dirs == nil {
		b.Skip("needs labelled queries: make bench SEARCH_DATA=DIR")
	}
	for _, dir := range dirs {
		b.Run(filepath.Base(dir), func(b *testing.B) {
			set := loadSet(b, dir)
			ix := New(set.docs)
			set.timeQueries(b, ix)
			hit1, hit5, mrr := set.quality(ix)
			b.ReportMetric(hit1, "hit@1")
			b.ReportMetric(hit5, "hit@5")
			b.ReportMetric(mrr, "MRR")
		})
	}
}

// BenchmarkLearning learns from one half of the queries, and ranks the other.
func BenchmarkLearning(b *testing.B) {
	for _, dir := range dataDirs(b) {
		seen, unseen := loadSet(b, dir).halves()
		ix := New(seen.docs)
		for _, hits := range []int{0, 5, 50} {
			b.Run(fmt.Sprintf("%s/reads-%d-hits", filepath.Base(dir), hits), func(b *testing.B) {
				usage := seen.learn(ix, hits)
				unseen.timeQueries(b, ix, usage)
				hit1, hit5, _ := unseen.quality(ix, usage)
				repeated, _, _ := seen.quality(ix, usage)
				b.ReportMetric(hit1, "hit@1")
				b.ReportMetric(hit5, "hit@5")
				b.ReportMetric(repeated, "repeated-hit@1")
			})
		}
	}
}

// betweenJobs matches where a request may go on to another job.
var betweenJobs = regexp.MustCompile(`(?i)[.;?!]\s+|,?\s+(?:and then|then|and)\s+`)

// BenchmarkSplitting shows why a query is not split into jobs. The whole query and
// each of its parts take turns in the result, as several queries do.
func BenchmarkSplitting(b *testing.B) {
	for _, dir := range dataDirs(b) {
		_, unseen := loadSet(b, dir).halves()
		ix := New(unseen.docs)
		b.Run(filepath.Base(dir), func(b *testing.B) {
			const shown = 5
			hits := 0
			for _, q := range unseen.queries {
				var rankings [][]int
				for _, part := range append([]string{q.Query}, betweenJobs.Split(q.Query, 3)...) {
					rankings = append(rankings, ix.Search(part, shown, nil))
				}
				if slices.ContainsFunc(TakeTurns(rankings, shown), unseen.isRelevantTo(q)) {
					hits++
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(hits)/float64(len(unseen.queries)), "hit@5")
		})
	}
}

// BenchmarkGrowth repeats the largest catalog under new server names. Without
// $SEARCH_DATA it repeats the tests' small one, whose terms are far denser.
func BenchmarkGrowth(b *testing.B) {
	set := dataSet{docs: tools, queries: []labelledQuery{{Query: "save the text to a file"}, {Query: "open a bug report"}}}
	for _, dir := range dataDirs(b) {
		if s := loadSet(b, dir); len(s.docs) > len(set.docs) {
			set = s
		}
	}
	for _, n := range []int{3000, 10000, 30000} {
		docs := make([]Document, n)
		for i := range docs {
			docs[i] = set.docs[i%len(set.docs)]
			docs[i].Server += fmt.Sprint("-", i/len(set.docs))
		}
		b.Run(fmt.Sprint("query/", n), func(b *testing.B) { set.timeQueries(b, New(docs)) })
		b.Run(fmt.Sprint("index/", n), func(b *testing.B) {
			for b.Loop() {
				New(docs)
			}
		})
	}
}
