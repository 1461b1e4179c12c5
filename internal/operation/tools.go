package operation

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/search"
)

// A ToolName is a tool's name on the merged routes.
type ToolName struct {
	Name string `json:"name" jsonschema:"The tool's name, as search_tools gives it."`
}

// A ToolsQuery asks for all the tools that the caller may use.
type ToolsQuery struct {
	// Mode is how a client would be shown them.
	Mode gateway.Mode
	// Discover first waits briefly for the servers that have yet to be listed for the caller.
	Discover bool
}

// A SearchQuery asks for the best tools for a task.
type SearchQuery struct {
	Query  string `json:"query" jsonschema:"What you want to do, in a few words: an action and its object."`
	Limit  int    `json:"limit,omitempty" jsonschema:"How many tools to return, up to 50."`
	Server string `json:"server,omitempty" jsonschema:"Search only this server."`
}

// A ToolCall is a tool and its arguments.
type ToolCall struct {
	ToolName
	Arguments wire.Raw `json:"arguments,omitempty" jsonschema:"The tool's arguments."`
}

// Tools has the operations that find and call the servers' tools. None of them
// is limited itself: each shows or calls only what the caller may use.
type Tools struct {
	// List gives a view whose Entries are the list.
	List     Op[ToolsQuery, *gateway.View]
	Search   Op[SearchQuery, gateway.SearchResult]
	Describe Op[ToolName, catalog.Offered]
	// Call gives a tool's MCP result.
	Call Op[ToolCall, wire.Object]
	// CallUpTo has, for each risk, the operation through which a model calls the
	// tools of at most that risk. A long result is cut, and ReadResult has the rest.
	CallUpTo   map[catalog.Risk]Op[ToolCall, wire.Object]
	ReadResult Op[ResultQuery, ResultPage]
}

func finderSpec(name, tool string, right access.Right) Spec {
	return Spec{Name: name, Right: right, Tool: gatewayTool(tool), Binding: access.Unbound}
}

func declareTools(s *Set) (ops Tools) {
	g := s.services.Gateway
	ops.List = declare(s, Spec{Name: "list tools", Right: access.Read},
		func(ctx context.Context, c Caller, in ToolsQuery) (*gateway.View, error) {
			caller := *c.Caller
			caller.Route.Mode = in.Mode
			if in.Discover {
				return g.Discover(ctx, &caller), nil
			}
			return g.View(&caller), nil
		})
	ops.Search = declare(s, finderSpec("search tools", "search_tools", access.Read),
		func(ctx context.Context, c Caller, in SearchQuery) (gateway.SearchResult, error) {
			return g.Discover(ctx, c.Caller).Search(in.Query, in.Server, in.Limit)
		})
	ops.Describe = declare(s, finderSpec("describe a tool", "describe_tool", access.Read),
		func(ctx context.Context, c Caller, in ToolName) (catalog.Offered, error) {
			server, tool, err := g.Discover(ctx, c.Caller).Find(in.Name)
			return catalog.Offered{Server: server, Entry: tool}, err
		})
	ops.Call = declare(s, Spec{Name: "call a tool", Right: access.Use},
		func(ctx context.Context, c Caller, in ToolCall) (wire.Object, error) {
			if err := checkArguments(in.Arguments, s.Limits()); err != nil {
				return nil, err
			}
			return g.CallTool(ctx, c.Caller, in.Name, in.Arguments)
		})

	results := &keptResults{replicaHandle: s.services.DB.ReplicaHandle}
	ops.CallUpTo = map[catalog.Risk]Op[ToolCall, wire.Object]{}
	// A built-in tool that only reads needs no more than Read, even through a relay.
	rights := map[catalog.Risk]access.Right{catalog.Reads: access.Read, catalog.Writes: access.Use, catalog.Destroys: access.Use}
	for risk, right := range rights {
		ops.CallUpTo[risk] = declare(s, finderSpec("relay through "+risk.CallWith(), risk.CallWith(), right),
			func(ctx context.Context, c Caller, in ToolCall) (wire.Object, error) {
				result, err := relay(ctx, g, c, in, risk)
				if err != nil {
					return nil, err
				}
				return results.cut(ownerOf(c), result, int(s.Limits().ResultSize)), nil
			})
	}
	ops.ReadResult = declare(s, finderSpec("read more of a result", "read_result", access.Read),
		func(_ context.Context, c Caller, in ResultQuery) (ResultPage, error) {
			return results.read(ownerOf(c), in, int(s.Limits().ResultSize))
		})
	return ops
}

// checkArguments holds arguments that did not come in an MCP message to the
// limits that such a message is under.
func checkArguments(arguments wire.Raw, limits config.Limits) error {
	switch {
	case !wire.Present(arguments):
		return nil
	case arguments.Kind() != '{':
		return fault.Invalid.Errorf("arguments must be an object")
	case len(arguments) > int(limits.MessageSize):
		return fault.Invalid.Errorf("the arguments are larger than %s (limits.messageSize)", limits.MessageSize)
	}
	if refusal := wire.Check(arguments, limits.JSONDepth); refusal != nil {
		return fault.Invalid.Errorf("%w", refusal)
	}
	return nil
}

// relay calls a tool for a model that has not seen its schema. Whatever goes
// wrong comes back as a result from which the model can correct itself.
func relay(ctx context.Context, g *gateway.Gateway, c Caller, in ToolCall, maxRisk catalog.Risk) (wire.Object, error) {
	var schema wire.Raw
	// If the tool cannot be found or is too risky, the call itself says so, and is logged.
	server, tool, err := g.View(c.Caller).Find(in.Name)
	if err == nil && !server.IsBuiltin() && server.Risk(tool) <= maxRisk && wire.CheckMembers("arguments", in.Arguments) == nil {
		schema = wire.Get(tool.Raw, "inputSchema")
		if err := search.CheckArguments(schema, in.Arguments); err != nil {
			return nil, fault.Invalid.Errorf("Bad arguments for %s: %v\nIts input schema: %s", in.Name, err, schema)
		}
	}

	result, err := g.Relay(ctx, c.Caller, gateway.Relayed{Name: in.Name, Arguments: in.Arguments, Meta: c.meta, MaxRisk: maxRisk})
	answered, isAnswer := errors.AsType[*wire.Error](err)
	switch {
	case isAnswer:
		result = wire.ErrorResult(fmt.Sprintf("The server answered with error %d: %s", answered.Code, answered.Message))
	case fault.KindOf(err) != fault.Internal:
		return wire.ErrorResult(err.Error()), nil
	case err != nil:
		return nil, err
	}
	if schema != nil && wire.IsTrue(result.Get("isError")) && blamesArguments(wire.ResultText(result)) {
		result = withText(result, "Its input schema: "+string(schema))
	}
	return result, nil
}

// blamesArguments recognises how the MCP SDKs report arguments that fail a schema.
func blamesArguments(text string) bool {
	text = strings.ToLower(text)
	return strings.Contains(text, "-32602") || strings.Contains(text, "validat") || strings.Contains(text, "invalid argument")
}
