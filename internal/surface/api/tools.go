package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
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
	Tools []Tool       `json:"tools"`
	Mode  gateway.Mode `json:"mode,omitempty" enum:"all,lean,search" doc:"How /mcp lists them, if this is the list of every server's tools."`
	// LeanListsAll is set in the same list.
	LeanListsAll bool `json:"lean_lists_all,omitempty" doc:"The mode lean has room for all of the servers' tools."`
	Page
}

// A ToolCall is the input of a tool.
type ToolCall struct {
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// UnmarshalJSON refuses a member other than arguments, which is likely a mistake for it.
func (c *ToolCall) UnmarshalJSON(data []byte) error {
	if wire.Raw(data).Kind() != '{' || wire.CheckMembers("the body", data) != nil {
		return errors.New(`it must be an object with the member "arguments"`)
	}
	members := wire.Split(data)
	if others := members.Without("arguments"); len(others) > 0 {
		return fmt.Errorf(`unexpected property %.80q; put the tool's arguments in "arguments"`, others[0].Name())
	}
	c.Arguments = json.RawMessage(members.Get("arguments").Clone())
	return nil
}

// ToolPath names a tool in a route.
type ToolPath struct {
	Name string `path:"name" doc:"The exposed name."`
}

func (p *ToolPath) toolName() operation.ToolName { return operation.ToolName{Name: p.Name} }

// ProjectQuery lets an admin use the tools as a client in a project has them.
type ProjectQuery struct {
	Project string `query:"project" doc:"The caller's project, as a full path on the daemon's machine. Only an admin's counts."`
}

type toolsQuery struct {
	ProjectQuery
	Paging
	MaxTools int `query:"max_tools" minimum:"0" doc:"The most tools that a client can take, for lean_lists_all."`
}

type toolQuery struct {
	ToolPath
	ProjectQuery
}

type serverToolsQuery struct {
	ProjectQuery
	ServerPath
	Paging
}

type searchQuery struct {
	ProjectQuery
	Query   string   `query:"query" required:"true"`
	Queries []string `query:"queries,explode" doc:"Further queries, one for each job. Their results take turns."`
	Server  string   `query:"server"`
	Limit   int      `query:"limit" default:"5" minimum:"1" maximum:"1000"`
}

type forgetQuery struct {
	All bool `query:"all" doc:"Forget everyone's, which takes an admin."`
}

type toolCallRequest struct {
	ToolPath
	ProjectQuery
	Body *ToolCall
}

func (a *API) toolRoutes() {
	ops := a.ops.Tools
	jsonRoute(a, endpoint{pattern: "GET /tools", summary: "List every tool that the caller may use"}, ops.List.Declaration, a.listTools)
	jsonRoute(a, endpoint{pattern: "GET /servers/{name}/tools", summary: "List a server's tools"}, ops.List.Declaration, a.listServerTools)
	jsonRoute(a, endpoint{pattern: "GET /search", summary: "Find the best tools for a query"}, ops.Search.Declaration, a.searchTools)
	action(a, endpoint{pattern: "DELETE /search/learned", summary: "Forget what search has learned from you"}, ops.Forget,
		func(q *forgetQuery) operation.Forget { return operation.Forget{All: q.All} })
	jsonRoute(a, endpoint{pattern: "GET /tools/{name}", summary: "Describe a tool"}, ops.Describe.Declaration, a.describeTool)
	jsonRoute(a, endpoint{pattern: "POST /tools/{name}/call", summary: "Call a tool, and get its MCP result", carriesMessage: true, isOpaque: true},
		ops.Call.Declaration, a.callTool)
}

func (a *API) listTools(ctx context.Context, c operation.Caller, q *toolsQuery) (ToolList, error) {
	view, err := a.ops.Tools.List.Do(ctx, c.InProject(q.Project), operation.ToolsQuery{Discover: true, MaxTools: q.MaxTools})
	if err != nil {
		return ToolList{}, err
	}
	var tools []Tool
	for server, tool := range view.Entries(catalog.Tool) {
		tools = append(tools, newTool(server, tool))
	}
	list, err := toolPage(tools, q.Paging)
	list.Mode, list.LeanListsAll = view.Mode(), view.LeanListsAll()
	return list, err
}

func (a *API) searchTools(ctx context.Context, c operation.Caller, q *searchQuery) (gateway.SearchResult, error) {
	search := operation.SearchQuery{Query: q.Query, Queries: q.Queries, Server: q.Server, Limit: q.Limit}
	return a.ops.Tools.Search.Do(ctx, c.InProject(q.Project), search)
}

func (a *API) describeTool(ctx context.Context, c operation.Caller, q *toolQuery) (Tool, error) {
	tool, err := a.ops.Tools.Describe.Do(ctx, c.InProject(q.Project), q.toolName())
	if err != nil {
		return Tool{}, err
	}
	return newTool(tool.Server, tool.Entry), nil
}

func (a *API) listServerTools(ctx context.Context, c operation.Caller, q *serverToolsQuery) (ToolList, error) {
	view, err := a.ops.Tools.List.Do(ctx, c.InProject(q.Project), operation.ToolsQuery{Discover: true})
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
	result, err := a.ops.Tools.Call.Do(ctx, c.InProject(r.Project), call)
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
