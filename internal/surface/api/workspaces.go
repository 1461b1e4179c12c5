package api

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

// A WorkspaceList is the body of GET /workspaces and of workspaces.changed.
type WorkspaceList struct {
	Workspaces []workspace.Workspace `json:"workspaces"`
	Page
}

// A NewWorkspace is a workspace to create.
type NewWorkspace struct {
	Name       string                     `json:"name,omitempty"`
	Template   string                     `json:"template,omitempty"`
	Parameters map[string]json.RawMessage `json:"parameters,omitempty" doc:"Strings, numbers or booleans."`
	Author     store.Author               `json:"author,omitzero" required:"false" doc:"For commits, unless Patchbay knows another address of yours."`
}

// A WorkspaceLog is the end of a workspace's log.
type WorkspaceLog struct {
	Lines []store.LogLine `json:"lines"`
}

// A TaskReport says how the work in a workspace is going.
type TaskReport struct {
	Summary string `json:"summary"`
	State   string `json:"state" doc:"working, idle, complete or failure."`
	Link    string `json:"link,omitempty"`
}

// A SandboxReport is the body of GET /sandbox.
type SandboxReport sandbox.Report

// Unconfined is the body of PUT /drivers/local/unconfined.
type Unconfined = operation.Unconfined

// A GitCredential is the body of PUT /git/credentials.
type GitCredential = operation.GitCredential

// WorkspacePath names a workspace in a route.
type WorkspacePath struct {
	Workspace string `path:"workspace" doc:"Its name or id."`
}

func (p *WorkspacePath) target() operation.InWorkspace {
	return operation.InWorkspace{Workspace: p.Workspace}
}

// inWorkspace is a request about a workspace that has a body.
type inWorkspace[T any] struct {
	WorkspacePath
	Body T
}

type logQuery struct {
	WorkspacePath
	After int64 `query:"after" doc:"Only lines with a higher id."`
	Limit int   `query:"limit" default:"200" minimum:"0" doc:"How many of the latest lines to give."`
}

func (q *logQuery) input() operation.LogQuery {
	return operation.LogQuery{InWorkspace: q.target(), After: q.After, Limit: q.Limit}
}

type deleteWorkspaceQuery struct {
	WorkspacePath
	Force bool `query:"force" doc:"Delete even if that loses unpushed work."`
}

func (a *API) workspaceRoutes() {
	ops := a.ops.Workspaces
	publish(a, "workspaces.changed", ops.List, none{},
		func(all []workspace.Workspace) WorkspaceList { return WorkspaceList{Workspaces: all} }, a.ops.Changes.Workspaces)

	listRoute(a, endpoint{pattern: "GET /workspaces", summary: "List your workspaces"}, ops.List,
		func(w workspace.Workspace) string { return w.ID },
		func(all []workspace.Workspace, next Page) WorkspaceList {
			return WorkspaceList{Workspaces: all, Page: next}
		})
	route(a, endpoint{pattern: "GET /workspaces/{workspace}", summary: "Describe a workspace"}, ops.Get, (*WorkspacePath).target)
	route(a, endpoint{pattern: "POST /workspaces", summary: "Create a workspace, and wait until it is ready", status: http.StatusCreated}, ops.Create,
		func(r *body[NewWorkspace]) operation.NewWorkspace {
			in := operation.NewWorkspace{Name: r.Body.Name, Template: r.Body.Template, Parameters: map[string]wire.Raw{}, Author: r.Body.Author}
			for name, value := range r.Body.Parameters {
				in.Parameters[name] = wire.Raw(value)
			}
			return in
		})
	route(a, endpoint{pattern: "POST /workspaces/{workspace}/start", summary: "Start a workspace, and wait until it is ready"},
		ops.Start, (*WorkspacePath).target)
	route(a, endpoint{pattern: "POST /workspaces/{workspace}/stop", summary: "Stop a workspace, keeping its files"}, ops.Stop, (*WorkspacePath).target)
	action(a, endpoint{pattern: "DELETE /workspaces/{workspace}", summary: "Delete a workspace and its files"}, ops.Delete,
		func(q *deleteWorkspaceQuery) operation.DeleteWorkspace {
			return operation.DeleteWorkspace{InWorkspace: q.target(), Force: q.Force}
		})
	routeGiving(a, endpoint{pattern: "GET /workspaces/{workspace}/logs", summary: "Read the end of a workspace's log"}, ops.Logs, (*logQuery).input,
		func(lines []store.LogLine) WorkspaceLog { return WorkspaceLog{Lines: lines} })
	register(a, endpoint{pattern: "GET /workspaces/{workspace}/logs/stream", summary: "Follow a workspace's log as server-sent events"},
		ops.FollowLogs.Declaration, a.followLogs)
	route(a, endpoint{pattern: "PUT /workspaces/{workspace}/task", summary: "Report on the task in a workspace"}, ops.Report,
		func(r *inWorkspace[TaskReport]) operation.TaskReport {
			return operation.TaskReport{InWorkspace: r.target(), Summary: r.Body.Summary, State: r.Body.State, Link: r.Body.Link}
		})
	routeGiving(a, endpoint{pattern: "GET /workspaces/{workspace}/servers", summary: "List the servers that a workspace has"},
		ops.Servers, (*WorkspacePath).target, func(statuses []gateway.Status) ServerList { return ServerList{Servers: statuses} })
	route(a, endpoint{pattern: "POST /workspaces/{workspace}/fetch", summary: "Bring a workspace's origin/* up to date"},
		ops.Fetch, (*WorkspacePath).target)
	route(a, endpoint{pattern: "POST /workspaces/{workspace}/push", summary: "Push a workspace's branch"}, ops.Push,
		func(r *inWorkspace[*workspace.Push]) operation.Push {
			return operation.Push{InWorkspace: r.target(), Push: *cmp.Or(r.Body, &workspace.Push{})}
		})
	routeGiving(a, endpoint{pattern: "GET /sandbox", summary: "Describe the sandbox that this machine offers"}, ops.Sandbox, noInput,
		func(report sandbox.Report) SandboxReport { return SandboxReport(report) })
	action(a, endpoint{pattern: "PUT /drivers/local/unconfined", summary: "Allow or forbid local workspaces without a sandbox"},
		ops.AllowUnconfined, wholeBody)
	action(a, endpoint{pattern: "PUT /git/credentials", summary: "Store or remove your credential for a git host"}, ops.SetGitCredential, wholeBody)
}

// followLogs sends an event "line" for each line. A limit of 0 sends only new ones.
func (a *API) followLogs(ctx context.Context, c operation.Caller, q *logQuery) (*huma.StreamResponse, error) {
	lines, err := a.ops.Workspaces.FollowLogs.Do(ctx, c, q.input())
	if err != nil {
		return nil, err
	}
	return a.stream(func(ctx context.Context, send sender) {
		for line := range lines(ctx) {
			send("line", line)
		}
	}), nil
}
