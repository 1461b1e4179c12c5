package operation

import (
	"context"
	"errors"
	"iter"
	"math"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

// InWorkspace names the workspace that an operation is about.
type InWorkspace struct {
	Workspace string `json:"workspace,omitempty" jsonschema:"The workspace's name or id. Required, unless you run inside it."`
}

// A NewWorkspace is a workspace to create. Each parameter is a string, a number
// or a boolean, and the rules see it as it was given.
type NewWorkspace struct {
	Name     string `json:"name,omitempty" jsonschema:"Lower-case letters, digits and hyphens. By default one is made up."`
	Template string `json:"template,omitempty" jsonschema:"git to clone a repository, scratch for an empty directory, or another from list_templates."`

	Parameters map[string]wire.Raw `json:"parameters,omitempty" jsonschema:"The template's parameters. git takes repo (a URL, or . for the current project) and optionally ref, and dirty to bring uncommitted changes."` //nolint:lll // A tag cannot be folded.

	// Author is what the caller's own git is configured with. A model has no say in it.
	Author store.Author `json:"-"`
}

// DeleteWorkspace is a workspace to delete.
type DeleteWorkspace struct {
	InWorkspace
	Force bool `json:"force" jsonschema:"Delete even if that loses unpushed work."`
}

// A LogQuery selects the last lines of a workspace's log.
type LogQuery struct {
	InWorkspace
	After int64 `json:"after,omitempty" jsonschema:"Only lines after the one with this id."`
	Limit int   `json:"limit,omitempty" jsonschema:"How many of the latest lines to return. By default 200."`
}

// A TaskReport says how the work in a workspace is going.
type TaskReport struct {
	InWorkspace
	Summary string `json:"summary" jsonschema:"What you are doing or have done, in up to 160 characters."`
	State   string `json:"state" jsonschema:"idle means that you are waiting for the user."`
	Link    string `json:"link,omitempty" jsonschema:"An http or https URL, such as that of a pull request."`
}

// A Push says which workspace to push, and how.
type Push struct {
	InWorkspace
	workspace.Push
}

// A GitCredential is what the daemon clones and pushes with at one host.
type GitCredential struct {
	Host       string `json:"host" example:"github.com"`
	Credential string `json:"credential" doc:"A token, or USER:PASSWORD. An empty one removes it."`
}

// Unconfined says whether local workspaces may run without a sandbox.
type Unconfined struct {
	Allowed bool `json:"allowed"`
}

// A LogFollower yields a workspace's log lines as they come, until its context ends.
type LogFollower func(context.Context) iter.Seq[store.LogLine]

// Workspaces has the operations on workspaces as wholes.
type Workspaces struct {
	List   Op[None, []workspace.Workspace]
	Get    Op[InWorkspace, workspace.Workspace]
	Create Op[NewWorkspace, workspace.Workspace]
	Start  Op[InWorkspace, workspace.Workspace]
	Stop   Op[InWorkspace, workspace.Workspace]
	Delete Op[DeleteWorkspace, None]
	Logs   Op[LogQuery, []store.LogLine]
	// FollowLogs starts with the lines that Logs gives, or with none if the limit is 0.
	FollowLogs Op[LogQuery, LogFollower]
	Report     Op[TaskReport, workspace.Workspace]
	// Servers gives those that a caller inside the workspace has.
	Servers Op[InWorkspace, []gateway.Status]
	Fetch   Op[InWorkspace, workspace.Fetched]
	// Push is for the owner in person, because it uses their credential.
	Push             Op[Push, workspace.Pushed]
	SetGitCredential Op[GitCredential, None]
	AllowUnconfined  Op[Unconfined, None]
	// Sandbox describes the one that local workspaces and sandboxed servers get.
	Sandbox Op[None, sandbox.Report]
}

func workspaceTool(name string) Tool { return Tool{Group: "workspaces", Name: name} }

func declareWorkspaces(s *Set) (ops Workspaces) {
	service := s.services.Workspaces
	ops.List = declare(s, Spec{Name: "list workspaces", Right: access.Read, Tool: workspaceTool("list_workspaces")},
		func(ctx context.Context, c Caller, _ None) ([]workspace.Workspace, error) {
			return service.Records.List(ctx, c.Identity)
		})
	ops.Get = declare(s, Spec{Name: "describe a workspace", Right: access.Read, Tool: workspaceTool("get_workspace")},
		func(ctx context.Context, c Caller, in InWorkspace) (workspace.Workspace, error) {
			return service.Records.Get(ctx, c.Identity, in.Workspace)
		})
	ops.Create = declare(s, Spec{Name: "create a workspace", Right: access.Use, Tool: workspaceTool("create_workspace")}, s.createWorkspace)
	ops.Start = declare(s, Spec{Name: "start a workspace", Right: access.Use, Tool: workspaceTool("start_workspace")},
		func(ctx context.Context, c Caller, in InWorkspace) (workspace.Workspace, error) {
			return awaitStart(ctx, c, func(ctx context.Context, progress workspace.Progress) (workspace.Workspace, error) {
				return service.Lifecycle.Start(ctx, c.Identity, in.Workspace, progress)
			})
		})
	ops.Stop = declare(s, Spec{Name: "stop a workspace", Right: access.Use, Tool: workspaceTool("stop_workspace")},
		func(ctx context.Context, c Caller, in InWorkspace) (workspace.Workspace, error) {
			return service.Lifecycle.Stop(ctx, c.Identity, in.Workspace)
		})
	ops.Delete = declareAction(s, Spec{Name: "delete a workspace", Right: access.Use, Tool: workspaceTool("delete_workspace")},
		func(ctx context.Context, c Caller, in DeleteWorkspace) error {
			return service.Lifecycle.Delete(ctx, c.Identity, in.Workspace, in.Force)
		})
	ops.Logs = declare(s, Spec{Name: "read a workspace's log", Right: access.Read, Tool: workspaceTool("workspace_logs")},
		func(ctx context.Context, c Caller, in LogQuery) ([]store.LogLine, error) {
			return service.Records.Logs(ctx, c.Identity, in.Workspace, in.After, in.Limit)
		})
	ops.FollowLogs = declare(s, Spec{Name: "follow a workspace's log", Right: access.Read, Tool: workspaceTool("workspace_logs")}, s.followLogs)
	ops.Report = declare(s, Spec{Name: "report on a task", Right: access.Use, Tool: workspaceTool("report_task")},
		func(ctx context.Context, c Caller, in TaskReport) (workspace.Workspace, error) {
			return service.Records.Report(ctx, c.Identity, in.Workspace, store.Task{Summary: in.Summary, State: in.State, Link: in.Link})
		})
	ops.Servers = declare(s, Spec{Name: "list a workspace's servers", Right: access.Read, Tool: gatewayTool("list_servers")},
		func(ctx context.Context, c Caller, in InWorkspace) ([]gateway.Status, error) {
			return s.services.Projects.Servers(ctx, c.Caller, in.Workspace)
		})
	ops.Fetch = declare(s, Spec{Name: "fetch into a workspace", Right: access.Use, Tool: workspaceTool("workspace_fetch")},
		func(ctx context.Context, c Caller, in InWorkspace) (workspace.Fetched, error) {
			return service.Git.Fetch(ctx, c.Identity, in.Workspace)
		})
	ops.Push = declare(s, Spec{Name: "push a workspace", Right: access.Own},
		func(ctx context.Context, c Caller, in Push) (workspace.Pushed, error) {
			return service.Git.Push(ctx, c.Identity, in.Workspace, in.Push)
		})
	ops.SetGitCredential = declareAction(s, Spec{Name: "set a git credential", Right: access.Own},
		func(ctx context.Context, c Caller, in GitCredential) error {
			return service.Git.SetCredential(ctx, c.Identity, in.Host, in.Credential)
		})
	ops.Sandbox = declare(s, Spec{Name: "describe the sandbox", Right: access.Read},
		func(context.Context, Caller, None) (sandbox.Report, error) { return sandbox.Detect().Report(), nil })
	ops.AllowUnconfined = declareAction(s, Spec{Name: "allow unconfined workspaces", Right: access.Administer},
		func(ctx context.Context, c Caller, in Unconfined) error {
			return service.Drivers.AllowUnconfined(ctx, c.Identity, in.Allowed)
		})
	return ops
}

func (s *Set) createWorkspace(ctx context.Context, c Caller, in NewWorkspace) (workspace.Workspace, error) {
	request := workspace.Request{Name: in.Name, Template: in.Template, Parameters: map[string]config.Text{}, Project: c.OwnProject(), Author: in.Author}
	for name, raw := range in.Parameters {
		var value config.Text
		if err := value.UnmarshalJSON(raw); err != nil {
			return workspace.Workspace{}, fault.Invalid.Errorf("parameter %s %w", name, err)
		}
		request.Parameters[name] = value
	}
	return awaitStart(ctx, c, func(ctx context.Context, progress workspace.Progress) (workspace.Workspace, error) {
		return s.services.Workspaces.Lifecycle.Create(ctx, c.Identity, request, progress)
	})
}

// awaitStart waits for a workspace until it is ready or, for an impatient caller,
// until its first line of progress. The workspace goes on starting either way.
func awaitStart(
	ctx context.Context, c Caller, start func(context.Context, workspace.Progress) (workspace.Workspace, error),
) (workspace.Workspace, error) {
	if !c.Impatient {
		return start(ctx, c.Progress)
	}
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	started, err := start(waiting, func(string) { stopWaiting() })
	if ctx.Err() == nil && errors.Is(err, context.Canceled) {
		err = nil
	}
	return started, err
}

// logSettleTime merges a burst of log lines into one reading.
const logSettleTime = 20 * time.Millisecond

func (s *Set) followLogs(ctx context.Context, c Caller, in LogQuery) (LogFollower, error) {
	records := s.services.Workspaces.Records
	// Even if no earlier line is wanted, the latest says where the new ones start.
	earlier, err := records.Logs(ctx, c.Identity, in.Workspace, in.After, max(in.Limit, 1))
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) iter.Seq[store.LogLine] {
		return func(yield func(store.LogLine) bool) {
			after := in.After
			for _, line := range earlier {
				after = line.ID
				if in.Limit > 0 && !yield(line) {
					return
				}
			}
			for range records.Logged().Changes(ctx, logSettleTime) {
				lines, err := records.Logs(ctx, c.Identity, in.Workspace, after, math.MaxInt32)
				if err != nil {
					return // The workspace has been deleted, or the follower has gone.
				}
				for _, line := range lines {
					after = line.ID
					if !yield(line) {
						return
					}
				}
			}
		}
	}, nil
}
