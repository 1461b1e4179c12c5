package search

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var tools = []Document{
	{Server: "files", Name: "read_file", Description: "Read the contents of a file."},
	{Server: "files", Name: "write_file", Description: "Write text to a file, replacing its contents."},
	{Server: "files", Name: "createDirectory", Description: "Create a directory and its parents."},
	{Server: "github", Name: "create_issue", Description: "Open an issue in a repository."},
	{Server: "github", Name: "listPRs", Title: "Pull requests"},
	{Server: "net", Name: "getHTTPStatus", Description: "Probe a URL."},
	{Server: "net", Name: "weatherreport", Description: "Tomorrow's forecast."},
	{Server: "news", Name: "headlines", Description: "A report on sport, weather and politics."},
	{Server: "rail", Name: "tickets", Description: "查询火车余票信息"},
	{Server: "food", Name: "places", Description: "Trouver un café", InputSchema: []byte(`{"properties":{"postcode":{"enum":["Montmartre"]}}}`)},
	{Server: "misc", Name: "about", InputSchema: []byte(`{"properties":[1]}`)},
}

func TestSearch(t *testing.T) {
	ix := New(tools)
	for query, want := range map[string]string{
		"reading files":                       "read_file",
		"save it to /home/issue/weather.txt":  "write_file",
		"make a folder":                       "createDirectory",
		"file a bug on GitHub":                "create_issue",
		"pull request":                        "listPRs",
		"http status":                         "getHTTPStatus",
		"is https://example.com/read/file up": "getHTTPStatus",
		"weatherrep":                          "weatherreport",
		"politic":                             "headlines",
		"火车票":                                 "tickets",
		"CAFE":                                "places",
		"postcode":                            "places",
		"montmartre":                          "places",
		"about":                               "about",
		"misc__about":                         "about",
		"xylophone":                           "",
		"can you please":                      "",
		"":                                    "",
	} {
		got := ""
		if hits := ix.Search(query, 1, nil); len(hits) > 0 {
			got = tools[hits[0]].Name
		}
		if got != want {
			t.Errorf("Search(%q) = %q, want %q", query, got, want)
		}
	}
}

func TestSearchFiltersBeforeItLimits(t *testing.T) {
	got := New(tools).Search("read file", 1, func(doc int) bool { return doc != 0 })
	if !slices.Equal(got, []int{1}) {
		t.Errorf("got %v, want the second best", got)
	}
	if got := New(nil).Search("file", 5, nil); len(got) != 0 {
		t.Errorf("an empty index found %v", got)
	}
}

func TestIncidentalToolsWinOnlyByName(t *testing.T) {
	docs := append(slices.Clone(tools), Document{
		Server:      "own",
		Name:        "create_note",
		Description: "Report the forecast for tomorrow.",
		LowPriority: true,
	})
	for query, want := range map[string]string{"tomorrow forecast report": "weatherreport", "create a note": "create_note"} {
		if got := docs[New(docs).Search(query, 1, nil)[0]].Name; got != want {
			t.Errorf("Search(%q) = %q, want %q", query, got, want)
		}
	}
}

func TestADeprecatedToolGivesWayToItsSuccessor(t *testing.T) {
	ix := New([]Document{
		{Server: "fs", Name: "read_file", Description: "Read a file as text. DEPRECATED: Use read_text_file instead."},
		{Server: "fs", Name: "read_text_file", Description: "Read a file as text."},
	})
	for query, want := range map[string][]int{"read a file": {1, 0}, "read_file": {0, 1}} {
		if got := ix.Search(query, 2, nil); !slices.Equal(got, want) {
			t.Errorf("Search(%q) = %v, want %v", query, got, want)
		}
	}
}

