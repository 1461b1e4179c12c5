package gateway

import (
	"context"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/search"
)

// Finders are the built-in tools through which all others are found and called.
var Finders = []string{"search_tools", "describe_tool", "call_tool_read", "call_tool_write", "call_tool_destructive", "read_result"}

// ScriptTool is the built-in tool that calls others from a script.
const ScriptTool = "run_script"

// LeanBuiltins is how many built-in tools the mode lean lists: the Finders and the ScriptTool.
var LeanBuiltins = len(Finders) + 1

func isFinder(server *catalog.Server, tool *catalog.Entry) bool {
	return server.IsBuiltin() && slices.Contains(Finders, tool.Name)
}

// leadsToOthers reports whether a tool only finds or calls other tools. It then
// widens nothing, so a caller who is limited to some tools can use it.
func leadsToOthers(server *catalog.Server, tool *catalog.Entry) bool {
	return isFinder(server, tool) || server.IsBuiltin() && tool.Name == ScriptTool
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

const (
	// MaxQueries is how many queries one search may have.
	MaxQueries = 10
	// maxLearnedQuery bounds what is kept of a query until one of its results is called.
	maxLearnedQuery = 1 << 10
)

// A Search asks for the best tools for one job, or for each of several.
type Search struct {
	Queries []string
	// Server, if set, is the only one to search.
	Server string
	// Limit is for all the queries together, which take turns in the result.
	Limit int
	// Teaches says that a later call to one of the results is a lesson for search.
	Teaches bool
}

// Search ranks the tools that the view lists.
func (v *View) Search(ctx context.Context, s Search) (SearchResult, error) {
	if len(s.Queries) > MaxQueries {
		return SearchResult{}, fault.Invalid.Errorf("a search takes at most %d queries", MaxQueries)
	}
	if s.Server != "" && s.Server != config.Self && !v.snapshot.LinkHas(s.Server) {
		server, err := v.Server(s.Server)
		if err != nil {
			return SearchResult{}, err
		}
		s.Server = server.Name
	}
	rankings := v.rank(ctx, s)
	shown := search.TakeTurns(rankings, s.Limit)
	if s.Teaches && v.learns() {
		for i, ranking := range rankings {
			found := slices.DeleteFunc(ranking, func(tool catalog.Offered) bool { return !slices.Contains(shown, tool) })
			v.gateway.Learner.NoteSearch(v.caller.UserID, clipQuery(s.Queries[i]), found)
		}
	}

	result := SearchResult{Tools: []Hit{}}
	for _, tool := range shown {
		origin, ownName := tool.Origin()
		result.Tools = append(result.Tools, Hit{
			Name:        tool.Exposed,
			Server:      origin,
			Tool:        ownName,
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

// clipQuery cuts a long query between words, since half of a secret could not be redacted.
func clipQuery(query string) string {
	if len(query) <= maxLearnedQuery {
		return query
	}
	query = textfile.Clip(query, maxLearnedQuery)
	return strings.Clone(query[:max(strings.LastIndexByte(query, ' '), 0)])
}

// rank returns the best tools for each query.
func (v *View) rank(ctx context.Context, s Search) [][]catalog.Offered {
	tools, index := v.snapshot.Tools(), v.snapshot.Index(&v.gateway.segments)
	isCandidate := func(i int) bool {
		origin, _ := tools[i].Origin()
		return (s.Server == "" || tools[i].Server.Name == s.Server || origin == s.Server) && v.isSearchable(tools[i].Server, tools[i].Entry)
	}
	var usage []search.Usage
	if v.learns() {
		usage = v.gateway.Learner.Usage(ctx, v.caller.UserID, v.snapshot)
	}
	rankings := make([][]catalog.Offered, len(s.Queries))
	for i, query := range s.Queries {
		for _, position := range index.Search(query, s.Limit, isCandidate, usage...) {
			rankings[i] = append(rankings[i], tools[position])
		}
	}
	return rankings
}

func (v *View) learns() bool { return v.gateway.Learner != nil && v.roster.Config.Search.Learns() }

// teach lets search learn from a call to a tool, if it gave a final result that is no error.
func (c *call) teach(result wire.Object) {
	t := &c.target
	if c.Method == wire.CallTool && t.entry != nil && c.view.learns() && !wire.IsTrue(result.Get("isError")) && result.Get("content") != nil {
		c.gateway.Learner.NoteCall(c.caller.UserID, catalog.Offered{Server: t.server, Entry: t.entry})
	}
}

func (v *View) isSearchable(server *catalog.Server, tool *catalog.Entry) bool {
	return !isFinder(server, tool) && v.isListed(server, tool)
}

// searchableServers names the servers on which a search could find something.
func (v *View) searchableServers() (names []string) {
	for _, server := range v.snapshot.Servers {
		for _, tool := range server.Offer.All(catalog.Tool) {
			// A server's tools are together, so only the last name can be the same.
			origin, _ := catalog.Offered{Server: server, Entry: tool}.Origin()
			if (len(names) == 0 || names[len(names)-1] != origin) && v.isSearchable(server, tool) {
				names = append(names, origin)
			}
		}
	}
	return names
}
