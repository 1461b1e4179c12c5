package gateway

import (
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/search"
)

// Finders are the built-in tools through which all others are found and called.
// They widen nothing, so a caller who is limited to some tools can use them.
var Finders = []string{"search_tools", "describe_tool", "call_tool_read", "call_tool_write", "call_tool_destructive", "read_result"}

func isFinder(s *catalog.Server, tool *catalog.Entry) bool {
	return s.IsBuiltin() && slices.Contains(Finders, tool.Name)
}

// mode returns how the caller's tools are listed: as the route says, or else a
// profile, or else their number.
func (v *View) mode() Mode {
	if v.caller.Route.Server != "" {
		return ModeAll
	} else if v.caller.Route.Mode != "" {
		return v.caller.Route.Mode
	}
	for _, name := range slices.Backward(v.caller.Scope.Profiles) {
		if mode := Mode(v.roster.config.Profiles[name].Mode); mode != "" {
			return mode
		}
	}
	n := 0
	for range v.Entries(catalog.Tool) {
		if n++; n > v.roster.config.Limits.ListedTools {
			return ModeSearch
		}
	}
	return ModeAll
}

// listed yields what the caller's route lists of one kind.
func (v *View) listed(kind catalog.Kind) iter.Seq2[*catalog.Server, *catalog.Entry] {
	if kind != catalog.Tool || v.mode() == ModeAll {
		return v.Entries(kind)
	}
	return func(yield func(*catalog.Server, *catalog.Entry) bool) {
		s := v.snapshot.Servers[0]
		for _, e := range s.Offer.All(kind) {
			if isFinder(s, e) && !yield(s, e) {
				return
			}
		}
	}
}

// searchInstructionsRoom is how many bytes of servers' instructions the search
// mode passes on. describe_tool has the rest.
const searchInstructionsRoom = 8 << 10

func searchInstructions(servers []string) string {
	return "Tools are found with search_tools, and called through the tool that each hit names in call_with. Servers: " +
		textfile.Clip(strings.Join(servers, ", "), searchInstructionsRoom)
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

// Search ranks the tools that a view shows, on one server if that is not empty.
func (g *Gateway) Search(v *View, query, server string, limit int) (SearchResult, error) {
	if server != "" && server != v.snapshot.Servers[0].Name {
		s, err := v.Server(server)
		if err != nil {
			return SearchResult{}, err
		}
		server = s.Name
	}
	tools, key := v.snapshot.Tools()
	result := SearchResult{Tools: []Hit{}}
	for _, i := range g.indexes.of(key, tools).Search(query, limit, func(i int) bool {
		s, e := tools[i].Server, tools[i].Entry
		return (server == "" || s.Name == server) && !isFinder(s, e) && v.shows(s, e)
	}) {
		s, e := tools[i].Server, tools[i].Entry
		result.Tools = append(result.Tools, Hit{e.Exposed, s.Name, e.Name, search.Summary(e.Description()),
			search.Signature(wire.Get(e.Raw, "inputSchema")), s.Risk(e).CallWith()})
	}
	if len(result.Tools) == 0 {
		result.Servers = v.serversWithTools()
	}
	return result, nil
}

func (v *View) serversWithTools() (names []string) {
	for _, s := range v.snapshot.Servers {
		if slices.ContainsFunc(s.Offer.All(catalog.Tool), func(e *catalog.Entry) bool { return !isFinder(s, e) && v.shows(s, e) }) {
			names = append(names, s.Name)
		}
	}
	return names
}

// maxIndexes is how many different catalogs, such as users', keep an index.
const maxIndexes = 4

// indexes caches search indexes by the digest of their tools. One is built at
// the first search, and outlasts any change that leaves the tools alone.
type indexes struct {
	mu     sync.Mutex
	recent []cachedIndex // the last used first
}

type cachedIndex struct {
	key uint64
	get func() *search.Index
}

func (c *indexes) of(key uint64, tools []catalog.Offered) *search.Index {
	c.mu.Lock()
	found := cachedIndex{key, sync.OnceValue(func() *search.Index { return newIndex(tools) })}
	if i := slices.IndexFunc(c.recent, func(ix cachedIndex) bool { return ix.key == key }); i >= 0 {
		found = c.recent[i]
		c.recent = slices.Delete(c.recent, i, i+1)
	}
	c.recent = slices.Insert(c.recent[:min(len(c.recent), maxIndexes-1)], 0, found)
	c.mu.Unlock()
	return found.get()
}

func newIndex(tools []catalog.Offered) *search.Index {
	docs := make([]search.Document, len(tools))
	for i, t := range tools {
		o := wire.Split(t.Raw)
		docs[i] = search.Document{Server: t.Server.Name, LowPriority: t.Server.IsBuiltin(), Name: t.Name, Description: wire.String(o.Get("description")),
			Title: wire.String(o.Get("title")) + " " + wire.String(o.Get("annotations", "title")), InputSchema: o.Get("inputSchema")}
	}
	return search.New(docs)
}
