// Package catalog is the one picture of what the servers offer and how they
// are. A snapshot never changes, and every list, count and health report is
// computed from one, so no two views can disagree.
package catalog

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/config"
)

// A State is how a server is, for one caller.
type State string

// The states.
const (
	Connecting   State = "connecting"
	Ready        State = "ready"
	Idle         State = "idle"
	Reconnecting State = "reconnecting"
	Failed       State = "failed"
	NeedsAuth    State = "needs_auth"
	Disabled     State = "disabled"
	Quarantined  State = "quarantined"
)

// A Server is one source of tools.
type Server struct {
	ID   string
	Name string
	// Handle is its name in commands, which differs only for a project's server.
	Handle string
	// Entry has its variables unexpanded. File is where it stands, or empty if
	// it is in the database.
	Entry *config.Server
	File  string
	State State
	// Err is why the server is not ready, and Failures how many attempts to
	// connect have failed in a row.
	Err      error
	Failures int
	// CredentialsAdvice says how to give credentials to a server that needs them, unless
	// they stand in its entry.
	CredentialsAdvice string
	// NeedsProject says that the server is offered only in some projects, and
	// that the caller is in none.
	NeedsProject bool
	// Offer is Unknown until the server has been listed.
	Offer *Offer
}

// IsBuiltin reports whether this is the source of Patchbay's own tools.
func (s *Server) IsBuiltin() bool { return s.Name == config.Self }

// A Snapshot is the catalog at one moment.
type Snapshot struct {
	// Servers begins with the built-in source; the rest are in order of name.
	Servers []*Server

	byName map[string]*Server
	// link is the team's Patchbay, or nil.
	link      *Server
	resources func() *resourceIndex
	tools     func() []Offered
	starts    func() map[string]serverStart
}

// New returns the snapshot of these servers.
func New(builtin *Offer, upstreams []*Server) *Snapshot {
	slices.SortFunc(upstreams, func(a, b *Server) int { return cmp.Compare(a.Name, b.Name) })
	s := &Snapshot{byName: make(map[string]*Server, len(upstreams))}
	s.Servers = append([]*Server{{Name: config.Self, Entry: &config.Server{}, State: Ready, Offer: builtin}}, upstreams...)
	for _, server := range upstreams {
		s.byName[server.Name] = server
		if server.IsLink() && (s.link == nil || !s.link.mayRun()) {
			s.link = server
		}
	}
	s.resources = sync.OnceValue(func() *resourceIndex { return indexResources(upstreams) })
	s.tools = sync.OnceValue(s.collectTools)
	s.starts = sync.OnceValue(s.findStarts)
	return s
}

// An Offered is an entry with its server.
type Offered struct {
	Server *Server
	*Entry
}

// Tools returns every server's tools.
func (s *Snapshot) Tools() []Offered { return s.tools() }

func (s *Snapshot) collectTools() []Offered {
	count := 0
	for _, server := range s.Servers {
		count += len(server.Offer.All(Tool))
	}
	tools := make([]Offered, 0, count)
	for _, server := range s.Servers {
		for _, e := range server.Offer.All(Tool) {
			tools = append(tools, Offered{Server: server, Entry: e})
		}
	}
	return tools
}

// A serverStart says where a server's tools begin in [Snapshot.Tools].
type serverStart struct {
	offer    *Offer
	position int
}

// findStarts maps each server's id to its start.
func (s *Snapshot) findStarts() map[string]serverStart {
	starts, position := make(map[string]serverStart, len(s.Servers)), 0
	for _, server := range s.Servers {
		starts[server.ID] = serverStart{offer: server.Offer, position: position}
		position += len(server.Offer.All(Tool))
	}
	return starts
}

// Position returns where a server's tool is in [Snapshot.Tools], or -1. The built-in source has the empty id.
func (s *Snapshot) Position(serverID, name string) int {
	if start, found := s.starts()[serverID]; found {
		if tool := start.offer.Get(Tool, name); tool != nil {
			return start.position + tool.position
		}
	}
	return -1
}

// Builtin returns the source of Patchbay's own tools.
func (s *Snapshot) Builtin() *Server { return s.Servers[0] }

// Upstreams returns the servers without the built-in source.
func (s *Snapshot) Upstreams() []*Server { return s.Servers[1:] }

// Server returns the upstream server of this name, or nil.
func (s *Snapshot) Server(name string) *Server { return s.byName[name] }

// findLocal is [Snapshot.Find] without the names that a link passes on.
func (s *Snapshot) findLocal(kind Kind, exposed string) (*Server, *Entry) {
	prefix, _, prefixed := strings.Cut(exposed, separator)
	if server := s.byName[prefix]; server != nil && prefixed {
		return server, server.Offer.exposed[kind][exposed]
	}
	for _, server := range s.Servers { // It may be built in, or its server's name may have been cut.
		if entry := server.Offer.exposed[kind][exposed]; entry != nil && server != s.link {
			return server, entry
		}
	}
	return nil, nil
}
