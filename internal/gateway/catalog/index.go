package catalog

import (
	"hash/maphash"
	"maps"
	"sync"
	"weak"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/search"
)

// Segments lets offers that have the same tools, as different users' instances
// of one server mostly do, share one segment of the search index. A segment is
// built at the first search, and lives as long as an offer that uses it. The
// zero value is ready to use.
type Segments struct {
	mu       sync.Mutex
	byDigest map[uint64]weak.Pointer[sharedSegment]
}

type sharedSegment struct {
	// build builds the segment the first time that it is called, outside the lock.
	build func() *search.Segment
}

// Index returns the search index of the snapshot. It numbers the tools as [Snapshot.Tools] does.
func (s *Snapshot) Index(segments *Segments) *search.Index {
	parts := make([]*search.Segment, 0, len(s.Servers))
	for _, server := range s.Servers {
		if len(server.Offer.All(Tool)) > 0 {
			parts = append(parts, segments.of(server))
		}
	}
	return search.Join(parts...)
}

func (c *Segments) of(server *Server) *search.Segment {
	offer := server.Offer
	if offer.segment.Load() == nil {
		offer.segment.Store(c.findOrAdd(server))
	}
	return offer.segment.Load().build()
}

func (c *Segments) findOrAdd(server *Server) *sharedSegment {
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	maphash.WriteComparable(&hash, server.Name)
	about := server.Offer.about()
	maphash.WriteComparable(&hash, about)
	for _, tool := range server.Offer.All(Tool) {
		maphash.WriteComparable(&hash, tool.Digest)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if shared := c.byDigest[hash.Sum64()].Value(); shared != nil {
		return shared
	}
	if c.byDigest == nil {
		c.byDigest = map[uint64]weak.Pointer[sharedSegment]{}
	}
	maps.DeleteFunc(c.byDigest, func(_ uint64, p weak.Pointer[sharedSegment]) bool { return p.Value() == nil })
	shared := &sharedSegment{build: sync.OnceValue(func() *search.Segment { return search.NewSegment(documentsOf(server), about) })}
	c.byDigest[hash.Sum64()] = weak.Make(shared)
	return shared
}

// about returns what the server says of itself.
func (o *Offer) about() string {
	info := wire.Split(o.Listing.Hello.Info)
	return wire.String(info.Get("title")) + " " + wire.String(info.Get("description")) + " " + o.Instructions
}

func documentsOf(server *Server) []search.Document {
	var documents []search.Document
	for _, tool := range server.Offer.All(Tool) {
		definition := wire.Split(tool.Raw)
		origin, name := Offered{Server: server, Entry: tool}.Origin()
		documents = append(documents, search.Document{
			Server:      origin,
			LowPriority: server.IsBuiltin(),
			Name:        name,
			Title:       wire.String(definition.Get("title")) + " " + wire.String(definition.Get("annotations", "title")),
			Description: wire.String(definition.Get("description")),
			InputSchema: definition.Get("inputSchema"),
		})
	}
	return documents
}
