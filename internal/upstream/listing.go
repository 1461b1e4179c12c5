package upstream

import (
	"bytes"
	"context"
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

// list reads everything that the server offers, and says how soon to do so
// again unasked. Only a failure to list tools fails it. If another list fails,
// its items from before are kept.
func (c *Conn) list(ctx context.Context, before *Listing) (_ *Listing, relistAfter time.Duration, _ error) {
	ctx, cancel := c.whileOpen(ctx)
	defer cancel()
	l := &Listing{Hello: *c.hello.Load()}
	l.Hello.Instructions = c.spec.Keys.Text(l.Hello.Instructions)
	if before != nil {
		l.Prompts, l.Resources, l.Templates = before.Prompts, before.Resources, before.Templates
	}

	readers := []*pageReader{c.newPageReader(toolList)}
	var wg sync.WaitGroup
	readSideList := func(kind listKind, items *[]Item) {
		reader := c.newPageReader(kind)
		readers = append(readers, reader)
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, sideListTimeout)
			defer cancel()
			if err := reader.readAll(ctx); err != nil {
				reader.warnings = []string{fmt.Sprintf("%s failed: %v", kind.method, err)}
				return
			}
			*items = reader.items
		})
	}
	readSideList(promptList, &l.Prompts)
	readSideList(resourceList, &l.Resources)
	readSideList(templateList, &l.Templates)
	err := readers[0].readAll(ctx)
	wg.Wait()
	if err != nil {
		return nil, 0, fmt.Errorf("%s failed: %w", wire.ListTools, err)
	}

	l.Tools, relistAfter = readers[0].items, never
	for _, reader := range readers {
		l.Warnings = append(l.Warnings, reader.warnings...)
		relistAfter = min(relistAfter, reader.freshFor)
	}
	if len(l.Warnings) > 0 {
		relistAfter = min(relistAfter, relistEvery)
	}
	return l, relistAfter, nil
}
