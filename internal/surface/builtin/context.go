package builtin

import (
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
)

// contextTools serve a project's instructions and skills.
func contextTools(ops operation.Context) gateway.Builtins {
	return gateway.Builtins{
		tool(ops.Overview, presentation{
			title: "Get a project's instructions and skills",
			description: "Get a project's context: the content of its instruction files (AGENTS.md and the like), " +
				"the names and descriptions of its skills, and its own MCP servers. Read it before working. " +
				"An instruction file with a scope or globs governs only those files: load it with path. " +
				"Load one whose trigger is description with read_skill, when it fits the task.",
			hints: readOnly,
		}),
		tool(ops.Read, presentation{
			title: "Read a skill",
			description: "Read a skill's instructions and the names of its support files, or with file one of those. " +
				"While the result has a next_offset, there is more to read.",
			hints: readOnly,
		}),
	}
}
