package operation

import (
	"cmp"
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
	// MaxTools is the most that a client could take, or 0.
	MaxTools int
}

// Forget says whose lessons search is to forget.
type Forget struct {
	// All is everyone's, and not only the caller's.
	All bool
}

// A SearchQuery asks for the best tools for a task.
type SearchQuery struct {
	Query   string   `json:"query,omitempty" jsonschema:"What you want to do, in a few words: an action and its object."`
	Queries []string `json:"queries,omitempty" jsonschema:"In place of query: one for each job, or other wordings."`
	Limit   int      `json:"limit,omitempty" jsonschema:"How many tools to return, up to 50."`
	Server  string   `json:"server,omitempty" jsonschema:"Search only this server."`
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
	// RunScript gives an MCP result, which is cut in the same way.
	RunScript Op[Script, wire.Object]
	Forget    Op[Forget, None]
}

func finderSpec(name, tool string, right access.Right) Spec {
	return Spec{Name: name, Right: right, Tool: gatewayTool(tool), Binding: access.Unbound}
}

func declareTools(s *Set) (ops Tools) {
	g := s.services.Gateway
	ops.List = declare(s, Spec{Name: "list tools", Right: access.Read},
		func(ctx context.Context, c Caller, in ToolsQuery) (*gateway.View, error) {
			caller := *c.Caller
			caller.Route.Mode, caller.Route.MaxTools = in.Mode, in.MaxTools
			if in.Discover {
				return g.Discover(ctx, &caller), nil
			}
			return g.View(&caller), nil
		})
	ops.Search = declare(s, finderSpec("search tools", "search_tools", access.Read),
		func(ctx context.Context, c Caller, in SearchQuery) (gateway.SearchResult, error) {
			return searchTools(ctx, g, c, in)
		})
	ops.Forget = declareAction(s, Spec{Name: "forget what search has learned", Right: access.Use},
		func(ctx context.Context, c Caller, in Forget) error {
			if !in.All {
				return g.Learner.Forget(ctx, c.UserID)
			}
			if err := access.Require(c.Identity, access.Administer, access.Installation{}); err != nil {
				return err
			}
			return g.Learner.ForgetAll(ctx)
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
				result, err := relay(ctx, g, c.Caller, gateway.Relayed{Name: in.Name, Arguments: in.Arguments, Meta: c.meta, MaxRisk: risk})
				if err != nil {
					return nil, err
				}
				return results.cut(ownerOf(c), result, int(s.Limits().ResultSize)), nil
			})
	}
	ops.RunScript = declareRunScript(s, results)
	ops.ReadResult = declare(s, finderSpec("read more of a result", "read_result", access.Read),
		func(_ context.Context, c Caller, in ResultQuery) (ResultPage, error) {
			return results.read(ownerOf(c), in, int(s.Limits().ResultSize))
		})
	return ops
}

// DefaultHits is how many tools a search gives for one query. Each further query adds hitsPerQuery.
const (
	DefaultHits  = 5
	hitsPerQuery = 3
)

func searchTools(ctx context.Context, g *gateway.Gateway, c Caller, in SearchQuery) (gateway.SearchResult, error) {
	queries := in.Queries
	if in.Query != "" || len(queries) == 0 {
		queries = append([]string{in.Query}, queries...)
	}
	limit := cmp.Or(in.Limit, DefaultHits+hitsPerQuery*(len(queries)-1))
	return g.Discover(ctx, c.Caller).Search(ctx, gateway.Search{Queries: queries, Server: in.Server, Limit: limit, Teaches: true})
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
func relay(ctx context.Context, g *gateway.Gateway, caller *gateway.Caller, in gateway.Relayed) (wire.Object, error) {
	var schema wire.Raw
	// If the tool cannot be found or is too risky, the call itself says so, and is logged.
	server, tool, err := g.View(caller).Find(in.Name)
	if err == nil && !server.IsBuiltin() && server.Risk(tool) <= in.MaxRisk && wire.CheckMembers("arguments", in.Arguments) == nil {
		schema = wire.Get(tool.Raw, "inputSchema")
		if err := search.CheckArguments(schema, in.Arguments); err != nil {
			return nil, fault.Invalid.Errorf("Bad arguments for %s: %v\nIts input schema: %s", in.Name, err, schema)
		}
	}

	result, err := g.Relay(ctx, caller, in)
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
