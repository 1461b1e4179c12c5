package gateway

import (
	"slices"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/search"
)

// Finders are the built-in tools through which all others are found and called.
// They widen nothing, so a caller who is limited to some tools can use them.
var Finders = []string{"search_tools", "describe_tool", "call_tool_read", "call_tool_write", "call_tool_destructive", "read_result"}

func isFinder(server *catalog.Server, tool *catalog.Entry) bool {
	return server.IsBuiltin() && slices.Contains(Finders, tool.Name)
}

// A Hit is a tool that a search found, in few enough bytes for a model.
type Hit struct {
	Name        string `json:"name" jsonschema:"The name to describe or call it by."`
	Server      string `json:"server"`
	Tool        string `json:"tool" jsonschema:"The server's own name for it."`
	Description string `json:"description"`
	Signature   string `json:"signature"`
	CallWith    string `json:"call_with"`
}

// A SearchResult is the best tools for a query.
type SearchResult struct {
	Tools   []Hit    `json:"tools"`
	Servers []string `json:"servers,omitempty" jsonschema:"When nothing matched, the servers that have tools."`
}

// Search ranks the tools that the view lists. If onlyServer is not empty, it
// searches that server alone.
func (v *View) Search(query, onlyServer string, limit int) (SearchResult, error) {
	if onlyServer != "" && onlyServer != config.Self {
		server, err := v.Server(onlyServer)
		if err != nil {
			return SearchResult{}, err
		}
		onlyServer = server.Name
	}
	tools := v.snapshot.Tools()
	isCandidate := func(i int) bool {
		return (onlyServer == "" || tools[i].Server.Name == onlyServer) && v.isSearchable(tools[i].Server, tools[i].Entry)
	}
	result := SearchResult{Tools: []Hit{}}
	for _, i := range v.snapshot.Index(&v.gateway.segments).Search(query, limit, isCandidate) {
		tool := tools[i]
		result.Tools = append(result.Tools, Hit{
			Name:        tool.Exposed,
			Server:      tool.Server.Name,
			Tool:        tool.Name,
			Description: search.Summary(tool.Description()),
			Signature:   search.Signature(wire.Get(tool.Raw, "inputSchema")),
			CallWith:    tool.Server.CallWith(tool.Entry),
		})
	}
	if len(result.Tools) == 0 {
		result.Servers = v.searchableServers()
	}
	return result, nil
}

func (v *View) isSearchable(server *catalog.Server, tool *catalog.Entry) bool {
	return !isFinder(server, tool) && v.isListed(server, tool)
}

// searchableServers names the servers on which a search could find something.
func (v *View) searchableServers() (names []string) {
	for _, server := range v.snapshot.Servers {
		if slices.ContainsFunc(server.Offer.All(catalog.Tool), func(tool *catalog.Entry) bool { return v.isSearchable(server, tool) }) {
			names = append(names, server.Name)
		}
	}
	return names
}
