package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/project"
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
	Name string `query:"name" json:"name" required:"true" doc:"A skill's name, a nested instruction file's scope, or a resource's id."`
	File string `query:"file" json:"file,omitempty" doc:"A skill's support file."`
}

func (p WorkspacePath) name() string { return p.Workspace }

// contextRoute adds a route on a workspace's context, under a tool's limits.
func contextRoute[In interface{ name() string }, Out any](a *API, tool string, o op, handle func(context.Context, project.Context, *In) (Out, error)) {
	toolRoute(a, tool, o, func(ctx context.Context, by *auth.Identity, in *In) (out Out, err error) {
		place, err := a.Projects.Open(ctx, &gateway.Caller{Identity: by}, (*in).name())
		if err != nil {
			return out, err
		}
		return handle(ctx, place, in)
	})
}

func (a *API) contextRoutes() {
	const base = " /workspaces/{workspace}/context"
	snapshot := func(resync bool) func(context.Context, project.Context, *WorkspacePath) (ContextSnapshot, error) {
		return func(ctx context.Context, place project.Context, _ *WorkspacePath) (ContextSnapshot, error) {
			s, err := place.Snapshot(ctx, resync)
			return ContextSnapshot{s}, err
		}
	}
	list := func(ctx context.Context, place project.Context, _ *WorkspacePath) (SourceList, error) {
		all, err := place.Sources(ctx)
		return SourceList{all}, err
	}
	contextRoute(a, "get_context", op{pattern: "GET" + base, right: auth.Read, summary: "Get a workspace's context"}, snapshot(false))
	contextRoute(a, "get_context", op{pattern: "POST" + base + "/resync", right: auth.Use, summary: "Read a workspace's context again"}, snapshot(true))
	contextRoute(a, "get_context", op{pattern: "GET" + base + "/sources", right: auth.Read, summary: "List a workspace's context sources"}, list)
	contextRoute(a, "workspace_write_file", op{pattern: "POST" + base + "/sources", right: auth.Use, summary: "Add a context source"},
		func(ctx context.Context, place project.Context, in *inWorkspace[SourcePath]) (sources.Source, error) {
			return place.Add(ctx, in.Body.Path)
		})
	contextRoute(a, "workspace_write_file", op{pattern: "DELETE" + base + "/sources", right: auth.Use, summary: "Remove a context source, and list the rest"},
		func(ctx context.Context, place project.Context, in *struct {
			WorkspacePath
			SourcePath
		}) (SourceList, error) {
			if err := place.Remove(ctx, in.Path); err != nil {
				return SourceList{}, err
			}
			return list(ctx, place, nil)
		})
	contextRoute(a, "read_skill", op{pattern: "GET" + base + "/content", right: auth.Read, summary: "Read a skill, a support file or an instruction file"},
		func(ctx context.Context, place project.Context, in *documentQuery) (sources.Document, error) {
			return place.Read(ctx, in.Name, in.File)
		})
	toolRoute(a, "list_servers", op{pattern: "GET /workspaces/{workspace}/servers", right: auth.Read, summary: "List the servers that a workspace has"},
		func(ctx context.Context, by *auth.Identity, in *WorkspacePath) (ServerList, error) {
			servers, err := a.Projects.Servers(ctx, &gateway.Caller{Identity: by}, in.Workspace)
			return ServerList{Servers: servers}, err
		})

	// No token is good here, so this route alone does not go through register.
	huma.Register(a.huma, huma.Operation{OperationID: "get-workspace-credentials", Method: http.MethodGet, Tags: []string{"workspaces"},
		Path: "/workspaces/{id}/credentials/mcp/{server}", Summary: "Give a workspace's agent the credentials of an approved server"}, a.agentCredentials)
}

func (a *API) agentCredentials(ctx context.Context, in *struct {
	Workspace     string `path:"id"`
	Server        string `path:"server"`
	Authorization string `header:"Authorization"`
}) (*body[agent.Credentials], error) {
	secret := strings.TrimPrefix(in.Authorization, "Bearer ")
	var out body[agent.Credentials]
	owner, err := a.Workspaces.Hosts.AuthenticateAgent(ctx, in.Workspace, secret)
	if err == nil {
		out.Body.Fields, err = a.Registry.ProjectKeys(ctx, owner, in.Workspace, in.Server)
	} else if _, stranger := a.Auth.Authenticate(ctx, secret); stranger != nil {
		err = stranger
	}
	if err != nil {
		return nil, problem(ctx, err)
	}
	return &out, nil
}
