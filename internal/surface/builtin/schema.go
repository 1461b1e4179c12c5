package builtin

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/patchbay/patchbay/internal/base/wire"
)

// schemaOf derives a type's JSON Schema. It panics on a type that has none,
// which the start of any daemon would show.
func schemaOf[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[wire.Raw]():        {Type: "object"},
		reflect.TypeFor[json.RawMessage](): {Type: "object"},
	}})
	if err != nil {
		panic(err)
	}
	return schema
}

// between bounds a numeric property.
func between(property string, least, most float64) func(*jsonschema.Schema) {
	return func(input *jsonschema.Schema) {
		input.Properties[property].Minimum = &least
		input.Properties[property].Maximum = &most
	}
}

// oneOf limits a property to some values.
func oneOf(property string, values ...string) func(*jsonschema.Schema) {
	return func(input *jsonschema.Schema) {
		for _, value := range values {
			input.Properties[property].Enum = append(input.Properties[property].Enum, value)
		}
	}
}

// optional lets a model leave out a property that an operation's input always has.
func optional(property string) func(*jsonschema.Schema) {
	return func(input *jsonschema.Schema) {
		input.Required = slices.DeleteFunc(input.Required, func(name string) bool { return name == property })
	}
}

// validatorPrefixes are the parts of the validator's messages that tell a model nothing.
var validatorPrefixes = strings.NewReplacer("validating root: ", "", "validating /properties/", "")

// decode checks arguments against their schema, and reads them.
func decode[In any](arguments wire.Raw, schema *jsonschema.Resolved) (in In, err error) {
	if err := wire.CheckMembers("the arguments", arguments); err != nil {
		return in, err
	}
	checked := arguments
	if !wire.Present(arguments) || arguments.Kind() == '{' {
		members := tidy(wire.Split(arguments))
		arguments, checked = members.Raw(), withoutOpaque(members, schema.Schema()).Raw()
	}
	if err := wire.CheckValues("the arguments", checked); err != nil {
		return in, err
	}
	var instance any
	if err := json.Unmarshal(checked, &instance); err != nil {
		return in, err
	}
	if err := schema.Validate(instance); err != nil {
		return in, errors.New(validatorPrefixes.Replace(err.Error()))
	}
	err = json.Unmarshal(arguments, &in)
	return in, err
}

// withoutOpaque empties the objects of which the schema says nothing more, such
// as the arguments of a relayed call. They stay bytes, so their size is not bounded here.
func withoutOpaque(arguments wire.Object, schema *jsonschema.Schema) wire.Object {
	arguments = slices.Clone(arguments)
	for i, member := range arguments {
		property := schema.Properties[member.Name()]
		isOpaque := property != nil && property.Type == "object" && property.Properties == nil && property.AdditionalProperties == nil
		if isOpaque && member.Value.Kind() == '{' {
			arguments[i].Value = wire.Raw("{}")
		}
	}
	return arguments
}

// tidy reads arguments as their sender meant them. Models write null for one
// that they mean to leave out, and some clients write every number as a float.
func tidy(arguments wire.Object) wire.Object {
	arguments = slices.DeleteFunc(arguments, func(m wire.Member) bool { return !wire.Present(m.Value) })
	for i, member := range arguments {
		arguments[i].Value = bytes.TrimSuffix(member.Value, []byte(".0"))
	}
	return arguments
}
