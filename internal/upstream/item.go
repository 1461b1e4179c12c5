package upstream

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// shapes are the kinds of JSON value that clients insist on. Many drop a whole
// server over one item that has another.
var shapes = []struct {
	member string
	kind   byte
}{
	{"title", '"'}, {"description", '"'}, {"mimeType", '"'}, {"icons", '['}, {"arguments", '['},
	{"annotations", '{'}, {"execution", '{'}, {"_meta", '{'}, {"inputSchema", '{'}, {"outputSchema", '{'},
}

// admit checks one listed item. It mends what has only one meaning, hides the
// server's keys, and leaves every other byte alone.
func (c *Conn) admit(kind list, raw wire.Raw) (Item, error) {
	o := wire.Split(raw)
	item := Item{Name: wire.String(o.Get(kind.key)), Raw: raw}
	if item.Name == "" {
		return item, fmt.Errorf("it has no %s", kind.key)
	}
	if member, ok := o.Ambiguous(kind.key, "title", "description", "inputSchema", "outputSchema", "annotations"); ok {
		return item, fmt.Errorf("its %s appears twice or in another case", member)
	}
	mended := false
	for _, shape := range shapes {
		switch value := o.Get(shape.member); {
		case value == nil || value[0] == shape.kind:
		case isNothing(value):
			o, mended = o.Without(shape.member), true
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
			o[i].Value, mended = hidden, true
		}
	}
	if kind == toolList {
		schema, err := mendSchema(o.Get("inputSchema"))
		if err != nil {
			return item, err
		} else if schema != nil {
			o, mended = o.With("inputSchema", schema), true
		}
	} else if o.Get("name") == nil {
		o, mended = o.With("name", o.Get(kind.key)), true
	}
	if mended {
		item.Raw = o.Raw()
	}
	// Only a client that has to send the headers must refuse a bad x-mcp-header.
	if err := item.inspect(); err != nil && c.modern() && c.spec.Entry.URL != "" {
		return item, err
	}
	return item, nil
}

// isNothing recognises null, and what PHP makes of an empty object.
func isNothing(value wire.Raw) bool { return string(value) == "null" || string(value) == "[]" }

// mendSchema returns an input schema that clients accept, or nil if it is one.
func mendSchema(raw wire.Raw) (wire.Raw, error) {
	schema := wire.Split(raw)
	mended := schema.Get("type") == nil
	if schema = schema.WithDefault("type", wire.Quote("object")); wire.String(schema.Get("type")) != "object" {
		return nil, errors.New("its inputSchema does not describe an object")
	}
	for member, kind := range map[string]byte{"properties": '{', "required": '['} {
		switch value := schema.Get(member); {
		case value == nil || value[0] == kind:
		case isNothing(value):
			schema, mended = schema.Without(member), true
		default:
			return nil, fmt.Errorf("its inputSchema.%s has the wrong type", member)
		}
	}
	if !mended {
		return nil, nil
	}
	return schema.Raw(), nil
}

// inspect reads how a tool has to be called.
func (t *Item) inspect() (err error) {
	t.NeedsTask = wire.String(wire.Get(t.Raw, "execution", "taskSupport")) == "required"
	t.Mirrors, err = wire.Mirrors(wire.Get(t.Raw, "inputSchema"))
	return err
}
