package web

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/search"
	"github.com/patchbay/patchbay/internal/operation"
)

const (
	pageSize = 50
	// maxShown bounds one text on a page.
	maxShown = 256 << 10
)

type tool struct {
	*catalog.Entry
	server *catalog.Server
}

func (t tool) summary() string { return search.Summary(t.Description()) }

// A toolList is a page of tools, or the best ones for a query.
type toolList struct {
	query, server  string
	tools          []tool
	first, total   int
	previous, next string
}

func toolInPath(r request) operation.ToolName { return operation.ToolName{Name: r.PathValue("name")} }

func (d *dashboard) toolRoutes() {
	ops := d.ops.Tools
	d.page("/tools", ops.List.Declaration, func(r request) (page, error) {
		view, err := read(r, ops.List, operation.ToolsQuery{Discover: true})
		if err != nil {
			return page{}, err
		}
		list, err := listTools(r, view, r.field("server"), pageSize)
		return page{title: "Tools", body: toolsPage(list, serverOptions(view))}, err
	})
	form(d, "/search/forget", ops.Forget, "Search has forgotten what it learned from you.", func(request) operation.Forget { return operation.Forget{} })
	d.page("/tools/{name}", ops.Describe.Declaration, func(r request) (page, error) {
		found, err := read(r, ops.Describe, toolInPath(r))
		switch {
		case err == nil:
			return page{title: found.Name, body: toolPage(tool{Entry: found.Entry, server: found.Server}, parameters(found.Raw))}, nil
		case isStream(r.Request): // What was typed should outlast a restart of the server.
			return page{body: templ.NopComponent}, nil
		}
		return page{}, err
	})
	d.action("/tools/{name}", ops.Call.Declaration, d.callTool)
}

func serverOptions(view *gateway.View) []option {
	options := []option{{"", "All servers"}, {config.Self, "Built in"}}
	for _, s := range view.Servers() {
		options = append(options, option{s.Name, s.Name})
	}
	return options
}

func listTools(r request, view *gateway.View, server string, size int) (toolList, error) {
	list := toolList{query: r.field("q"), server: server}
	if list.query != "" {
		return list, searchTools(r.Context(), view, &list, size)
	}
	var upstream, builtin []tool
	for s, e := range view.Entries(catalog.Tool) {
		switch {
		case server != "" && s.Name != server:
		case s.IsBuiltin():
			builtin = append(builtin, tool{Entry: e, server: s})
		default:
			upstream = append(upstream, tool{Entry: e, server: s})
		}
	}
	all := slices.Concat(upstream, builtin)
	list.total = len(all)
	list.first, _ = strconv.Atoi(r.field("from")) // Nonsense means the start.
	list.first = max(min(list.first, list.total-1), 0)
	list.tools = all[list.first:min(list.first+size, list.total)]
	from := func(i int) string { return link(r.URL.Path, "server", r.field("server"), "from", strconv.Itoa(i)) }
	list.previous = pick(list.first > 0, from(max(list.first-size, 0)), "")
	list.next = pick(list.first+size < list.total, from(list.first+size), "")
	return list, nil
}

// searchTools ranks as it does for agents. The ranking knows only whole words,
// so tools whose names hold what was typed so far fill the rest of the page.
func searchTools(ctx context.Context, view *gateway.View, list *toolList, size int) error {
	result, err := view.Search(ctx, gateway.Search{Queries: []string{list.query}, Server: list.server, Limit: size})
	if err != nil {
		return err
	}
	found := map[string]bool{}
	for _, hit := range result.Tools {
		if s, e, err := view.Find(hit.Name); err == nil {
			list.tools = append(list.tools, tool{Entry: e, server: s})
			found[hit.Name] = true
		}
	}
	typed := strings.ToLower(list.query)
	for s, e := range view.Entries(catalog.Tool) {
		isOnServer := list.server == "" || s.Name == list.server
		if len(list.tools) < size && isOnServer && !found[e.Exposed] && strings.Contains(strings.ToLower(e.Exposed), typed) {
			list.tools = append(list.tools, tool{Entry: e, server: s})
		}
	}
	return nil
}

func (d *dashboard) callTool(r request) (outcome, error) {
	found, err := read(r, d.ops.Tools.Describe, toolInPath(r))
	if err != nil {
		return outcome{}, err
	}
	arguments, err := readArguments(r, parameters(found.Raw))
	if err != nil {
		return outcome{}, err
	}
	began := time.Now()
	result, err := do(r, d.ops.Tools.Call, operation.ToolCall{ToolName: toolInPath(r), Arguments: arguments})
	if answered, ok := errors.AsType[*wire.Error](err); ok && fault.KindOf(err) == fault.Internal {
		err = fault.Unavailable.Errorf("the server answered with an error: %s", answered.Message)
	}
	return outcome{result: toolResult(result, time.Since(began))}, err
}

// A block is one part of a tool's result: a text, or media as a data URL.
type block struct{ text, image, audio string }

func blocks(result wire.Object) (all []block) {
	for raw := range wire.Elements(result.Get("content")) {
		part := wire.Split(raw)
		if resource := part.Get("resource"); resource != nil {
			part = wire.Split(resource).With("data", wire.Get(resource, "blob"))
		}
		mime, data := wire.String(part.Get("mimeType")), wire.String(part.Get("data"))
		switch url := "data:" + mime + ";base64," + data; {
		case data != "" && strings.HasPrefix(mime, "image/"):
			all = append(all, block{image: url})
		case data != "" && strings.HasPrefix(mime, "audio/"):
			all = append(all, block{audio: url})
		case part.Get("text") != nil:
			all = append(all, block{text: indented(wire.String(part.Get("text")))})
		default:
			all = append(all, block{text: indented(string(raw))})
		}
	}
	if structured := result.Get("structuredContent"); all == nil && structured != nil {
		all = append(all, block{text: indented(string(structured))})
	}
	return all
}
