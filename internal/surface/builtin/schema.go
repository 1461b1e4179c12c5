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
	if !wire.Present(arguments) || arguments.Kind() == '{' {
		arguments = tidy(wire.Split(arguments)).Raw()
	}
	var instance any
	if err := json.Unmarshal(arguments, &instance); err != nil {
		return in, err
	}
	if err := schema.Validate(instance); err != nil {
		return in, errors.New(validatorPrefixes.Replace(err.Error()))
	}
	err = json.Unmarshal(arguments, &in)
	return in, err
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
