package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// A Listing is all that a server offers. It never changes; a nil one means
// that this is unknown, which is not the same as nothing.
type Listing struct {
	Hello     Hello  `json:"hello"`
	Tools     []Item `json:"tools"`
	Prompts   []Item `json:"prompts"`
	Resources []Item `json:"resources"`
	Templates []Item `json:"templates"`
	// Warnings say what was left out, and why.
	Warnings []string `json:"warnings"`
}

// An Item is a tool, a prompt, a resource or a resource template.
type Item struct {
	// Name is the URI of a resource, and the URI template of a template.
	Name string   `json:"name"`
	Raw  wire.Raw `json:"raw"`
	// Mirrors and NeedsTask say how a tool has to be called.
	Mirrors   []wire.Mirror `json:"-"`
	NeedsTask bool          `json:"-"`
}

// Encode returns the listing in the form in which it is stored.
func (l *Listing) Encode() []byte {
	data, _ := json.Marshal(l, verbatim) // Each raw value was checked on arrival.
	return data
}

var verbatim = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))

// DecodeListing reads what Encode wrote.
func DecodeListing(data []byte) (*Listing, error) {
	l := &Listing{}
	if err := json.Unmarshal(data, l, verbatim); err != nil {
		return nil, err
	}
	for i := range l.Tools {
		_ = l.Tools[i].readCallOptions() // It was checked when it was listed.
	}
	return l, nil
}

func (l *Listing) equal(other *Listing) bool {
	same := func(a, b []Item) bool {
		return slices.EqualFunc(a, b, func(a, b Item) bool { return bytes.Equal(a.Raw, b.Raw) })
	}
	return other != nil && bytes.Equal(wire.Marshal(l.Hello), wire.Marshal(other.Hello)) &&
		same(l.Tools, other.Tools) && same(l.Prompts, other.Prompts) &&
		same(l.Resources, other.Resources) && same(l.Templates, other.Templates) && slices.Equal(l.Warnings, other.Warnings)
}

// A listKind describes one of the four lists: its method, the result's member
// that holds the items, the member that names an item, and the capability that
// declares it.
type listKind struct{ method, member, key, capability string }

var (
	toolList     = listKind{method: wire.ListTools, member: "tools", key: "name", capability: "tools"}
	promptList   = listKind{method: wire.ListPrompts, member: "prompts", key: "name", capability: "prompts"}
	resourceList = listKind{method: wire.ListResources, member: "resources", key: "uri", capability: "resources"}
	templateList = listKind{method: wire.ListTemplates, member: "resourceTemplates", key: "uriTemplate", capability: "resources"}
)

const (
	// sideListTimeout keeps a slow list of another kind from holding up tools.
	sideListTimeout = 5 * time.Second
	maxWarnings     = 20
)

// list reads everything that the server offers. Only a failure to list tools
// fails it; for the other lists it keeps what was known before.
func (c *Conn) list(ctx context.Context, before *Listing) (*Listing, error) {
	ctx, cancel := c.whileOpen(ctx)
	defer cancel()
	l := &Listing{Hello: *c.hello.Load()}
	l.Hello.Instructions = c.spec.Keys.Text(l.Hello.Instructions)
	if before != nil {
		l.Prompts, l.Resources, l.Templates = before.Prompts, before.Resources, before.Templates
	}
	var warnings [4][]string
	var wg sync.WaitGroup
	for i, side := range []struct {
		listKind
		items *[]Item
	}{{listKind: promptList, items: &l.Prompts}, {listKind: resourceList, items: &l.Resources}, {listKind: templateList, items: &l.Templates}} {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, sideListTimeout)
			defer cancel()
			if items, err := c.listPages(ctx, side.listKind, &warnings[i+1]); err != nil {
				warnings[i+1] = []string{fmt.Sprintf("%s failed: %v", side.method, err)}
			} else {
				*side.items = items
			}
		})
	}
	var err error
	l.Tools, err = c.listPages(ctx, toolList, &warnings[0])
	wg.Wait()
	if err != nil {
		return nil, fmt.Errorf("%s failed: %w", wire.ListTools, err)
	}
	l.Warnings = slices.Concat(warnings[:]...)
	return l, nil
}

func (c *Conn) listPages(ctx context.Context, kind listKind, warnings *[]string) ([]Item, error) {
	// Some servers have tools and forget to declare anything.
	if declared := wire.Split(c.hello.Load().Capabilities); declared.Get(kind.capability) == nil && (kind != toolList || len(declared) > 0) {
		return nil, nil
	}
	warn := func(format string, args ...any) {
		if len(*warnings) < maxWarnings {
			*warnings = append(*warnings, fmt.Sprintf(format, args...))
		}
	}
	var items []Item
	var params wire.Object
	names, cursors, size := map[string]bool{}, map[string]bool{}, 0
	for {
		page, err := c.request(ctx, kind.method, params)
		if e, ok := errors.AsType[*wire.Error](err); ok && e.Code == wire.CodeMethodNotFound {
			return items, nil
		} else if err != nil {
			return nil, err
		}
		size += page.Len()
		if size > int(c.spec.Limits.MessageSize) {
			return nil, &wire.TooLargeError{Limit: int(c.spec.Limits.MessageSize)}
		}
		for raw := range wire.Elements(page.Get(kind.member)) {
			item, err := c.checkItem(kind, raw)
			switch limit := c.spec.Limits.ToolsPerServer; {
			case err != nil:
				warn("left out %.80q of %s: %v", item.Name, kind.method, err)
			case names[item.Name]:
				warn("left out a second %.80q of %s", item.Name, kind.method)
			case len(items) == limit:
				*warnings = append(*warnings, fmt.Sprintf("left out all %s after the first %d (limits.toolsPerServer)", kind.member, limit))
				return items, nil
			default:
				names[item.Name], items = true, append(items, item)
			}
		}
		cursor := page.Get("nextCursor")
		if !wire.Present(cursor) || string(cursor) == `""` || cursors[string(cursor)] {
			return items, nil
		}
		cursors[string(cursor)], params = true, wire.Object{wire.Field("cursor", cursor)}
	}
}
