package builtin

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config/clients"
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
		withKeys(keysInProposal, tool(ops.Propose, presentation{
			title: "Propose an MCP server",
			description: "Propose a new MCP server, by its command or its URL. It is quarantined: nothing runs until an admin approves it, " +
				"so tell the user the action in the answer. A command runs in a sandbox. " +
				"Write a key as ${MCP_<SERVER>_<FIELD>}, and never its value.",
		})),
	}
}

func withKeys(find func(arguments wire.Raw) []string, tool gateway.Builtin) gateway.Builtin {
	tool.Keys = find
	return tool
}

// keysInProposal returns the secrets that a call to add_server may have. A model
// can get the shape wrong, as by passing a whole entry or a list for env, and
// then every text in the misplaced part counts as one.
func keysInProposal(arguments wire.Raw) (keys []string) {
	const searched = 256 << 10 // More than any log or listing shows.
	var proposal operation.Proposal
	if len(arguments) > searched || json.Unmarshal(arguments, &proposal, json.RejectUnknownMembers(true)) != nil {
		return textsIn(arguments[:min(len(arguments), searched)])
	}
	return clients.Secrets(proposal.Entry())
}

// textsIn returns the strings in JSON that are values and not names. The JSON may be cut short.
func textsIn(raw wire.Raw) (texts []string) {
	decoder := jsontext.NewDecoder(bytes.NewReader(raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		start := decoder.InputOffset()
		token, err := decoder.ReadToken()
		if err != nil {
			return append(texts, strings.TrimLeft(string(raw[start:]), `,:" `))
		}
		container, tokens := decoder.StackIndex(decoder.StackDepth())
		if isName := container == '{' && tokens%2 == 1; token.Kind() == '"' && !isName {
			texts = append(texts, token.String())
		}
	}
}
