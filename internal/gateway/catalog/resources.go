package catalog

import (
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wildcard"
)

// The prefixes of qualified URIs. A host takes only ui:// for an app's page, so
// such a URI keeps its scheme.
const (
	qualifier    = "patchbay://"
	appQualifier = AppScheme + "patchbay/"
)

// Qualify returns the URI, or URI template, that names a resource of one
// server however many others use the same.
func Qualify(server, uri string) string {
	if rest, isApp := strings.CutPrefix(uri, AppScheme); isApp {
		return appQualifier + server + "/" + rest
	}
	return qualifier + server + "/" + uri
}

// Unqualify undoes Qualify.
func Unqualify(qualified string) (server, uri string, ok bool) {
	if rest, ok := strings.CutPrefix(qualified, qualifier); ok {
		return strings.Cut(rest, "/")
	}
	if rest, ok := strings.CutPrefix(qualified, appQualifier); ok {
		server, rest, ok = strings.Cut(rest, "/")
		return server, AppScheme + rest, ok
	}
	return "", "", false
}

type resourceIndex struct {
	listedBy  map[string][]*Server // by URI or URI template
	schemes   map[string][]*Server
	templates []template
}

type template struct {
	pattern string
	server  *Server
}

func indexResources(servers []*Server) *resourceIndex {
	index := &resourceIndex{listedBy: map[string][]*Server{}, schemes: map[string][]*Server{}}
	for _, server := range servers {
		for _, e := range slices.Concat(server.Offer.All(Resource), server.Offer.All(Template)) {
			index.listedBy[e.Name] = appendOnce(index.listedBy[e.Name], server)
			index.schemes[scheme(e.Name)] = appendOnce(index.schemes[scheme(e.Name)], server)
		}
		for _, tool := range server.Offer.All(Tool) {
			if uri := tool.App.ResourceURI; uri != "" { // A server need not list its apps as resources.
				index.listedBy[uri] = appendOnce(index.listedBy[uri], server)
				index.schemes[scheme(uri)] = appendOnce(index.schemes[scheme(uri)], server)
			}
		}
		for _, e := range server.Offer.All(Template) {
			index.templates = append(index.templates, template{pattern: templatePattern(e.Name), server: server})
		}
	}
	return index
}

func appendOnce(servers []*Server, s *Server) []*Server {
	if slices.Contains(servers, s) {
		return servers
	}
	return append(servers, s)
}

func scheme(uri string) string {
	scheme, _, _ := strings.Cut(uri, ":")
	return scheme
}

// templatePattern turns each {expression} of a URI template into a *.
func templatePattern(template string) string {
	var pattern strings.Builder
	for {
		literal, rest, found := strings.Cut(template, "{")
		pattern.WriteString(literal)
		if !found {
			return pattern.String()
		}
		pattern.WriteByte('*')
		_, template, _ = strings.Cut(rest, "}")
	}
}

// ExposedURI returns how a server's resource or template is listed on the
// merged routes: as it is, unless another server lists it too.
func (s *Snapshot) ExposedURI(server *Server, uri string) string {
	if len(s.resources().listedBy[uri]) > 1 || strings.HasPrefix(uri, qualifier) || strings.HasPrefix(uri, appQualifier) {
		return Qualify(server.Name, uri)
	}
	return uri
}

// ServersOfURI returns the servers that list a URI, or else those whose templates
// fit it most closely.
func (s *Snapshot) ServersOfURI(uri string) []*Server {
	index := s.resources()
	if listedBy := index.listedBy[uri]; len(listedBy) > 0 {
		return listedBy
	}
	var closest []*Server
	longest := 0
	for _, t := range index.templates {
		if len(t.pattern) >= longest && wildcard.Match(t.pattern, uri) {
			if len(t.pattern) > longest {
				closest, longest = nil, len(t.pattern)
			}
			closest = appendOnce(closest, t.server)
		}
	}
	return closest
}

// Candidates returns the servers that could know a URI that none lists:
// those that use its scheme, or else all that have resources.
func (s *Snapshot) Candidates(uri string) []*Server {
	if users := s.resources().schemes[scheme(uri)]; len(users) > 0 {
		return users
	}
	return slices.DeleteFunc(slices.Clone(s.Upstreams()), func(s *Server) bool { return s.Offer.Capability("resources") == nil })
}
