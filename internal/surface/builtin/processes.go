package builtin

import (
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
)

// processTools run commands in a workspace.
func processTools(ops operation.Processes) gateway.Builtins {
	return gateway.Builtins{
		tool(ops.Exec, presentation{
			title: "Run a command in a workspace",
			description: "Run a shell command in a workspace, and get its output and exit code. " +
				"Each call starts a new shell, which is bash if there is one; use $TMPDIR for temporary files. " +
				"Long output keeps its head and tail, and workspace_process_output has the rest. Run servers with background.",
			hints: annotations{Destructive: true, OpenWorld: true},
		}),
		tool(ops.Output, presentation{
			title:       "Read a process's output",
			description: "Read a page of the output of a command from workspace_exec, and see whether it is still running.",
			hints:       readOnly,
		}),
		tool(ops.List, presentation{
			title:       "List a workspace's processes",
			description: "List the commands from workspace_exec that are still running, with their process_id, and what others have left running.",
			hints:       readOnly,
		}),
		tool(ops.Ports, presentation{
			title:       "List a workspace's ports",
			description: "List the TCP ports on which a workspace's processes listen. The user reaches one with `patchbay workspaces forward`.",
			hints:       readOnly,
		}),
		tool(ops.Signal, presentation{
			title:       "Signal a process",
			description: "End or signal a background command, with its children.",
			hints:       annotations{Destructive: true},
		}),
	}
}
