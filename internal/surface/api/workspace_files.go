package api

import (
	"context"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/workspace"
)

func (a *API) fileRoutes() {
	s, maxFile := a.Workspaces, int64(a.Gateway.Config().Limits.MessageSize)
	toolRoute(a, "workspace_ls", op{pattern: "GET /workspaces/{workspace}/ls", right: auth.Read, summary: "List a directory"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			WorkspacePath
			Path  string `query:"path" json:"path"`
			After string `query:"after" json:"after,omitempty" doc:"The last name of the page before."`
		}) (workspace.Listing, error) {
			return s.Files.List(ctx, by, in.Workspace, workspace.ListQuery{Path: in.Path, After: in.After})
		})
	toolRoute(a, "workspace_read_file", op{pattern: "GET /workspaces/{workspace}/file", right: auth.Read, summary: "Read a file"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			WorkspacePath
			Path      string `query:"path" json:"path" required:"true"`
			StartLine int32  `query:"start_line" json:"start_line,omitempty"`
			EndLine   int32  `query:"end_line" json:"end_line,omitempty"`
			Offset    int64  `query:"offset" json:"offset,omitempty" doc:"The next_offset of the page before."`
		}) (workspace.File, error) {
			return s.Files.Read(ctx, by, in.Workspace, workspace.ReadQuery{Path: in.Path, StartLine: in.StartLine, EndLine: in.EndLine, Offset: in.Offset})
		})
	toolRoute(a, "workspace_write_file", op{pattern: "PUT /workspaces/{workspace}/file", right: auth.Use, summary: "Create or replace a file", maxBody: maxFile},
		func(ctx context.Context, by *auth.Identity, in *inWorkspace[workspace.Write]) (workspace.Written, error) {
			return s.Files.Write(ctx, by, in.Workspace, in.Body)
		})
	toolRoute(a, "workspace_edit_file", op{pattern: "PATCH /workspaces/{workspace}/file", right: auth.Use, summary: "Replace text in a file"},
		func(ctx context.Context, by *auth.Identity, in *inWorkspace[workspace.Edit]) (workspace.Edited, error) {
			return s.Files.Edit(ctx, by, in.Workspace, in.Body)
		})
	toolRoute(a, "workspace_diff", op{pattern: "GET /workspaces/{workspace}/diff", right: auth.Read, summary: "Get all changes as a patch"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			WorkspacePath
			Paths []string `query:"paths,explode" json:"paths,omitempty"`
		}) (workspace.Diff, error) {
			return s.Git.Diff(ctx, by, in.Workspace, in.Paths...)
		})
}
