package llm

import (
	"bytes"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// A Tool is offered to the model. Make one with [NewTool].
type Tool struct {
	Name        string
	Description string
	Schema      jsontext.Value
}

// NewTool adapts an MCP tool. Providers refuse the whole request for one schema
// that is not a plain object, or that has an array without items.
func NewTool(name, description string, schema []byte) Tool {
	schema = plainObject(schema)
	if bytes.Contains(schema, []byte(`"array"`)) {
		schema = withItems(schema)
	}
	return Tool{Name: name, Description: description, Schema: schema}
}

// plainObject merges a schema's top-level alternatives into one.
func plainObject(schema []byte) []byte {
	type object struct {
		Type       jsontext.Value            `json:"type"`
		Properties map[string]jsontext.Value `json:"properties"`
		AnyOf      []object                  `json:"anyOf,omitzero"`
		OneOf      []object                  `json:"oneOf,omitzero"`
		AllOf      []object                  `json:"allOf,omitzero"`
		Not        jsontext.Value            `json:"not,omitzero"`
		Enum       jsontext.Value            `json:"enum,omitzero"`
		Required   []string                  `json:"required,omitzero"`
		Defs       jsontext.Value            `json:"$defs,omitzero"`
		OldDefs    jsontext.Value            `json:"definitions,omitzero"`
	}
	var s object
	err := json.Unmarshal(schema, &s)
	combines := s.AnyOf != nil || s.OneOf != nil || s.AllOf != nil || s.Not != nil || s.Enum != nil
	if err == nil && string(s.Type) == `"object"` && s.Properties != nil && !combines {
		return schema
	}
	plain := object{Type: []byte(`"object"`), Properties: map[string]jsontext.Value{}, Required: s.Required, Defs: s.Defs, OldDefs: s.OldDefs}
	for _, parts := range [][]object{s.AnyOf, s.OneOf, s.AllOf, {s}} {
		for _, part := range parts {
			maps.Copy(plain.Properties, part.Properties)
		}
	}
	schema, _ = json.Marshal(plain, lenient, json.Deterministic(true)) // Its parts were just parsed.
	return schema
}

// withItems lets each array that does not describe its items have any.
func withItems(schema wire.Raw) wire.Raw {
	switch schema.Kind() {
	case '[':
		list := slices.Collect(wire.Elements(schema))
		for i := range list {
			list[i] = withItems(list[i])
		}
		return wire.Array(list...)
	case '{':
		members := wire.Split(schema)
		for i, m := range members {
			members[i].Value = withItems(m.Value)
		}
		if kind := members.Get("type"); kind.Kind() != '{' && bytes.Contains(kind, []byte(`"array"`)) {
			members = members.WithDefault("items", wire.Raw("{}"))
		}
		return members.Raw()
	}
	return schema
}
