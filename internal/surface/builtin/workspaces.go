package builtin

import (
	"context"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

// inWorkspace is the argument that most of these tools share.
type inWorkspace struct {
	Workspace string `json:"workspace,omitempty" jsonschema:"The workspace's name or id. Required, unless you run inside it."`
}

type templateName struct {
	Template string `json:"template" jsonschema:"A name from list_templates."`
}

type templateList struct {
	Templates []workspace.Template `json:"templates"`
}

type workspaceList struct {
	Workspaces []workspace.Workspace `json:"workspaces"`
}

type createWorkspace struct {
	Name       string                 `json:"name,omitempty" jsonschema:"Lower-case letters, digits and hyphens. By default one is made up."`
	Template   string                 `json:"template,omitempty" jsonschema:"git to clone a repository, scratch for an empty directory, or another from list_templates."`
	Parameters map[string]config.Text `json:"parameters,omitempty" jsonschema:"The template's parameters. git takes repo (a URL, or . for the current project) and optionally ref."`
}

type deleteWorkspace struct {
	inWorkspace
	Force bool `json:"force,omitempty" jsonschema:"Delete even if that loses unpushed work."`
}

type deletedWorkspace struct {
	Deleted bool `json:"deleted"`
}

type readLogs struct {
	inWorkspace
	After int64 `json:"after,omitempty" jsonschema:"Only lines after the one with this id."`
	Limit int   `json:"limit,omitempty" jsonschema:"How many of the latest lines to return. By default 200."`
}

type logLines struct {
	Lines []store.LogLine `json:"lines"`
}

type reportTask struct {
	inWorkspace
	Summary string `json:"summary" jsonschema:"What you are doing or have done, in up to 160 characters."`
	State   string `json:"state" jsonschema:"idle means that you are waiting for the user."`
	Link    string `json:"link,omitempty" jsonschema:"An http or https URL, such as that of a pull request."`
}

// Workspaces returns the tools that manage workspaces and work inside them.
func Workspaces(s *workspace.Service) gateway.Builtins {
	return slices.Concat(workspaceLifecycle(s), workspaceProcesses(s), workspaceFiles(s))
}

func workspaceLifecycle(s *workspace.Service) gateway.Builtins {
	return gateway.Builtins{
		tool(spec{
			group: "workspaces", name: "list_templates", title: "List workspace templates", hints: reads,
			description: "List the templates that a workspace can be created from, with their parameters.",
		}, func(ctx context.Context, call *gateway.Invocation, _ struct{}) (templateList, error) {
			templates, err := s.Templates.List(ctx, call.Identity)
			return templateList{templates}, err
		}),
		tool(spec{
			group: "workspaces", name: "get_template", title: "Get a workspace template", hints: reads,
			description: "Get one template's driver, repository, setup script and parameters.",
		}, func(ctx context.Context, call *gateway.Invocation, in templateName) (workspace.Template, error) {
			return s.Templates.Get(ctx, call.Identity, in.Template)
		}),
		tool(spec{
			group: "workspaces", name: "list_workspaces", title: "List workspaces", hints: reads,
			description: "List your workspaces, with the state and latest task report of each.",
		}, func(ctx context.Context, call *gateway.Invocation, _ struct{}) (workspaceList, error) {
			workspaces, err := s.Records.List(ctx, call.Identity)
			return workspaceList{workspaces}, err
		}),
		tool(spec{
			group: "workspaces", name: "get_workspace", title: "Get a workspace", hints: reads,
			description: "Get a workspace's state, repository, branch and latest task report.",
		}, func(ctx context.Context, call *gateway.Invocation, in inWorkspace) (workspace.Workspace, error) {
			return s.Records.Get(ctx, call.Identity, in.Workspace)
		}),
		tool(spec{
			group: "workspaces", name: "create_workspace", title: "Create a workspace", hints: annotations{OpenWorld: true},
			description: "Create a sandboxed workspace to edit and run code in, and wait until it is ready. " +
				"A repository is cloned onto a branch of its own, without uncommitted changes, and is never altered.",
			refine: func(input *jsonschema.Schema) {
				input.Properties["parameters"].AdditionalProperties = &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
			},
		}, func(ctx context.Context, call *gateway.Invocation, in createWorkspace) (workspace.Workspace, error) {
			return s.Lifecycle.Create(ctx, call.Identity, workspace.Request{
				Name: in.Name, Template: in.Template, Parameters: in.Parameters, Project: call.OwnProject(),
			}, call.Progress)
		}),
		tool(spec{
			group: "workspaces", name: "start_workspace", title: "Start a workspace", hints: annotations{Idempotent: true},
			description: "Start a stopped or failed workspace, and wait until it is ready.",
		}, func(ctx context.Context, call *gateway.Invocation, in inWorkspace) (workspace.Workspace, error) {
			return s.Lifecycle.Start(ctx, call.Identity, in.Workspace, call.Progress)
		}),
		tool(spec{
			group: "workspaces", name: "stop_workspace", title: "Stop a workspace", hints: annotations{Idempotent: true},
			description: "End a workspace's processes, and wait until it has stopped. Its files are kept.",
		}, func(ctx context.Context, call *gateway.Invocation, in inWorkspace) (workspace.Workspace, error) {
			return s.Lifecycle.Stop(ctx, call.Identity, in.Workspace)
		}),
		tool(spec{
			group: "workspaces", name: "delete_workspace", title: "Delete a workspace", hints: annotations{Destructive: true, Idempotent: true},
			description: "Delete a workspace and its files for good. One with unpushed work needs force.",
		}, func(ctx context.Context, call *gateway.Invocation, in deleteWorkspace) (deletedWorkspace, error) {
			return deletedWorkspace{true}, s.Lifecycle.Delete(ctx, call.Identity, in.Workspace, in.Force)
		}),
		tool(spec{
			group: "workspaces", name: "workspace_logs", title: "Read a workspace's log", hints: reads,
			description: "Read the log of a workspace's starts, stops, clone and setup script, for example to see why it failed.",
		}, func(ctx context.Context, call *gateway.Invocation, in readLogs) (logLines, error) {
			lines, err := s.Records.Logs(ctx, call.Identity, in.Workspace, in.After, in.Limit)
			return logLines{lines}, err
		}),
		tool(spec{
			group: "workspaces", name: "report_task", title: "Report on a task", hints: annotations{Idempotent: true},
			description: "Tell the user how your task in a workspace is going. Report when you start, at each main step, and when you finish or fail.",
			refine: func(input *jsonschema.Schema) {
				for _, state := range workspace.TaskStates {
					input.Properties["state"].Enum = append(input.Properties["state"].Enum, state)
				}
			},
		}, func(ctx context.Context, call *gateway.Invocation, in reportTask) (workspace.Workspace, error) {
			return s.Records.Report(ctx, call.Identity, in.Workspace, store.Task{Summary: in.Summary, State: in.State, Link: in.Link})
		}),
	}
}
