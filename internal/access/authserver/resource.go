package authserver

import (
	"cmp"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// A Part is how much of Patchbay a client asks for, by the "resource" of RFC 8707. The zero value is all of it.
type Part struct{ Profile, Server string }

// partOf reads a resource, of which an empty one asks for all. It reports false for one that is not Patchbay's.
func partOf(issuer, resource string) (part Part, isOurs bool) {
	path, isOurs := auth.RouteOfResource(issuer, cmp.Or(resource, issuer))
	if !isOurs || len(resource) > maxURILength || !utf8.ValidString(resource) {
		return Part{}, false
	}
	if rest, found := strings.CutPrefix(path, "/mcp/profiles/"); found {
		name, _, _ := strings.Cut(rest, "/")
		part.Profile, _ = url.PathUnescape(name) // RouteOfResource has parsed it.
		return part, part.Profile != ""
	}
	if name, found := strings.CutPrefix(path, "/mcp/servers/"); found {
		slug, err := config.Slug(name)
		return Part{Server: name}, err == nil && slug == name
	}
	return Part{}, true
}

// scope returns the limits of a token for the part.
func (p Part) scope() store.Scope {
	scope := store.Scope{Agent: true}
	if p.Profile != "" {
		scope.Profiles = []string{p.Profile}
	}
	if p.Server != "" {
		scope.Tools = [][]string{{p.Server + "/*"}}
	}
	return scope
}

// coversResource reports whether a grant for one resource includes the one that a token request names.
func coversResource(granted, asked string) bool {
	address, err := url.Parse(granted)
	if err != nil {
		return false
	}
	issuer := auth.OriginOf(address)
	grantedPart, _ := partOf(issuer, granted) // It was checked when it was granted.
	askedPart, isOurs := partOf(issuer, asked)
	return asked == "" || isOurs && (grantedPart == Part{} || grantedPart == askedPart)
}