func TestSignature(t *testing.T) {
	long := strings.Repeat("x", maxSignatureBytes)
	for _, c := range [][2]string{
		{`{"type":"object"}`, "()"},
		{`true`, "()"},
		{`{"properties":{"z":{"type":"integer"},"a":{"type":"string"}},"required":["a"]}`, "(a: string, z?: integer)"},
		{`{"properties":{"m":{"enum":["a",2]},"n":{"type":"string","enum":["1","2","3","4","5"]}}}`, "(m?: 'a'|2, n?: string)"},
		{`{"properties":{"l":{"type":"array","items":{"type":["string","number"]}},"t":true}}`, "(l?: (string|number)[], t?: any)"},
		{`{"properties":{"o":{"anyOf":[{"$ref":"#/x"},{"type":"null"}]}},"required":true}`, "(o?: object)"},
		{`{"properties":{"o":{},"` + long + `":{}},"required":["` + long + `"]}`, "(" + long + ": any, …)"},
	} {
		if got := Signature([]byte(c[0])); got != c[1] {
			t.Errorf("Signature(%s) = %s, want %s", c[0], got, c[1])
		}
	}
}

func TestSummary(t *testing.T) {
	const sentence = "Reads a file from the disk of the machine that it runs on."
	if got := Summary("\n  " + sentence + "\n\n" + strings.Repeat("word ", 90)); got != sentence {
		t.Errorf("got %q", got)
	}
	if got := Summary(strings.Repeat("字", 200)); !utf8.ValidString(got) || len(got) > maxSummaryBytes+len("…") {
		t.Errorf("got %q", got)
	}
}

func TestCheckArguments(t *testing.T) {
	const schema = `{"properties":{"n":{"type":"integer"},"m":{"type":"string","enum":["a"]},"r":{"$ref":"#"}},` +
		`"required":["n"],"additionalProperties":false}`
	for arguments, want := range map[string]string{
		`{"n":-9007199254740993,"m":null,"r":[]}`: "<nil>",
		``:                     `"n" is required`,
		`{"n":"1","m":"b"}`:    `"m" must be one of ["a"]; "n" must be of type integer`,
		`{"n":1,"other":true}`: `"other" is not one of its arguments`,
	} {
		if got := fmt.Sprint(CheckArguments([]byte(schema), []byte(arguments))); got != want {
			t.Errorf("%s: got %s, want %s", arguments, got, want)
		}
	}
}

func TestAServersSubjectCountsForItsTools(t *testing.T) {
	docs := []Document{
		{Server: "a", Name: "lookup", Description: "Get a quote."},
		{Server: "a", Name: "poems", Description: "List poems."},
		{Server: "b", Name: "lookup", Description: "Get a quote."},
		{Server: "b", Name: "dividends", Description: "List what a stock pays."},
	}
	ix := Join(NewSegment(docs[:2], "An anthology of verse."), NewSegment(docs[2:], ""))
	for query, want := range map[string][]int{"quote a quote for a stock": {2, 0}, "verse": {0, 1}, "poems": {1}} {
		got := slices.DeleteFunc(ix.Search(query, 5, nil), func(doc int) bool { return doc == 3 })
		if !slices.Equal(got, want) {
			t.Errorf("Search(%q) = %v, want %v", query, got, want)
		}
	}
}

func TestLearnedTermsFindATool(t *testing.T) {
	ix := New(tools)
	usage := Usage{Learned: NewLearned([][]string{LearnableTerms("umbrella for the weather"), {"umbrella"}}), Docs: []int{6, -1}}
	for query, want := range map[string][]int{"umbrellas": {6}, "weather": {6, 7}} {
		if got := ix.Search(query, 5, nil, usage); !slices.Equal(got, want) {
			t.Errorf("Search(%q) = %v, want %v", query, got, want)
		}
	}
}

func TestWhatIsLearnedIsBoundedAndHasNoArguments(t *testing.T) {
	got := LearnableTerms("Mail ada@example.com the reports in /home/ada/pay.pdf from https://intranet.example/x, key=abc ghp_a1b2 4111 reports")
	if want := []string{"mail", "report"}; !slices.Equal(got, want) {
		t.Errorf("learned %q, want %q", got, want)
	}
	known := []string{"first"}
	for range 2 * MaxLearnedTerms {
		known = Remember(known, []string{"again"})
	}
	if !slices.Contains(known, "first") {
		t.Errorf("one query has pushed the others out: %q", known)
	}
	for i := range 2 * MaxLearnedTerms {
		known = Remember(known, []string{fmt.Sprint(i)})
	}
	if len(known) != MaxLearnedTerms {
		t.Errorf("%d terms are kept", len(known))
	}
}
