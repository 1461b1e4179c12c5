package api

import (
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/workspace"
)

type listFilesQuery struct {
	WorkspacePath
	Path  string `query:"path"`
	After string `query:"after" doc:"The last name of the page before."`
}

type readFileQuery struct {
	WorkspacePath
	Path        string `query:"path" required:"true"`
	StartLine   int32  `query:"start_line"`
	EndLine     int32  `query:"end_line"`
	Offset      int64  `query:"offset" doc:"The next_offset of the page before."`
	LineNumbers bool   `query:"line_numbers"`
	Encoding    string `query:"encoding" doc:"base64 for the exact bytes, even of text."`
}

type grepQuery struct {
	WorkspacePath
	Pattern    string `query:"pattern" required:"true" doc:"A regular expression in RE2's syntax."`
	Path       string `query:"path"`
	Glob       string `query:"glob"`
	IgnoreCase bool   `query:"ignore_case"`
	Context    int32  `query:"context"`
}

type globQuery struct {
	WorkspacePath
	Pattern string `query:"pattern" required:"true"`
}

type diffQuery struct {
	WorkspacePath
	Paths []string `query:"paths,explode"`
}

func (a *API) fileRoutes() {
	ops := a.ops.Files
	route(a, endpoint{pattern: "GET /workspaces/{workspace}/ls", summary: "List a directory"}, ops.List,
		func(q *listFilesQuery) operation.ListFiles {
			return operation.ListFiles{InWorkspace: q.target(), Path: q.Path, After: q.After}
		})
	route(a, endpoint{pattern: "GET /workspaces/{workspace}/file", summary: "Read a file"}, ops.Read,
		func(q *readFileQuery) operation.ReadFile {
			part := workspace.ReadQuery{Path: q.Path, StartLine: q.StartLine, EndLine: q.EndLine, Offset: q.Offset}
			part.LineNumbers, part.Encoding = q.LineNumbers, q.Encoding
			return operation.ReadFile{InWorkspace: q.target(), ReadQuery: part}
		})
	route(a, endpoint{pattern: "PUT /workspaces/{workspace}/file", summary: "Create or replace a file", carriesMessage: true}, ops.Write,
		func(r *inWorkspace[workspace.Write]) operation.WriteFile {
			return operation.WriteFile{InWorkspace: r.target(), Write: r.Body}
		})
	route(a, endpoint{pattern: "PATCH /workspaces/{workspace}/file", summary: "Replace text in a file"}, ops.Edit,
		func(r *inWorkspace[workspace.Edit]) operation.EditFile {
			return operation.EditFile{InWorkspace: r.target(), Edit: r.Body}
		})
	route(a, endpoint{pattern: "GET /workspaces/{workspace}/grep", summary: "Search the text of files"}, ops.Grep,
		func(q *grepQuery) operation.GrepFiles {
			query := workspace.GrepQuery{Pattern: q.Pattern, Path: q.Path, Glob: q.Glob, IgnoreCase: q.IgnoreCase, Context: q.Context}
			return operation.GrepFiles{InWorkspace: q.target(), GrepQuery: query}
		})
	route(a, endpoint{pattern: "GET /workspaces/{workspace}/glob", summary: "Find files by name"}, ops.Glob,
		func(q *globQuery) operation.GlobFiles {
			return operation.GlobFiles{InWorkspace: q.target(), Pattern: q.Pattern}
		})
	route(a, endpoint{pattern: "GET /workspaces/{workspace}/diff", summary: "Get all changes as a patch"}, ops.Diff,
		func(q *diffQuery) operation.DiffFiles {
			return operation.DiffFiles{InWorkspace: q.target(), Paths: q.Paths}
		})
}
