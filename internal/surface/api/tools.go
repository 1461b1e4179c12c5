package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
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

func newTool(s *catalog.Server, e *catalog.Entry) Tool {
	return Tool{e.Name, e.Exposed, s.Name, e.Description(), json.RawMessage(e.Raw)}
}

func toolPage(tools []Tool, p Paging) (list ToolList, err error) {
	list.Tools, list.Page, err = page(tools, p, func(t Tool) string { return t.ExposedName })
	return list, err
}

func (a *API) toolRoutes() {
	route(a, op{pattern: "GET /tools", right: auth.Read, summary: "List every tool that the caller may use"},
		func(ctx context.Context, by *auth.Identity, in *Paging) (ToolList, error) {
			var tools []Tool
			for s, e := range a.view(ctx, by).Entries(catalog.Tool) {
				tools = append(tools, newTool(s, e))
			}
			return toolPage(tools, *in)
		})
	route(a, op{pattern: "GET /servers/{name}/tools", right: auth.Read, summary: "List a server's tools"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ServerPath
			Paging
		}) (ToolList, error) {
			view := a.view(ctx, by)
			s, err := view.Server(in.Name)
			if err != nil {
				return ToolList{}, err
			}
			var tools []Tool
			for _, e := range view.Tools(s) {
				tools = append(tools, newTool(s, e))
			}
			return toolPage(tools, in.Paging)
		})
	route(a, op{pattern: "GET /search", right: auth.Read, summary: "Find the best tools for a query"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			Query  string `query:"query" required:"true"`
			Server string `query:"server"`
			Limit  int    `query:"limit" default:"5" minimum:"1" maximum:"1000"`
		}) (gateway.SearchResult, error) {
			return a.view(ctx, by).Search(in.Query, in.Server, in.Limit)
		})
	route(a, op{pattern: "GET /tools/{name}", right: auth.Read, summary: "Describe a tool"},
		func(ctx context.Context, by *auth.Identity, in *ToolPath) (Tool, error) {
			s, e, err := a.view(ctx, by).Find(in.Name)
			if err != nil {
				return Tool{}, err
			}
			return newTool(s, e), nil
		})
	route(a, op{pattern: "POST /tools/{name}/call", right: auth.Use, summary: "Call a tool, and get its MCP result",
		maxBody: int64(a.Gateway.Config().Limits.MessageSize)},
		func(ctx context.Context, by *auth.Identity, in *struct {
			ToolPath
			Body *ToolCall
		}) (json.RawMessage, error) {
			var arguments wire.Raw
			if in.Body != nil && wire.Present(wire.Raw(in.Body.Arguments)) {
				if arguments = wire.Raw(in.Body.Arguments); arguments.Kind() != '{' {
					return nil, fault.Invalid.Errorf("arguments must be an object")
				}
				if refusal := wire.Check(arguments, a.Gateway.Config().Limits.JSONDepth); refusal != nil {
					return nil, fault.Invalid.Errorf("%w", refusal)
				}
			}
			result, err := a.Gateway.CallTool(ctx, &gateway.Caller{Identity: by}, in.Name, arguments)
			if refusal, ok := errors.AsType[*wire.Error](err); ok {
				return nil, huma.NewError(http.StatusBadGateway, "the server answered with an error: "+refusal.Message)
			}
			return json.RawMessage(result.Raw()), err
		})
}
