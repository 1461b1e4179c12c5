package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/upstream"
)

// A link is a team's Patchbay, mounted as one server. Its tools and prompts are
// already named for the team's servers, and keep those names here. Where a local
// server has the same name as one of the team's, the local one takes its place whole.

// IsLink reports whether the server is a team's Patchbay.
func (s *Server) IsLink() bool { return s.Entry.LinkedBy != "" }

// LinkRoute is where a link connects. It has all of the team's tools by name, however many there are.
const LinkRoute = "/mcp/all"

// LinkAddress returns the address of a team's Patchbay, or "" for any other server.
func (s *Server) LinkAddress() string {
	if !s.IsLink() {
		return ""
	}
	origin, _ := config.TeamOrigin(strings.TrimSuffix(s.Entry.URL, LinkRoute)) // One that could hold a secret is left out.
	return origin
}

// NewLinkOffer is [NewOffer] for a link. It leaves out the team's built-in tools
// and prompts, which have no server in their names, since this Patchbay has its own.
func NewLinkOffer(link string, l *upstream.Listing) *Offer {
	o := NewOffer(link, l)
	if o == Unknown {
		return o
	}
	for _, kind := range []Kind{Tool, Prompt} {
		o.entries[kind] = slices.DeleteFunc(o.entries[kind], func(e *Entry) bool { return !strings.Contains(e.Name, separator) })
		clear(o.named[kind])
		for _, e := range o.entries[kind] {
			e.Exposed = e.Name
			o.named[kind][e.Name] = e
		}
		o.exposed[kind] = maps.Clone(o.named[kind])
	}
	return o
}

// Find returns the tool or prompt that has an exposed name. If there is none
// but the name points at a server, it returns that server alone.
func (s *Snapshot) Find(kind Kind, exposed string) (*Server, *Entry) {
	server, entry := s.findLocal(kind, exposed)
	if s.link == nil || entry != nil || server != nil && server.mayRun() {
		return server, entry
	}
	if linked := s.link.Offer.exposed[kind][exposed]; linked != nil {
		return s.link, linked
	}
	// Until the team has been reached, any name of this form may be one of its own.
	if server == nil && s.link.Offer == Unknown && s.link.mayRun() && strings.Contains(exposed, separator) {
		return s.link, nil
	}
	return server, nil
}

func (s *Server) mayRun() bool { return s.State != Disabled && s.State != Quarantined }

// IsReplaced reports whether a server's tool or prompt is a team's, in whose place a local server stands.
func (s *Snapshot) IsReplaced(kind Kind, server *Server, entry *Entry) bool {
	if !server.IsLink() {
		return false
	}
	owner, _ := s.Find(kind, entry.Exposed)
	return owner != nil && owner.ID != server.ID
}

// Origin names the server that a tool is from, and gives that server's name for
// it. For a link that is one of the team's servers.
func (o Offered) Origin() (server, tool string) {
	if o.Server.IsLink() {
		server, tool, _ = strings.Cut(o.Name, separator)
		return server, tool
	}
	return o.Server.Name, o.Name
}

// LinkHas reports whether the team has a server of this name.
func (s *Snapshot) LinkHas(name string) bool {
	return s.link != nil && slices.ContainsFunc(s.link.Offer.All(Tool), func(e *Entry) bool { return strings.HasPrefix(e.Name, name+separator) })
}
