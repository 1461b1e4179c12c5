package api

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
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

// Unconfined says whether local workspaces may run without a sandbox.
type Unconfined struct {
	Allowed bool `json:"allowed"`
}

// A GitCredential is what the daemon clones and pushes with at one host.
type GitCredential struct {
	Host       string `json:"host" example:"github.com"`
	Credential string `json:"credential" doc:"A token, or USER:PASSWORD. An empty one removes it."`
}

// WorkspacePath names a workspace in a route.
type WorkspacePath struct {
	Workspace string `path:"workspace" json:"workspace" doc:"Its name or id."`
}

type inWorkspace[T any] struct {
	WorkspacePath
	Body T
}

type logQuery struct {
	WorkspacePath
	After int64 `query:"after" json:"after,omitempty" doc:"Only lines with a higher id."`
	Limit int   `query:"limit" json:"limit,omitempty" default:"200" minimum:"0" doc:"How many of the latest lines to give."`
}

// toolRoute adds a route that does the work of a built-in tool, under that
// tool's limits and rules. The JSON names of In's fields, and those of its
// Body, are the tool's arguments.
func toolRoute[In, Out any](a *API, tool string, o op, handle func(context.Context, *auth.Identity, *In) (Out, error)) {
	route(a, o, func(ctx context.Context, by *auth.Identity, in *In) (out Out, err error) {
		err = a.guard(ctx, by, tool, in, func(ctx context.Context) (err error) {
			out, err = handle(ctx, by, in)
			return err
		})
		return out, err
	})
}

func (a *API) guard(ctx context.Context, by *auth.Identity, tool string, in any, f func(context.Context) error) error {
	data, err := json.Marshal(in)
	if err != nil {
		return err
	}
	fields := wire.Split(data)
	arguments := append(wire.Split(fields.Get("Body")), fields.Without("Body")...)
	return a.Gateway.Guard(ctx, by, tool, arguments.Raw(), f)
}

