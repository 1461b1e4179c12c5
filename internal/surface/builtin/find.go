package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/search"
)

const maxHits = 50

type searchInput struct {
	Query  string `json:"query" jsonschema:"What you want to do, in a few words: an action and its object."`
	Limit  int    `json:"limit,omitempty" jsonschema:"How many tools to return, up to 50."`
	Server string `json:"server,omitempty" jsonschema:"Search only this server."`
}

type describeInput struct {
	Name string `json:"name" jsonschema:"The tool's name, as search_tools gives it."`
}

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

type callInput struct {
	describeInput
	Arguments wire.Raw `json:"arguments,omitempty" jsonschema:"The tool's arguments."`
}

// A finder serves the tools that stand in for a list too long to show.
type finder struct {
	gateway *gateway.Gateway
	results results
}

// Find returns the tools that search, describe and call all the others.
func Find(g *gateway.Gateway, replicaHandle func(string) string) gateway.Builtins {
	f := &finder{gateway: g, results: results{local: replicaHandle}}
	return gateway.Builtins{
		tool(spec{
			group: "gateway", name: "search_tools", title: "Search tools", hints: reads,
			description: "Find tools for a task among all of the connected MCP servers. Search for one step at a time. " +
				"Each hit has a signature, and names in call_with the tool that calls it.",
			refine: func(input *jsonschema.Schema) {
				input.Properties["limit"].Default, input.Properties["limit"].Minimum = []byte("5"), new(1.0)
			},
		}, func(ctx context.Context, call *gateway.Invocation, in searchInput) (gateway.SearchResult, error) {
			return g.Discover(ctx, call.Caller).Search(in.Query, in.Server, min(cmp.Or(in.Limit, 5), maxHits))
		}),
		tool(spec{
			group: "gateway", name: "describe_tool", title: "Describe a tool", hints: reads,
			description: "Get a tool's whole description and schemas, when its signature is not enough.",
		}, f.describe),
		f.caller(catalog.Reads, "Call a tool that only reads", annotations{ReadOnly: true, OpenWorld: true},
			"Call a tool that changes nothing. Any other is refused."),
		f.caller(catalog.Writes, "Call a tool that writes", annotations{OpenWorld: true},
			"Call a tool that reads or adds. One that may delete or overwrite is refused."),
		f.caller(catalog.Destroys, "Call any tool", annotations{Destructive: true, OpenWorld: true},
			"Call a tool that may delete or overwrite, or that does not say what it changes."),
		rawTool[pageInput, page](spec{
			group: "gateway", name: "read_result", title: "Read more of a result", hints: reads,
			description: "Read on in a result that was cut, with the handle and offset given at its end.",
		}, func(_ context.Context, call *gateway.Invocation, in pageInput) (wire.Object, error) {
			return f.results.read(ownerOf(call.Caller), in, f.pageSize())
		}),
	}
}

func (f *finder) pageSize() int { return int(f.gateway.Config().Limits.ResultSize) }

func (f *finder) describe(ctx context.Context, call *gateway.Invocation, in describeInput) (toolDescription, error) {
	s, e, err := f.gateway.Discover(ctx, call.Caller).Find(in.Name)
	if err != nil {
		return toolDescription{}, err
	}
	o := wire.Split(e.Raw)
	return toolDescription{e.Exposed, s.Name, e.Name, e.Description(), o.Get("inputSchema"), o.Get("outputSchema"),
		o.Get("annotations"), s.Risk(e).CallWith(), s.Offer.Instructions}, nil
}

// caller returns the tool that calls others up to a risk. It has no output
// schema, because its result is the other tool's and need not be structured.
func (f *finder) caller(risk catalog.Risk, title string, hints annotations, description string) gateway.Builtin {
	b := rawTool[callInput, struct{}](spec{group: "gateway", name: risk.CallWith(), title: title, hints: hints,
		description: description + " Find its name with search_tools.",
	}, func(ctx context.Context, call *gateway.Invocation, in callInput) (wire.Object, error) {
		return f.call(ctx, call, in, risk)
	})
	b.Definition, b.Relays = wire.Split(b.Definition).Without("outputSchema").Raw(), true
	return b
}

func (f *finder) call(ctx context.Context, call *gateway.Invocation, in callInput, limit catalog.Risk) (wire.Object, error) {
	var schema wire.Raw
	// Any error of a look-up is met again by the call, which records it.
	if s, e, err := f.gateway.View(call.Caller).Find(in.Name); err == nil && !s.IsBuiltin() && s.Risk(e) <= limit {
		schema = wire.Get(e.Raw, "inputSchema")
		if err := search.CheckArguments(schema, in.Arguments); err != nil {
			return nil, fault.Invalid.Errorf("Bad arguments for %s: %v\nIts input schema: %s", in.Name, err, schema)
		}
	}
	result, err := f.gateway.Relay(ctx, call, in.Name, in.Arguments, limit)
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		result = wire.ErrorResult(fmt.Sprintf("The server answered with error %d: %s", refusal.Code, refusal.Message))
	} else if fault.KindOf(err) != fault.Internal {
		return wire.ErrorResult(err.Error()), nil
	} else if err != nil {
		return nil, err
	}
	if schema != nil && wire.IsTrue(result.Get("isError")) && blamesArguments(wire.ResultText(result)) {
		result = withText(result, "Its input schema: "+string(schema))
	}
	return f.results.cut(ownerOf(call.Caller), result, f.pageSize()), nil
}

// blamesArguments recognises how the SDKs report arguments that fail a schema.
func blamesArguments(text string) bool {
	text = strings.ToLower(text)
	return strings.Contains(text, "-32602") || strings.Contains(text, "validat") || strings.Contains(text, "invalid argument")
}
