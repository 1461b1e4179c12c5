package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	"github.com/patchbay/patchbay/internal/workspace/sources"
)

// A SourceList is the places in which a project's context is looked for.
type SourceList struct {
	Sources []sources.Source `json:"sources"`
}

// A SourcePath names a context source.
type SourcePath struct {
	Path string `json:"path" query:"path" required:"true"`
}

// A ContextSnapshot is the body of the routes that give a snapshot.
type ContextSnapshot struct {
	Snapshot *sources.Snapshot `json:"snapshot"`
}

type documentQuery struct {
	WorkspacePath
	Name   string `query:"name" required:"true" doc:"A skill's name, a nested instruction file's scope, or a resource's id."`
	File   string `query:"file" doc:"A skill's support file."`
	Offset int64  `query:"offset" doc:"The next_offset of the page before."`
}

type sourceQuery struct {
	WorkspacePath
	SourcePath
}

func (p *WorkspacePath) inProject() operation.InProject {
	return operation.InProject{Workspace: p.Workspace}
}

func (a *API) contextRoutes() {
	ops := a.ops.Context
	asSnapshot := func(snapshot *sources.Snapshot) ContextSnapshot { return ContextSnapshot{Snapshot: snapshot} }
	asList := func(all []sources.Source) SourceList { return SourceList{Sources: all} }

	routeGiving(a, endpoint{pattern: "GET /workspaces/{workspace}/context", summary: "Get a workspace's context"},
		ops.Snapshot, (*WorkspacePath).inProject, asSnapshot)
	routeGiving(a, endpoint{pattern: "POST /workspaces/{workspace}/context/resync", summary: "Read a workspace's context again"},
		ops.Resync, (*WorkspacePath).inProject, asSnapshot)
	routeGiving(a, endpoint{pattern: "GET /workspaces/{workspace}/context/sources", summary: "List a workspace's context sources"},
		ops.Sources, (*WorkspacePath).inProject, asList)
	route(a, endpoint{pattern: "POST /workspaces/{workspace}/context/sources", summary: "Add a context source"}, ops.AddSource,
		func(r *inWorkspace[SourcePath]) operation.SourcePath {
			return operation.SourcePath{InProject: r.inProject(), Path: r.Body.Path}
		})
	routeGiving(a, endpoint{pattern: "DELETE /workspaces/{workspace}/context/sources", summary: "Remove a context source, and list the rest"},
		ops.RemoveSource, func(q *sourceQuery) operation.SourcePath {
			return operation.SourcePath{InProject: q.inProject(), Path: q.Path}
		}, asList)
	route(a, endpoint{pattern: "GET /workspaces/{workspace}/context/content", summary: "Read a skill, a support file or an instruction file"}, ops.Read,
		func(q *documentQuery) operation.DocumentQuery {
			return operation.DocumentQuery{InProject: q.inProject(), Name: q.Name, File: q.File, Offset: q.Offset, ForPerson: true}
		})

	// No user's token is good here, so this route alone does not go through register.
	huma.Register(a.huma, huma.Operation{
		OperationID: "get-workspace-credentials",
		Method:      http.MethodGet,
		Path:        "/workspaces/{id}/credentials/mcp/{server}",
		Summary:     "Give a workspace's agent the credentials of an approved server",
		Tags:        []string{"workspaces"},
	}, a.agentCredentials)
}

type agentCredentialsRequest struct {
	Workspace     string `path:"id"`
	Server        string `path:"server"`
	Authorization string `header:"Authorization"`
}

func (a *API) agentCredentials(ctx context.Context, r *agentCredentialsRequest) (*body[agent.Credentials], error) {
	keys, err := a.ops.Tokenless.WorkspaceKeys(ctx, r.Workspace, strings.TrimPrefix(r.Authorization, "Bearer "), r.Server)
	if err != nil {
		return nil, problem(ctx, err)
	}
	return &body[agent.Credentials]{Body: agent.Credentials{Fields: keys}}, nil
}
