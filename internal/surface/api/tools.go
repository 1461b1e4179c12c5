package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/operation"
)

// A Tool is one tool of one server.
type Tool struct {
	Name        string          `json:"name" doc:"The server's own name for it."`
	ExposedName string          `json:"exposed_name" doc:"Its name on the merged routes, and in this API's."`
	Server      string          `json:"server"`
	Description string          `json:"description"`
	Definition  json.RawMessage `json:"definition" doc:"The tool as its server lists it."`
}

// A ToolList is a page of tools.
type ToolList struct {
	Tools []Tool `json:"tools"`
	Page
}

// A ToolCall is the input of a tool.
type ToolCall struct {
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// ToolPath names a tool in a route.
type ToolPath struct {
	Name string `path:"name" doc:"The exposed name."`
}

func (p *ToolPath) toolName() operation.ToolName { return operation.ToolName{Name: p.Name} }

type serverToolsQuery struct {
	ServerPath
	Paging
}

type searchQuery struct {
	Query  string `query:"query" required:"true"`
	Server string `query:"server"`
	Limit  int    `query:"limit" default:"5" minimum:"1" maximum:"1000"`
}

type toolCallRequest struct {
	ToolPath
	Body *ToolCall
}

func (a *API) toolRoutes() {
	ops := a.ops.Tools
	jsonRoute(a, endpoint{pattern: "GET /tools", summary: "List every tool that the caller may use"}, ops.List.Declaration, a.listTools)
	jsonRoute(a, endpoint{pattern: "GET /servers/{name}/tools", summary: "List a server's tools"}, ops.List.Declaration, a.listServerTools)
	route(a, endpoint{pattern: "GET /search", summary: "Find the best tools for a query"}, ops.Search,
		func(q *searchQuery) operation.SearchQuery {
			return operation.SearchQuery{Query: q.Query, Server: q.Server, Limit: q.Limit}
		})
	routeGiving(a, endpoint{pattern: "GET /tools/{name}", summary: "Describe a tool"}, ops.Describe, (*ToolPath).toolName,
		func(tool catalog.Offered) Tool { return newTool(tool.Server, tool.Entry) })
	jsonRoute(a, endpoint{pattern: "POST /tools/{name}/call", summary: "Call a tool, and get its MCP result", carriesMessage: true},
		ops.Call.Declaration, a.callTool)
}

func (a *API) listTools(ctx context.Context, c operation.Caller, paging *Paging) (ToolList, error) {
	view, err := a.ops.Tools.List.Do(ctx, c, operation.ToolsQuery{Discover: true})
	if err != nil {
		return ToolList{}, err
	}
	var tools []Tool
	for server, tool := range view.Entries(catalog.Tool) {
		tools = append(tools, newTool(server, tool))
	}
	return toolPage(tools, *paging)
}

func (a *API) listServerTools(ctx context.Context, c operation.Caller, q *serverToolsQuery) (ToolList, error) {
	view, err := a.ops.Tools.List.Do(ctx, c, operation.ToolsQuery{Discover: true})
	if err != nil {
		return ToolList{}, err
	}
	server, err := view.Server(q.Name)
	if err != nil {
		return ToolList{}, err
	}
	var tools []Tool
	for _, tool := range view.Tools(server) {
		tools = append(tools, newTool(server, tool))
	}
	return toolPage(tools, q.Paging)
}

func (a *API) callTool(ctx context.Context, c operation.Caller, r *toolCallRequest) (json.RawMessage, error) {
	call := operation.ToolCall{ToolName: r.toolName()}
	if r.Body != nil {
		call.Arguments = wire.Raw(r.Body.Arguments)
	}
	result, err := a.ops.Tools.Call.Do(ctx, c, call)
	if answered, ok := errors.AsType[*wire.Error](err); ok && fault.KindOf(err) == fault.Internal {
		return nil, huma.NewError(http.StatusBadGateway, "the server answered with an error: "+answered.Message)
	}
	return json.RawMessage(result.Raw()), err
}

func newTool(server *catalog.Server, tool *catalog.Entry) Tool {
	return Tool{Name: tool.Name, ExposedName: tool.Exposed, Server: server.Name, Description: tool.Description(), Definition: json.RawMessage(tool.Raw)}
}

func toolPage(tools []Tool, paging Paging) (list ToolList, err error) {
	list.Tools, list.Page, err = page(tools, paging, func(t Tool) string { return t.ExposedName })
	return list, err
}
