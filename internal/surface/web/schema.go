package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// A parameter is a property of a tool's input, as a form asks for it.
type parameter struct {
	input
	property string
	// isText says that what is typed is a string. Anything else is typed as
	// JSON, so that a number reaches the server digit for digit.
	isText bool
	kind   string
}

// parameters reads the properties of a tool's input schema, in their order.
func parameters(definition wire.Raw) (all []parameter) {
	schema := wire.Get(definition, "inputSchema")
	for _, property := range wire.Split(wire.Get(schema, "properties")) {
		name, outer := property.Name(), property.Value
		inner := resolve(schema, outer)
		p := parameter{property: name, kind: typeOf(inner), input: input{
			name: "." + name, label: name, required: isRequired(schema, name), help: descriptionOf(outer, inner),
		}}
		if value := wire.Get(outer, "default"); wire.Present(value) {
			p.placeholder = cmp.Or(wire.String(value), string(value))
		}
		choices := wire.Get(inner, "enum")
		switch {
		case choices != nil:
			p.options = enumOptions(choices)
		case p.kind == "boolean":
			p.options = optionsOf("", "true", "false")
		case p.kind == "string":
			p.isText, p.rows = true, 1
		case p.kind == "integer" || p.kind == "number":
			p.placeholder = cmp.Or(p.placeholder, p.kind)
		default:
			p.rows, p.mono, p.placeholder = 2, true, cmp.Or(p.placeholder, "JSON "+cmp.Or(p.kind, "value"))
			p.members = describeMembers(nil, schema, inner, "", maxHelpDepth)
		}
		all = append(all, p)
	}
	return all
}

func isRequired(schema wire.Raw, property string) bool {
	for name := range wire.Elements(wire.Get(schema, "required")) {
		if wire.String(name) == property {
			return true
		}
	}
	return false
}

// descriptionOf prefers what a property says of itself to what the schema that it refers to says.
func descriptionOf(outer, inner wire.Raw) string {
	return cmp.Or(wire.String(wire.Get(outer, "description")), wire.String(wire.Get(inner, "description")))
}

// Bounds on the help for one field, since a schema can refer to itself.
const (
	maxHelpDepth   = 4
	maxHelpMembers = 60
)

// A member is a property inside a value that is typed as JSON.
type member struct {
	// path is as in "filter.labels[].name", and kind as in "string, required".
	path, kind, help string
}

// describeMembers appends the properties of an object, or of an array's items, and those inside them.
func describeMembers(all []member, root, schema wire.Raw, path string, depth int) []member {
	if depth == 0 {
		return all
	}
	if items := wire.Get(schema, "items"); items != nil {
		return describeMembers(all, root, resolve(root, items), path+"[]", depth-1)
	}
	for _, property := range wire.Split(wire.Get(schema, "properties")) {
		if len(all) >= maxHelpMembers {
			break
		}
		inner := resolve(root, property.Value)
		m := member{path: strings.TrimPrefix(path+"."+property.Name(), "."), kind: typeOf(inner), help: descriptionOf(property.Value, inner)}
		if choices := wire.Get(inner, "enum"); choices != nil {
			m.kind = "one of " + clip(string(choices), 200)
		}
		if isRequired(schema, property.Name()) {
			m.kind = strings.TrimPrefix(m.kind+", required", ", ")
		}
		all = describeMembers(append(all, m), root, inner, m.path, depth-1)
	}
	return all
}

// resolve looks through a local reference, and through a choice between one type and null.
func resolve(root, schema wire.Raw) wire.Raw {
	choices := slices.DeleteFunc(slices.Collect(wire.Elements(wire.Get(schema, "anyOf"))), func(c wire.Raw) bool { return typeOf(c) == "null" })
	if len(choices) == 1 {
		schema = choices[0]
	}
	if path, ok := strings.CutPrefix(wire.String(wire.Get(schema, "$ref")), "#/"); ok {
		return wire.Get(root, strings.Split(path, "/")...)
	}
	return schema
}

// typeOf returns a schema's one type apart from null, or "" if it has several or none.
func typeOf(schema wire.Raw) string {
	types := wire.Get(schema, "type")
	others := slices.DeleteFunc(slices.Collect(wire.Elements(types)), func(t wire.Raw) bool { return wire.String(t) == "null" })
	if len(others) == 1 {
		types = others[0]
	}
	return wire.String(types)
}

func enumOptions(choices wire.Raw) []option {
	options := []option{{}}
	for choice := range wire.Elements(choices) {
		options = append(options, option{string(choice), cmp.Or(wire.String(choice), string(choice))})
	}
	return options
}

// readArguments builds a tool's arguments from its form. Empty fields are left out.
func readArguments(r request, all []parameter) (wire.Raw, error) {
	if r.field("mode") == "json" {
		arguments := jsontext.Value(cmp.Or(r.field("json"), "{}"))
		if arguments.Compact() != nil || arguments.Kind() != '{' {
			return nil, fault.Invalid.Errorf("the arguments must be a JSON object")
		}
		return arguments, nil
	}
	var arguments wire.Object
	for _, p := range all {
		typed := r.text(p.name)
		value := jsontext.Value(typed)
		switch {
		case typed == "":
			continue
		case p.isText:
			value = wire.Quote(typed)
		case value.Compact() != nil:
			return nil, fault.Invalid.Errorf("the value of %q is not a valid JSON %s", p.property, cmp.Or(p.kind, "value"))
		}
		arguments = append(arguments, wire.Field(p.property, value))
	}
	return arguments.Raw(), nil
}
