package builtin

import (
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

type templateList struct {
	Templates []workspace.Template `json:"templates"`
}

type workspaceList struct {
	Workspaces []workspace.Workspace `json:"workspaces"`
}

type deletedWorkspace struct {
	Deleted bool `json:"deleted"`
}

type logLines struct {
	Lines []store.LogLine `json:"lines"`
}

// workspaceTools manage workspaces as wholes.
func workspaceTools(all *operation.Set) gateway.Builtins {
	ops := all.Workspaces
	return gateway.Builtins{
		toolGiving(all.Templates.List, presentation{
			title:       "List workspace templates",
			description: "List the templates that a workspace can be created from, with their parameters.",
			hints:       readOnly,
		}, func(templates []workspace.Template) templateList { return templateList{Templates: templates} }),
		tool(all.Templates.Get, presentation{
			title:       "Get a workspace template",
			description: "Get one template's driver, repository, setup script and parameters.",
			hints:       readOnly,
		}),
		toolGiving(ops.List, presentation{
			title:       "List workspaces",
			description: "List your workspaces, with the state and latest task report of each.",
			hints:       readOnly,
		}, func(workspaces []workspace.Workspace) workspaceList { return workspaceList{Workspaces: workspaces} }),
		tool(ops.Get, presentation{
			title:       "Get a workspace",
			description: "Get a workspace's state, repository, branch and latest task report.",
			hints:       readOnly,
		}),
		tool(ops.Create, presentation{
			title: "Create a workspace",
			description: "Create a sandboxed workspace to edit and run code in, and wait until it is ready. " +
				"A repository is cloned onto a branch of its own, without uncommitted changes unless dirty is true, and is never altered.",
			hints: annotations{OpenWorld: true},
			refine: func(input *jsonschema.Schema) {
				input.Properties["parameters"].AdditionalProperties = &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
			},
		}),
		tool(ops.Start, presentation{
			title:       "Start a workspace",
			description: "Start a stopped or failed workspace, and wait until it is ready.",
			hints:       annotations{Idempotent: true},
		}),
		tool(ops.Stop, presentation{
			title:       "Stop a workspace",
			description: "End a workspace's processes, and wait until it has stopped. Its files are kept.",
			hints:       annotations{Idempotent: true},
		}),
		toolGiving(ops.Delete, presentation{
			title:       "Delete a workspace",
			description: "Delete a workspace and its files for good. One with unpushed work needs force.",
			hints:       annotations{Destructive: true, Idempotent: true},
			refine:      optional("force"),
		}, func(operation.None) deletedWorkspace { return deletedWorkspace{Deleted: true} }),
		toolGiving(ops.Logs, presentation{
			title:       "Read a workspace's log",
			description: "Read the log of a workspace's starts, stops, clone and setup script, for example to see why it failed.",
			hints:       readOnly,
		}, func(lines []store.LogLine) logLines { return logLines{Lines: lines} }),
		tool(ops.Fetch, presentation{
			title: "Fetch into a workspace",
			description: "Bring origin/* up to date, in place of git fetch, which has no credentials in a workspace. " +
				"Then merge or rebase with workspace_exec.",
			hints: annotations{Idempotent: true, OpenWorld: true},
		}),
		tool(ops.Report, presentation{
			title:       "Report on a task",
			description: "Tell the user how your task in a workspace is going. Report when you start, at each main step, and when you finish or fail.",
			hints:       annotations{Idempotent: true},
			refine:      oneOf("state", workspace.TaskStates...),
		}),
	}
}
