package builtin

import (
	"strconv"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/operation"
)

// maxHits is the most tools that search_tools gives.
const maxHits = 50

type toolDescription struct {
	Name         string   `json:"name"`
	Server       string   `json:"server"`
	Tool         string   `json:"tool"`
	Description  string   `json:"description"`
	InputSchema  wire.Raw `json:"input_schema"`
	OutputSchema wire.Raw `json:"output_schema,omitempty"`
	Annotations  wire.Raw `json:"annotations,omitempty"`
	CallWith     string   `json:"call_with"`
	Instructions string   `json:"server_instructions,omitempty"`
}

// finderTools stand in for a list of tools that is too long to show.
func finderTools(ops operation.Tools) gateway.Builtins {
	return gateway.Builtins{
		customTool(ops.Search, presentation{
			title: "Search tools",
			description: "Find tools for a task among all of the connected MCP servers. " +
				"It matches words, not meaning: name the kind of action, object and service as a tool's author would " +
				"(\"create github issue\", \"stock price\"), and leave out values such as names, dates and paths. " +
				"Give several jobs or wordings in queries. Each hit has a signature, and names in call_with the tool that calls it.",
			hints: readOnly,
			refine: func(input *jsonschema.Schema) {
				input.Properties["limit"].Default = []byte(strconv.Itoa(operation.DefaultHits))
				input.Properties["limit"].Minimum = new(1.0)
				input.Properties["queries"].Type, input.Properties["queries"].Types = "array", nil
			},
		}, hooks[operation.SearchQuery, gateway.SearchResult]{
			needsOneOf:   []string{"query", "queries"},
			adjust:       func(query *operation.SearchQuery) { query.Limit = min(query.Limit, maxHits) },
			outputSchema: schemaOf[gateway.SearchResult](),
			render:       structuredResult[gateway.SearchResult],
		}),
		toolGiving(ops.Describe, presentation{
			title:       "Describe a tool",
			description: "Get a tool's whole description and schemas, when its signature is not enough.",
			hints:       readOnly,
		}, describe),
		relayTool(ops.CallUpTo[catalog.Reads], presentation{
			title:       "Call a tool that only reads",
			description: "Call a tool that changes nothing. Any other is refused.",
			hints:       annotations{ReadOnly: true, OpenWorld: true},
		}),
		relayTool(ops.CallUpTo[catalog.Writes], presentation{
			title:       "Call a tool that writes",
			description: "Call a tool that reads or adds. One that may delete or overwrite is refused.",
			hints:       annotations{OpenWorld: true},
		}),
		relayTool(ops.CallUpTo[catalog.Destroys], presentation{
			title:       "Call any tool",
			description: "Call a tool that may delete or overwrite, or that does not say what it changes.",
			hints:       annotations{Destructive: true, OpenWorld: true},
		}),
		textTool(ops.ReadResult, presentation{
			title:       "Read more of a result",
			description: "Read on in a result that was cut, with the handle and offset given at its end.",
			hints:       readOnly,
		}, operation.ResultPage.AsText),
		customTool(ops.RunScript, presentation{
			title: "Run a script that calls tools",
			description: "Chain, loop over and filter tool calls in one turn, so that only what you return reaches you. " +
				"await call(name, args) gives a tool's whole result, {content: [{text}], structuredContent}, and throws if it fails. " +
				"Promise.all runs calls at once. search(query) gives an array of hits, and console.log prints. " +
				"There are no files, network or modules. Integers past 2^53 are BigInts.",
			hints:  annotations{Destructive: true, OpenWorld: true},
			refine: oneOf("risk", catalog.RiskNames...),
		}, hooks[operation.Script, wire.Object]{render: func(result wire.Object) wire.Object { return result }}),
	}
}

func describe(tool catalog.Offered) toolDescription {
	definition := wire.Split(tool.Raw)
	return toolDescription{
		Name:         tool.Exposed,
		Server:       tool.Server.Name,
		Tool:         tool.Name,
		Description:  tool.Description(),
		InputSchema:  definition.Get("inputSchema"),
		OutputSchema: definition.Get("outputSchema"),
		Annotations:  definition.Get("annotations"),
		CallWith:     tool.Server.CallWith(tool.Entry),
		Instructions: tool.Server.Offer.Instructions,
	}
}

// relayTool returns a tool that calls others. It has no output schema, because
// its result is the other tool's.
func relayTool(op operation.Op[operation.ToolCall, wire.Object], p presentation) gateway.Builtin {
	p.description += " Find its name with search_tools."
	relay := customTool(op, p, hooks[operation.ToolCall, wire.Object]{render: func(result wire.Object) wire.Object { return result }})
	relay.Relays = true
	return relay
}
