package review

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// BenchmarkScan reports the share of real, harmless tools that the scan
// objects to, for each catalog under $SEARCH_DATA.
func BenchmarkScan(b *testing.B) {
	if os.Getenv("SEARCH_DATA") == "" {
		b.Skip("needs real catalogs: make bench SEARCH_DATA=DIR")
	}
	catalogs, _ := filepath.Glob(filepath.Join(os.Getenv("SEARCH_DATA"), "*", "catalog.json"))
	for _, file := range catalogs {
		b.Run(filepath.Base(filepath.Dir(file)), func(b *testing.B) {
			var tools []struct {
				Server string `json:"server"`
				Name   string `json:"name"`
			}
			var listed []jsontext.Value
			data, err := os.ReadFile(file)
			if err := errors.Join(err, json.Unmarshal(data, &tools), json.Unmarshal(data, &listed)); err != nil {
				b.Fatal(err)
			}
			var flagged, shadowing float64
			for b.Loop() {
				flagged, shadowing = 0, 0
				names := map[string][]string{}
				for _, t := range tools {
					names[t.Server] = append(names[t.Server], t.Name)
				}
				shadows := Shadowing(names)
				for i, t := range tools {
					if Scan(NewItem(Tool, t.Name, listed[i])) != nil {
						flagged++
					} else if _, ok := shadows[ToolName{t.Server, t.Name}]; ok {
						shadowing++
					}
				}
			}
			b.ReportMetric(100*(flagged+shadowing)/float64(len(tools)), "%flagged")
			b.ReportMetric(100*shadowing/float64(len(tools)), "%shadowing")
		})
	}
}
