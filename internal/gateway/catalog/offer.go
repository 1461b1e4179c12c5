package catalog

import (
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A Kind is one of the four things that a server lists.
type Kind int

// The kinds.
const (
	Tool Kind = iota
	Prompt
	Resource
	Template
	kinds
)

func (k Kind) String() string {
	return [...]string{"tool", "prompt", "resource", "resource template"}[k]
}

// An Entry is one listed thing.
type Entry struct {
	*upstream.Item
	// Exposed is a tool's or a prompt's name on the merged routes.
	Exposed string
	// Path is "server/name", which patterns match.
	Path string
	// Digest changes when the entry's definition does.
	Digest uint64
	// App is set only for a tool.
	App AppSettings

	// position is the entry's among those of its kind in its offer.
	position int

	head, tail wire.Raw // the definition, before and after its name
	legacyTail wire.Raw // differs from tail if the output schema had to be wrapped
}

// An Offer is a server's listing, named and indexed.
type Offer struct {
	// Listing is all that the server said, including what is held.
	Listing *upstream.Listing
	// Instructions are the server's, unless they are held.
	Instructions string
	Held         []Hold
	// HasApps says that the server offers an MCP App.
	HasApps bool

	entries [kinds][]*Entry
	named   [kinds]map[string]*Entry
	exposed [kinds]map[string]*Entry
	// segment is set by the first search of the offer's tools.
	segment atomic.Pointer[sharedSegment]
	// pins maps a tool's *Entry to its pin, once that has been asked for.
	pins sync.Map
}

// Unknown is the offer of a server that has not been listed.
var Unknown = &Offer{Listing: &upstream.Listing{}}

var digestSeed = maphash.MakeSeed()

// NewOffer indexes the named server's listing, which is nil if unknown.
func NewOffer(server string, l *upstream.Listing) *Offer {
	if l == nil {
		return Unknown
	}
	o := &Offer{Listing: l, Instructions: l.Hello.Instructions}
	for kind, items := range [kinds][]upstream.Item{l.Tools, l.Prompts, l.Resources, l.Templates} {
		o.named[kind], o.exposed[kind] = make(map[string]*Entry, len(items)), map[string]*Entry{}
		for i := range items {
			e := newEntry(server, Kind(kind), &items[i])
			o.HasApps = o.HasApps || e.belongsToApp(Kind(kind))
			if o.exposed[kind][e.Exposed] == nil {
				e.position = len(o.entries[kind])
				o.entries[kind] = append(o.entries[kind], e)
				o.named[kind][e.Name] = e
				o.exposed[kind][e.Exposed] = e
			}
		}
	}
	return o
}

func newEntry(server string, kind Kind, item *upstream.Item) *Entry {
	e := &Entry{Item: item, Exposed: item.Name, Path: server + "/" + item.Name, Digest: maphash.Bytes(digestSeed, item.Raw)}
	if kind == Tool {
		e.App = readAppSettings(item.Raw)
	}
	if kind <= Prompt && server != config.Self {
		e.Exposed = ExposedName(server, item.Name)
	}
	e.head, e.tail = wire.SplitAround(item.Raw, [kinds]string{"name", "name", "uri", "uriTemplate"}[kind])
	e.legacyTail = e.tail
	if schema := wire.Get(item.Raw, "outputSchema"); schema != nil && wire.String(wire.Get(schema, "type")) != "object" {
		rest := wire.Split(item.Raw).Without("name")
		e.head = wire.Raw(`{"name":`)
		e.tail = slices.Concat(wire.Raw(","), rest.Raw()[1:])
		e.legacyTail = slices.Concat(wire.Raw(","), rest.With("outputSchema", wire.WrapSchema(schema)).Raw()[1:])
	}
	return e
}

// All returns the entries of a kind, in the server's order.
func (o *Offer) All(kind Kind) []*Entry { return o.entries[kind] }

// Get returns the entry that has the server's own name, or nil.
func (o *Offer) Get(kind Kind, name string) *Entry { return o.named[kind][name] }

// Exposed returns the entry that has an exposed name, or nil.
func (o *Offer) Exposed(kind Kind, name string) *Entry { return o.exposed[kind][name] }

// Pin returns the hash by which one of the offer's tools is reviewed.
func (o *Offer) Pin(tool *Entry) string {
	pin, isKnown := o.pins.Load(tool)
	if !isKnown {
		pin = review.NewItem(review.Tool, tool.Name, tool.Raw).Hash
		o.pins.Store(tool, pin)
	}
	return pin.(string)
}

// Capability returns a capability that the server declared, or nil.
func (o *Offer) Capability(path ...string) wire.Raw {
	return wire.Get(o.Listing.Hello.Capabilities, path...)
}

// Append appends the entry's definition under a name, for a client of an era.
func (e *Entry) Append(dst []byte, name string, modern bool) []byte {
	dst = wire.AppendQuote(append(dst, e.head...), name)
	if modern {
		return append(dst, e.tail...)
	}
	return append(dst, e.legacyTail...)
}

// WrapsOutput reports whether a legacy client is shown the tool's structured
// output inside an object.
func (e *Entry) WrapsOutput() bool { return len(e.legacyTail) != len(e.tail) }

// Description returns the entry's description, if it has one.
func (e *Entry) Description() string { return wire.String(wire.Get(e.Raw, "description")) }
