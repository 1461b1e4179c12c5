// Package builtin defines the tools and prompts that Patchbay serves itself.
// Each is a thin adapter over a service, with schemas derived from its types.
package builtin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"

	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// annotations are the hints of a tool. All are spelt out, because the defaults
// are the most alarming values.
type annotations struct {
	ReadOnly    bool `json:"readOnlyHint"`
	Destructive bool `json:"destructiveHint"`
	Idempotent  bool `json:"idempotentHint"`
	OpenWorld   bool `json:"openWorldHint"`
}

var reads = annotations{ReadOnly: true, Idempotent: true}

// A spec describes a tool. A tool that is not read-only needs auth.Use.
type spec struct {
	group, name, title, description string
	hints                           annotations
	// refine adds what struct tags cannot say, such as enums and bounds.
	refine func(input *jsonschema.Schema)
}

type toolDefinition struct {
	Name         string             `json:"name"`
	Title        string             `json:"title"`
	Description  string             `json:"description"`
	InputSchema  *jsonschema.Schema `json:"inputSchema"`
	OutputSchema *jsonschema.Schema `json:"outputSchema"`
	Annotations  annotations        `json:"annotations"`
}

// tool makes a built-in of a typed function. In and Out are structs whose
// jsonschema tags describe their fields; a field without omitempty is required.
func tool[In, Out any](s spec, run func(context.Context, *gateway.Invocation, In) (Out, error)) gateway.Builtin {
	return rawTool[In, Out](s, func(ctx context.Context, call *gateway.Invocation, in In) (wire.Object, error) {
		out, err := run(ctx, call, in)
		if err != nil {
			return nil, err
		}
		content := encode(out)
		return wire.TextResult(string(content)).With("structuredContent", content), nil
	})
}

// encode writes a result as REST does, without the optional members that are 0 or false.
func encode(result any) wire.Raw {
	return wire.Marshal(result, jsonv1.OmitEmptyWithLegacySemantics(true))
}

// rawTool is tool for a function that builds its own result.
func rawTool[In, Out any](s spec, run func(context.Context, *gateway.Invocation, In) (wire.Object, error)) gateway.Builtin {
	input := schemaOf[In]()
	if s.refine != nil {
		s.refine(input)
	}
	resolve := sync.OnceValues(func() (*jsonschema.Resolved, error) { return input.Resolve(nil) })
	return gateway.Builtin{
		Kind: catalog.Tool, Group: s.group,
		Definition: wire.Marshal(toolDefinition{s.name, s.title, s.description, input, schemaOf[Out](), s.hints}),
		Run: func(ctx context.Context, call *gateway.Invocation) (wire.Object, error) {
			if !s.hints.ReadOnly {
				if err := call.Require(auth.Use); err != nil {
					return nil, err
				}
			}
			schema, err := resolve()
			if err != nil {
				return nil, err
			}
			in, err := decode[In](call.Arguments, schema)
			if err != nil {
				return nil, fault.Invalid.Errorf("Bad arguments for %s: %v\nIts input schema: %s", s.name, err, wire.Marshal(input))
			}
			return run(ctx, call, in)
		},
	}
}

// decode checks arguments against their schema. Models write null for an
// argument that they mean to leave out, so it is read that way.
func decode[In any](arguments wire.Raw, schema *jsonschema.Resolved) (in In, err error) {
	if !wire.Present(arguments) || arguments.Kind() == '{' {
		members := slices.DeleteFunc(wire.Split(arguments), func(m wire.Member) bool { return !wire.Present(m.Value) })
		for i, m := range members {
			if whole, ok := bytes.CutSuffix(m.Value, []byte(".0")); ok { // Some clients have only floats.
				members[i].Value = whole
			}
		}
		arguments = members.Raw()
	}
	var instance any
	if err := json.Unmarshal(arguments, &instance); err != nil {
		return in, err
	}
	if err := schema.Validate(instance); err != nil {
		return in, errors.New(strings.NewReplacer("validating root: ", "", "validating /properties/", "").Replace(err.Error()))
	}
	err = json.Unmarshal(arguments, &in)
	return in, err
}

// schemaOf panics on a type that has no schema, which any test would show.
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
