package operation

import (
	"context"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/workspace"
)

// ListFiles selects a page of a directory's entries.
type ListFiles struct {
	InWorkspace
	Path  string `json:"path" jsonschema:"The directory. By default the workspace's own."`
	After string `json:"after,omitempty" jsonschema:"The last name of the page before, if that was truncated."`
}

// ReadFile selects a file, or a part of one.
type ReadFile struct {
	InWorkspace
	workspace.ReadQuery
}

// WriteFile is a file's whole new content.
type WriteFile struct {
	InWorkspace
	workspace.Write
}

// EditFile is a replacement in a file.
type EditFile struct {
	InWorkspace
	workspace.Edit
}

// GrepFiles is a search of files' text.
type GrepFiles struct {
	InWorkspace
	workspace.GrepQuery
}

// GlobFiles is a search of files' names.
type GlobFiles struct {
	InWorkspace
	Pattern string `json:"pattern" jsonschema:"Such as src/**/*.{ts,tsx}. One without a slash fits a name at any depth."`
}

// DiffFiles selects the files whose changes are wanted.
type DiffFiles struct {
	InWorkspace
	Paths []string `json:"paths,omitempty" jsonschema:"Only these files or directories."`
}

// Files has the operations on the files in a workspace.
type Files struct {
	List  Op[ListFiles, workspace.Listing]
	Read  Op[ReadFile, workspace.File]
	Write Op[WriteFile, workspace.Written]
	Edit  Op[EditFile, workspace.Edited]
	Grep  Op[GrepFiles, workspace.Matches]
	Glob  Op[GlobFiles, workspace.Paths]
	Diff  Op[DiffFiles, workspace.Diff]
}

func declareFiles(s *Set) (ops Files) {
	files := s.services.Workspaces.Files
	ops.List = declare(s, Spec{Name: "list a directory", Right: access.Read, Tool: workspaceTool("workspace_ls")},
		func(ctx context.Context, c Caller, in ListFiles) (workspace.Listing, error) {
			return files.List(ctx, c.Identity, in.Workspace, workspace.ListQuery{Path: in.Path, After: in.After})
		})
	ops.Read = declare(s, Spec{Name: "read a file", Right: access.Read, Tool: workspaceTool("workspace_read_file")},
		func(ctx context.Context, c Caller, in ReadFile) (workspace.File, error) {
			return files.Read(ctx, c.Identity, in.Workspace, in.ReadQuery)
		})
	ops.Write = declare(s, Spec{Name: "write a file", Right: access.Use, Tool: workspaceTool("workspace_write_file")},
		func(ctx context.Context, c Caller, in WriteFile) (workspace.Written, error) {
			return files.Write(ctx, c.Identity, in.Workspace, in.Write)
		})
	ops.Edit = declare(s, Spec{Name: "edit a file", Right: access.Use, Tool: workspaceTool("workspace_edit_file")},
		func(ctx context.Context, c Caller, in EditFile) (workspace.Edited, error) {
			return files.Edit(ctx, c.Identity, in.Workspace, in.Edit)
		})
	ops.Grep = declare(s, Spec{Name: "search files", Right: access.Read, Tool: workspaceTool("workspace_grep")},
		func(ctx context.Context, c Caller, in GrepFiles) (workspace.Matches, error) {
			return files.Grep(ctx, c.Identity, in.Workspace, in.GrepQuery)
		})
	ops.Glob = declare(s, Spec{Name: "find files", Right: access.Read, Tool: workspaceTool("workspace_glob")},
		func(ctx context.Context, c Caller, in GlobFiles) (workspace.Paths, error) {
			return files.Glob(ctx, c.Identity, in.Workspace, in.Pattern)
		})
	ops.Diff = declare(s, Spec{Name: "diff a workspace", Right: access.Read, Tool: workspaceTool("workspace_diff")},
		func(ctx context.Context, c Caller, in DiffFiles) (workspace.Diff, error) {
			return s.services.Workspaces.Git.Diff(ctx, c.Identity, in.Workspace, in.Paths...)
		})
	return ops
}
