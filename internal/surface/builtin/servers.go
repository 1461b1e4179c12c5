package builtin

import (
	"context"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/servers"
)

type serverList struct {
	Servers []gateway.Status `json:"servers"`
}

type newServer struct {
	Name    string                 `json:"name" jsonschema:"Lower-case letters, digits and hyphens."`
	Command string                 `json:"command,omitempty" jsonschema:"The program of a local server."`
	Args    []config.Text          `json:"args,omitempty"`
	Env     map[string]config.Text `json:"env,omitempty"`
	Cwd     string                 `json:"cwd,omitempty"`
	URL     string                 `json:"url,omitempty" jsonschema:"The address of a remote server."`
	Headers map[string]config.Text `json:"headers,omitempty"`
}

// Servers returns the tools about the gateway's own servers.
func Servers(g *gateway.Gateway, registry *servers.Registry) gateway.Builtins {
	return gateway.Builtins{
		tool(spec{
			group: "gateway", name: "list_servers", title: "List MCP servers", hints: reads,
			description: "List the MCP servers behind this gateway, with the state, health and number of tools of each.",
		}, func(ctx context.Context, call *gateway.Invocation, _ struct{}) (serverList, error) {
			return serverList{g.Discover(ctx, call.Caller).Statuses()}, nil
		}),
		tool(spec{
			group: "gateway", name: "add_server", title: "Propose an MCP server",
			description: "Propose a new MCP server, by its command or its URL. It is quarantined: nothing runs until an admin approves it, " +
				"so tell the user the action in the answer. Write a key as ${MCP_<SERVER>_<FIELD>}, and never its value.",
		}, func(ctx context.Context, call *gateway.Invocation, in newServer) (gateway.Status, error) {
			// A tool call is a model's, whoever's token it carries.
			name, err := registry.Add(ctx, call.AsAgent(), in.Name,
				config.Server{Command: in.Command, Args: in.Args, Env: in.Env, Cwd: in.Cwd, URL: in.URL, Headers: in.Headers})
			if err != nil {
				return gateway.Status{}, err
			}
			view := g.View(&gateway.Caller{Identity: auth.Anonymous()}) // The caller's profile may not have it.
			s, err := view.Server(name)
			if err != nil {
				return gateway.Status{}, err
			}
			return view.Status(s), nil
		}),
	}
}