func (a *API) workspaceRoutes() {
	s := a.Workspaces
	publish(a, "workspaces.changed", s.Records.Changed(), func(ctx context.Context, by *auth.Identity) (list WorkspaceList, err error) {
		if by.Scope.Agent && !a.Gateway.View(&gateway.Caller{Identity: by}).Has("list_workspaces") {
			return list, fault.Forbidden.Errorf("this token may not list workspaces")
		}
		list.Workspaces, err = s.Records.List(ctx, by)
		return list, err
	})
	toolRoute(a, "list_workspaces", op{pattern: "GET /workspaces", right: auth.Read, summary: "List your workspaces"},
		func(ctx context.Context, by *auth.Identity, in *Paging) (list WorkspaceList, err error) {
			if list.Workspaces, err = s.Records.List(ctx, by); err == nil {
				list.Workspaces, list.Page, err = page(list.Workspaces, *in, func(w workspace.Workspace) string { return w.ID })
			}
			return list, err
		})
	toolRoute(a, "get_workspace", op{pattern: "GET /workspaces/{workspace}", right: auth.Read, summary: "Describe a workspace"},
		func(ctx context.Context, by *auth.Identity, in *WorkspacePath) (workspace.Workspace, error) {
			return s.Records.Get(ctx, by, in.Workspace)
		})
	toolRoute(a, "create_workspace", op{pattern: "POST /workspaces", right: auth.Use, summary: "Create a workspace, and wait until it is ready", status: http.StatusCreated},
		func(ctx context.Context, by *auth.Identity, in *body[NewWorkspace]) (workspace.Workspace, error) {
			req := workspace.Request{Name: in.Body.Name, Template: in.Body.Template, Parameters: map[string]config.Text{}}
			for name, raw := range in.Body.Parameters {
				var value config.Text
				if err := value.UnmarshalJSON(raw); err != nil {
					return workspace.Workspace{}, fault.Invalid.Errorf("parameter %s %w", name, err)
				}
				req.Parameters[name] = value
			}
			return s.Lifecycle.Create(ctx, by, req, nil)
		})
	toolRoute(a, "start_workspace", op{pattern: "POST /workspaces/{workspace}/start", right: auth.Use, summary: "Start a workspace, and wait until it is ready"},
		func(ctx context.Context, by *auth.Identity, in *WorkspacePath) (workspace.Workspace, error) {
			return s.Lifecycle.Start(ctx, by, in.Workspace, nil)
		})
	toolRoute(a, "stop_workspace", op{pattern: "POST /workspaces/{workspace}/stop", right: auth.Use, summary: "Stop a workspace, keeping its files"},
		func(ctx context.Context, by *auth.Identity, in *WorkspacePath) (workspace.Workspace, error) {
			return s.Lifecycle.Stop(ctx, by, in.Workspace)
		})
	action(a, op{pattern: "DELETE /workspaces/{workspace}", right: auth.Use, summary: "Delete a workspace and its files"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			WorkspacePath
			Force bool `query:"force" json:"force" doc:"Delete even if that loses unpushed work."`
		}) error {
			return a.guard(ctx, by, "delete_workspace", in, func(ctx context.Context) error { return s.Lifecycle.Delete(ctx, by, in.Workspace, in.Force) })
		})
	toolRoute(a, "workspace_logs", op{pattern: "GET /workspaces/{workspace}/logs", right: auth.Read, summary: "Read the end of a workspace's log"},
		func(ctx context.Context, by *auth.Identity, in *logQuery) (WorkspaceLog, error) {
			lines, err := s.Records.Logs(ctx, by, in.Workspace, in.After, in.Limit)
			return WorkspaceLog{lines}, err
		})
	register(a, op{pattern: "GET /workspaces/{workspace}/logs/stream", right: auth.Read, summary: "Follow a workspace's log as server-sent events"}, a.followLogs)
	toolRoute(a, "report_task", op{pattern: "PUT /workspaces/{workspace}/task", right: auth.Use, summary: "Report on the task in a workspace"},
		func(ctx context.Context, by *auth.Identity, in *inWorkspace[TaskReport]) (workspace.Workspace, error) {
			return s.Records.Report(ctx, by, in.Workspace, store.Task{Summary: in.Body.Summary, State: in.Body.State, Link: in.Body.Link})
		})
	route(a, op{pattern: "POST /workspaces/{workspace}/push", right: auth.Own, summary: "Push a workspace's branch"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			WorkspacePath
			Body *workspace.Push
		}) (workspace.Pushed, error) {
			return s.Git.Push(ctx, by, in.Workspace, *cmp.Or(in.Body, new(workspace.Push)))
		})
	action(a, op{pattern: "PUT /drivers/local/unconfined", right: auth.Administer, summary: "Allow or forbid local workspaces without a sandbox"},
		func(ctx context.Context, by *auth.Identity, in *body[Unconfined]) error {
			return s.Drivers.AllowUnconfined(ctx, by, in.Body.Allowed)
		})
	action(a, op{pattern: "PUT /git/credentials", right: auth.Own, summary: "Store or remove your credential for a git host"},
		func(ctx context.Context, by *auth.Identity, in *body[GitCredential]) error {
			return s.Git.SetCredential(ctx, by, in.Body.Host, in.Body.Credential)
		})
	a.templateRoutes()
	a.processRoutes()
	a.fileRoutes()
}

// followLogs sends an event "line" for each line. A limit of 0 sends only new ones.
func (a *API) followLogs(ctx context.Context, by *auth.Identity, in *logQuery) (*huma.StreamResponse, error) {
	var lines []store.LogLine
	if err := a.guard(ctx, by, "workspace_logs", in, func(ctx context.Context) (err error) {
		lines, err = a.Workspaces.Records.Logs(ctx, by, in.Workspace, in.After, max(in.Limit, 1))
		return err
	}); err != nil {
		return nil, err
	}
	return a.stream(func(ctx context.Context, send sender) {
		after := in.After
		for _, line := range lines {
			if after = line.ID; in.Limit > 0 {
				send("line", line)
			}
		}
		for range a.Workspaces.Records.Logged().Changes(ctx, eventGap) {
			lines, err := a.Workspaces.Records.Logs(ctx, by, in.Workspace, after, math.MaxInt32)
			if err != nil {
				return
			}
			for _, line := range lines {
				after = line.ID
				send("line", line)
			}
		}
	}), nil
}
