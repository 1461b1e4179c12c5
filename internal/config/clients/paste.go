package clients

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// ParsePasted is [Parse] for JSON that may be only a part of a client's file: the
// object that holds the servers, members without the braces around them, or one
// entry without its name. name is for the last of those. It finds at least one server.
func ParsePasted(text []byte, name string) ([]Entry, error) {
	text = bytes.TrimSuffix(bytes.TrimSpace(text), []byte(","))
	document, err := parseDocument("", text)
	if err != nil {
		enclosed, errEnclosed := parseDocument("", fmt.Appendf(nil, "{%s\n}", text))
		switch {
		case errEnclosed == nil:
			document = enclosed
		case bytes.HasPrefix(text, []byte(`"`)):
			return nil, errEnclosed
		default:
			return nil, err
		}
	}
	if isEntry(document) {
		name = cmp.Or(name, asString(valueAt(document, "name")))
		if name == "" {
			return nil, errors.New("this is one server's entry without its name; fill in the name too")
		}
		document = wire.Object{wire.Field(name, wire.Split(document).Without("name").Raw())}.Raw()
	}
	entries, err := Parse(document)
	if err != nil || len(entries) > 0 {
		return entries, err
	}
	for _, member := range inOrder(document) {
		if isEntry(member) {
			return Parse(wire.Object{wire.Field("mcpServers", document)}.Raw())
		}
	}
	return nil, errors.New(`this has no servers; each would have a "command" or a "url", as a rule under "mcpServers"`)
}

// isEntry reports whether a value says how to reach a server, in any client's words.
func isEntry(v jsontext.Value) bool {
	for _, key := range []string{"command", "url", "serverUrl", "httpUrl"} {
		if member := valueAt(v, key); member != nil && (member.Kind() != '{' || valueAt(member, "path") != nil) {
			return true
		}
	}
	return false
}
