package api

import (
	"cmp"
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/workspace"
)

// A ProcessSignal is a signal to send.
type ProcessSignal struct {
	Signal string `json:"signal,omitempty" doc:"By default TERM and then KILL, waiting for the exit."`
}

// ProcessPath names a process in a route.
type ProcessPath struct {
	WorkspacePath
	ProcessID string `path:"process_id"`
}

type outputQuery struct {
	ProcessPath
	Offset int64 `query:"offset" doc:"A negative one counts from the end."`
	WaitMS int64 `query:"wait_ms" doc:"How long to wait for the exit first."`
}

type processQuery struct {
	WorkspacePath
	All bool `query:"all" doc:"Include the latest commands that have ended."`
}

type signalRequest struct {
	ProcessPath
	Body *ProcessSignal
}

func (a *API) processRoutes() {
	ops := a.ops.Processes
	a.tunnelRoutes()
	route(a, endpoint{pattern: "GET /workspaces/{workspace}/ports", summary: "List the ports that are listened on"}, ops.Ports, (*WorkspacePath).target)
	route(a, endpoint{pattern: "GET /workspaces/{workspace}/processes", summary: "List the commands that are running"}, ops.List,
		func(q *processQuery) operation.ListProcesses {
			return operation.ListProcesses{InWorkspace: q.target(), All: q.All}
		})
	route(a, endpoint{pattern: "POST /workspaces/{workspace}/exec", summary: "Run a shell command"}, ops.Exec,
		func(r *inWorkspace[workspace.Command]) operation.Exec {
			return operation.Exec{InWorkspace: r.target(), ShellCommand: r.Body}
		})
	route(a, endpoint{pattern: "GET /workspaces/{workspace}/processes/{process_id}", summary: "Read a page of a process's output"}, ops.Output,
		func(q *outputQuery) operation.ReadOutput {
			part := workspace.OutputQuery{ProcessID: q.ProcessID, Offset: q.Offset, WaitMS: q.WaitMS}
			return operation.ReadOutput{InWorkspace: q.target(), OutputQuery: part}
		})
	route(a, endpoint{pattern: "POST /workspaces/{workspace}/processes/{process_id}/signal", summary: "Signal a process's group"}, ops.Signal,
		func(r *signalRequest) operation.Signal {
			return operation.Signal{InWorkspace: r.target(), ProcessID: r.ProcessID, Signal: cmp.Or(r.Body, &ProcessSignal{}).Signal}
		})
	register(a, endpoint{pattern: "GET /workspaces/{workspace}/attach", summary: "Run a command or a shell over a WebSocket"}, ops.Attach.Declaration,
		func(_ context.Context, c operation.Caller, p *WorkspacePath) (*huma.StreamResponse, error) {
			return &huma.StreamResponse{Body: func(hc huma.Context) { a.attach(hc, c, p.Workspace) }}, nil
		})
}
