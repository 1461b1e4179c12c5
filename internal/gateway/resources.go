package gateway

import (
	"bytes"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// maxLinkLength bounds the URIs that are remembered. Longer ones carry their own data.
const maxLinkLength = 2048

// resolveURI finds the server that a resource belongs to.
func (v *View) resolveURI(uri string) (target, error) {
	t := target{kind: catalog.Resource, calledAs: uri, name: uri, nameMember: "uri"}
	if uri == "" {
		return t, fault.Invalid.Errorf("params.uri must be the URI of a resource")
	}
	serverName, ownURI, isQualified := catalog.Unqualify(uri)
	switch {
	case !v.caller.Route.isMerged():
		t.server = v.snapshot.Server(v.caller.Route.Server)
	case isQualified:
		t.server = v.snapshot.Server(serverName)
		t.name = ownURI
	default:
		t.server = v.serverOfURI(uri)
		if t.server == nil {
			t.server = v.onlyCandidate(uri)
		}
	}
	if t.server == nil || !v.mayUseResources(t.server) {
		data := wire.Object{wire.Field("uri", wire.Quote(uri))}
		return t, &wire.Error{Code: wire.CodeResourceNotFound, Message: "resource not found", Data: data.Raw()}
	}
	return t, nil
}

// serverOfURI returns the server that a bare URI is known to belong to, or nil.
// That is one that lists it, or else the one that gave the caller a link to it.
func (v *View) serverOfURI(uri string) *catalog.Server {
	servers := v.withUsableResources(v.snapshot.ServersOfURI(uri))
	if strings.HasPrefix(uri, catalog.AppScheme) {
		servers = v.mostUsedApps(servers) // An app asks for its own files by the URIs that its server gave them.
	}
	if len(servers) > 0 {
		return servers[0]
	}
	name, _ := v.gateway.links.get(ownedName{owner: v.caller.UserID, name: uri})
	return v.snapshot.Server(name)
}

// onlyCandidate returns the one server that could know a URI, or nil. Among
// several it does not guess, since the wrong one would learn the URI.
func (v *View) onlyCandidate(uri string) *catalog.Server {
	if candidates := v.withUsableResources(v.snapshot.Candidates(uri)); len(candidates) == 1 {
		return candidates[0]
	}
	return nil
}

func (v *View) withUsableResources(servers []*catalog.Server) []*catalog.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(s *catalog.Server) bool { return !v.mayUseResources(s) })
}

// exposeLink returns a URI under which the caller can read a link that a server gave.
func (v *View) exposeLink(server *catalog.Server, uri string) string {
	known := v.serverOfURI(uri)
	isAmbiguous := known != nil && (known.Name != server.Name || len(v.snapshot.ServersOfURI(uri)) > 1)
	if isAmbiguous {
		return catalog.Qualify(server.Name, uri)
	}
	if known == nil && len(uri) <= maxLinkLength {
		v.gateway.links.put(ownedName{owner: v.caller.UserID, name: uri}, server.Name)
	}
	return v.snapshot.ExposedURI(server, uri)
}

// rewriteLinks makes the URIs in a result readable on a merged route.
func (v *View) rewriteLinks(t *target, method string, result wire.Object) wire.Object {
	// rewriteURI edits an object that has the member "uri".
	rewriteURI := func(holder wire.Raw) wire.Raw {
		uri := wire.String(wire.Get(holder, "uri"))
		exposed := t.calledAs
		if method != wire.ReadResource || uri != t.name {
			exposed = v.exposeLink(t.server, uri)
		}
		if uri == "" || exposed == uri {
			return holder
		}
		return wire.Split(holder).With("uri", wire.Quote(exposed)).Raw()
	}
	rewriteBlock := func(block wire.Raw) wire.Raw {
		switch wire.String(wire.Get(block, "type")) {
		case "resource_link":
			return rewriteURI(block)
		case "resource":
			return editMember(block, "resource", rewriteURI)
		}
		return block
	}
	switch {
	case method == wire.ReadResource:
		return editElements(result, "contents", rewriteURI)
	case method == wire.GetPrompt:
		return editElements(result, "messages", func(message wire.Raw) wire.Raw { return editMember(message, "content", rewriteBlock) })
	case bytes.Contains(result.Get("content"), []byte(`"uri"`)): // This spares most results from being taken apart.
		return editElements(result, "content", rewriteBlock)
	}
	return result
}

// editMember applies edit to one member of an object. Like editElements, it
// returns the same bytes if edit changes nothing. An edit here only ever adds a
// prefix, so a change shows in the length.
func editMember(object wire.Raw, name string, edit func(wire.Raw) wire.Raw) wire.Raw {
	value := wire.Get(object, name)
	edited := edit(value)
	if len(edited) == len(value) {
		return object
	}
	return wire.Split(object).With(name, edited).Raw()
}

// editElements applies edit to each element of the array in one member of an object.
func editElements(object wire.Object, name string, edit func(wire.Raw) wire.Raw) wire.Object {
	elements := slices.Collect(wire.Elements(object.Get(name)))
	changed := false
	for i, element := range elements {
		elements[i] = edit(element)
		changed = changed || len(elements[i]) != len(element)
	}
	if !changed {
		return object
	}
	return object.With(name, wire.Array(elements...))
}
