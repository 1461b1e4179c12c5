package builtin

import (
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
)

type serverList struct {
	Servers []gateway.Status `json:"servers"`
}

// serverTools are about the gateway's own servers.
func serverTools(ops operation.Servers) gateway.Builtins {
	return gateway.Builtins{
		toolGiving(ops.List, presentation{
			title:       "List MCP servers",
			description: "List the MCP servers behind this gateway, with the state, health and number of tools of each.",
			hints:       readOnly,
		}, func(view *gateway.View) serverList { return serverList{Servers: view.Statuses()} }),
		tool(ops.Propose, presentation{
			title: "Propose an MCP server",
			description: "Propose a new MCP server, by its command or its URL. It is quarantined: nothing runs until an admin approves it, " +
				"so tell the user the action in the answer. A command runs in a sandbox. " +
				"Write a key as ${MCP_<SERVER>_<FIELD>}, and never its value.",
		}),
	}
}
