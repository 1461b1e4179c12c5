package upstream

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// memberKinds are the kinds of JSON value that clients insist on in a listed
// item. Many clients drop a whole server over one item that has another kind.
var memberKinds = []struct {
	member string
	kind   byte
}{
	{member: "title", kind: '"'}, {member: "description", kind: '"'}, {member: "mimeType", kind: '"'}, {member: "icons", kind: '['},
	{member: "arguments", kind: '['},
	{member: "annotations", kind: '{'}, {member: "execution", kind: '{'}, {member: "_meta", kind: '{'}, {member: "inputSchema", kind: '{'},
	{member: "outputSchema", kind: '{'},
}

// checkItem validates one listed item. It repairs mistakes that have only one
// possible meaning, hides the server's keys, and leaves every other byte alone.
func (c *Conn) checkItem(kind listKind, raw wire.Raw) (Item, error) {
	o := wire.Split(raw)
	item := Item{Name: wire.String(o.Get(kind.key)), Raw: raw}
	if item.Name == "" {
		return item, fmt.Errorf("it has no %s", kind.key)
	}
	if member, ok := o.Ambiguous(kind.key, "title", "description", "inputSchema", "outputSchema", "annotations"); ok {
		return item, fmt.Errorf("its %s appears twice or in another case", member)
	}
	repaired := false
	for _, shape := range memberKinds {
		switch value := o.Get(shape.member); {
		case value == nil || value[0] == shape.kind:
		case isNullOrEmptyArray(value):
			o, repaired = o.Without(shape.member), true
		default:
			return item, fmt.Errorf("its %s has the wrong type", shape.member)
		}
	}
	for i, m := range o {
		if m.Name() == kind.key { // Requests need it as it is.
			continue
		}
		if hidden := c.spec.Keys.JSON(m.Value); hidden == nil {
			return item, fmt.Errorf("its %.80q has a key in it", m.Name())
		} else if !bytes.Equal(hidden, m.Value) {
			o[i].Value, repaired = hidden, true
		}
	}
	if kind == toolList {
		schema, err := repairSchema(o.Get("inputSchema"))
		if err != nil {
			return item, err
		} else if schema != nil {
			o, repaired = o.With("inputSchema", schema), true
		}
	} else if o.Get("name") == nil {
		o, repaired = o.With("name", o.Get(kind.key)), true
	}
	if repaired {
		item.Raw = o.Raw()
	}
	// Only a client that has to send the headers must refuse a bad x-mcp-header.
	if err := item.readCallOptions(); err != nil && c.modern() && c.spec.Entry.URL != "" {
		return item, err
	}
	return item, nil
}

// isNullOrEmptyArray recognizes two ways to write "none". PHP encodes an empty
// object as an array.
func isNullOrEmptyArray(value wire.Raw) bool { return string(value) == "null" || string(value) == "[]" }

// repairSchema returns an input schema that clients accept, or nil if raw
// already is one.
func repairSchema(raw wire.Raw) (wire.Raw, error) {
	schema := wire.Split(raw)
	repaired := schema.Get("type") == nil
	schema = schema.WithDefault("type", wire.Quote("object"))
	if wire.String(schema.Get("type")) != "object" {
		return nil, errors.New("its inputSchema does not describe an object")
	}
	for member, kind := range map[string]byte{"properties": '{', "required": '['} {
		switch value := schema.Get(member); {
		case value == nil || value[0] == kind:
		case isNullOrEmptyArray(value):
			schema, repaired = schema.Without(member), true
		default:
			return nil, fmt.Errorf("its inputSchema.%s has the wrong type", member)
		}
	}
	if !repaired {
		return nil, nil
	}
	return schema.Raw(), nil
}

// readCallOptions sets the fields that say how a tool has to be called.
func (t *Item) readCallOptions() (err error) {
	t.NeedsTask = wire.String(wire.Get(t.Raw, "execution", "taskSupport")) == "required"
	t.Mirrors, err = wire.Mirrors(wire.Get(t.Raw, "inputSchema"))
	return err
}
