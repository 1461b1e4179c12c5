package workspace

import (
	"context"

	"github.com/patchbay/patchbay/internal/access/auth"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// A GrepQuery asks for the lines that fit a pattern.
type GrepQuery struct {
	Pattern    string `json:"pattern" jsonschema:"A regular expression in RE2's syntax, for one line."`
	Path       string `json:"path,omitempty" jsonschema:"The file or directory to search. By default the whole workspace."`
	Glob       string `json:"glob,omitempty" jsonschema:"Search only the files that fit this, such as *.go or !*_test.go."`
	IgnoreCase bool   `json:"ignore_case,omitempty" jsonschema:"Take upper and lower case as equal."`
	Context    int32  `json:"context,omitempty" jsonschema:"How many lines to give before and after each match, up to 20."`
}

// Matches are the first lines that a search found.
type Matches struct {
	Lines     []MatchedLine `json:"lines"`
	Truncated bool          `json:"truncated"`
	// Skipped counts the files that were too large or could not be read.
	Skipped int32 `json:"skipped,omitempty"`
}

// A MatchedLine fits a pattern or, if Context is set, stands near one that does.
type MatchedLine struct {
	Path    string `json:"path"`
	Line    int32  `json:"line"`
	Text    string `json:"text"`
	Context bool   `json:"context,omitempty"`
}

// Grep searches the text of a workspace's files.
func (fs *Files) Grep(ctx context.Context, c *auth.Identity, name string, q GrepQuery) (Matches, error) {
	client, err := fs.agents.Client(ctx, c, name)
	if err != nil {
		return Matches{}, err
	}
	resp, err := client.Grep(ctx, &agentv1.GrepRequest{Pattern: q.Pattern, Path: q.Path, Glob: q.Glob, IgnoreCase: q.IgnoreCase, Context: q.Context})
	matches := Matches{Lines: []MatchedLine{}, Truncated: resp.GetTruncated(), Skipped: resp.GetSkipped()}
	for _, line := range resp.GetLines() {
		matches.Lines = append(matches.Lines, MatchedLine{Path: line.Path, Line: line.Number, Text: line.Text, Context: line.IsContext})
	}
	return matches, fs.agents.Error(err)
}

// Paths are the first files that fit a pattern.
type Paths struct {
	Paths     []string `json:"paths"`
	Truncated bool     `json:"truncated"`
}

// Glob finds a workspace's files by name.
func (fs *Files) Glob(ctx context.Context, c *auth.Identity, name, pattern string) (Paths, error) {
	client, err := fs.agents.Client(ctx, c, name)
	if err != nil {
		return Paths{}, err
	}
	resp, err := client.Glob(ctx, &agentv1.GlobRequest{Pattern: pattern})
	return Paths{Paths: append([]string{}, resp.GetPaths()...), Truncated: resp.GetTruncated()}, fs.agents.Error(err)
}
