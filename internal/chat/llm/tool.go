package llm

import (
	"bytes"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
)

// A Tool is offered to the model. Make one with [NewTool].
type Tool struct {
	Name        string
	Description string
	Schema      jsontext.Value

	renamings []renaming
}

// A description or a schema that is longer than this would crowd out the conversation.
const (
	maxDescriptionBytes = 16 << 10
	maxSchemaBytes      = 64 << 10
)

// NewTool adapts an MCP tool. Providers refuse the whole request for one schema
// that is not a plain object, has an array without items, or has an argument with an unusual name.
func NewTool(name, description string, schema []byte) Tool {
	tool := Tool{Name: name, Description: textfile.Clip(description, maxDescriptionBytes), Schema: schema}
	if len(schema) > maxSchemaBytes {
		return tool.Loosened()
	}
	schema = plainObject(schema)
	if bytes.Contains(schema, []byte(`"array"`)) {
		schema = withItems(schema)
	}
	tool.Schema, tool.renamings = withValidNames(schema)
	return tool
}

// Loosened returns the tool with a schema that every provider takes. The model
// reads the real one in the description, and the tool's server still checks the arguments.
func (t Tool) Loosened() Tool {
	t.Description += "\n\nIts arguments have this JSON Schema: " + textfile.Clip(string(t.Schema), maxDescriptionBytes)
	t.Schema = jsontext.Value(`{"type":"object","properties":{},"additionalProperties":true}`)
	return t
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
