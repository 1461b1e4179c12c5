// Package builtin shows operations as the tools that Patchbay serves itself, and
// adds its prompts. It supplies what a model reads: titles, descriptions, and
// schemas that are derived from the operations' types.
package builtin

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/operation"
)

// All returns the built-in tools and prompts, in the order in which they are listed.
func All(ops *operation.Set) gateway.Builtins {
	return slices.Concat(
		finderTools(ops.Tools),
		serverTools(ops.Servers),
		identityTools(ops),
		workspaceTools(ops),
		processTools(ops.Processes),
		fileTools(ops.Files),
		contextTools(ops.Context),
		chatTools(ops),
		gateway.Builtins{delegatePrompt.builtin(), checkPrompt.builtin()},
	)
}

// annotations are the hints of a tool. All are spelt out, because the defaults
// are the most alarming values.
type annotations struct {
	ReadOnly    bool `json:"readOnlyHint"`
	Destructive bool `json:"destructiveHint"`
	Idempotent  bool `json:"idempotentHint"`
	OpenWorld   bool `json:"openWorldHint"`
}

var readOnly = annotations{ReadOnly: true, Idempotent: true}

// A presentation is what a model is told of a tool, beside its name and schemas.
type presentation struct {
	title, description string
	hints              annotations
	// refine adds to the input schema what struct tags cannot say, such as enums and bounds.
	refine func(input *jsonschema.Schema)
}

type toolDefinition struct {
	Name         string             `json:"name"`
	Title        string             `json:"title"`
	Description  string             `json:"description"`
	InputSchema  *jsonschema.Schema `json:"inputSchema"`
	OutputSchema *jsonschema.Schema `json:"outputSchema,omitzero"`
	Annotations  annotations        `json:"annotations"`
}

// tool shows an operation as a tool whose result is the operation's output. The
// jsonschema tags of In and Out describe their fields, and a field without
// omitempty is required.
func tool[In, Out any](op operation.Op[In, Out], p presentation) gateway.Builtin {
	return toolGiving(op, p, func(out Out) Out { return out })
}

// toolGiving is tool for a result that is made from the operation's output.
func toolGiving[In, Out, Result any](op operation.Op[In, Out], p presentation, convert func(Out) Result) gateway.Builtin {
	return customTool(op, p, hooks[In, Out]{
		outputSchema: schemaOf[Result](),
		render:       func(out Out) wire.Object { return structuredResult(convert(out)) },
	})
}

// structuredResult returns a value as structured content, and as the text of that.
func structuredResult[T any](value T) wire.Object {
	content := operation.Encode(value)
	return wire.TextResult(string(content)).With("structuredContent", content)
}

// textTool is tool for a result whose text is not just its JSON.
func textTool[In, Out any](op operation.Op[In, Out], p presentation, asText func(Out) wire.Object) gateway.Builtin {
	return customTool(op, p, hooks[In, Out]{
		outputSchema: schemaOf[Out](),
		render:       func(out Out) wire.Object { return asText(out).With("structuredContent", operation.Encode(out)) },
	})
}

// hooks are the places where tools differ in how they read and answer a call.
type hooks[In, Out any] struct {
	// needsOneOf are arguments of which one is required. Model APIs refuse a schema that says so.
	needsOneOf []string
	// adjust, if set, changes the input after it has been decoded.
	adjust func(*In)
	// outputSchema is nil for a tool whose result need not be structured.
	outputSchema *jsonschema.Schema
	render       func(Out) wire.Object
}

func customTool[In, Out any](op operation.Op[In, Out], p presentation, h hooks[In, Out]) gateway.Builtin {
	input := schemaOf[In]()
	if p.refine != nil {
		p.refine(input)
	}
	validator := sync.OnceValues(func() (*jsonschema.Resolved, error) { return input.Resolve(nil) })
	readInput := func(arguments wire.Raw) (in In, err error) {
		resolved, err := validator()
		if err != nil {
			return in, err
		}
		in, err = decode[In](arguments, resolved)
		isGiven := func(name string) bool { return wire.Present(wire.Get(arguments, name)) }
		if err == nil && h.needsOneOf != nil && !slices.ContainsFunc(h.needsOneOf, isGiven) {
			err = fmt.Errorf("one of %q is required", h.needsOneOf)
		}
		if err != nil {
			return in, fault.Invalid.Errorf("Bad arguments for %s: %v\nIts input schema: %s", op.Tool.Name, err, wire.Marshal(input))
		}
		if h.adjust != nil {
			h.adjust(&in)
		}
		return in, nil
	}
	return gateway.Builtin{
		Kind:  catalog.Tool,
		Group: op.Tool.Group,
		Definition: wire.Marshal(toolDefinition{
			Name:         op.Tool.Name,
			Title:        p.title,
			Description:  p.description,
			InputSchema:  input,
			OutputSchema: h.outputSchema,
			Annotations:  p.hints,
		}),
		Run: func(ctx context.Context, invocation *gateway.Invocation) (wire.Object, error) {
			out, err := op.Invoke(ctx, invocation, func() (In, error) { return readInput(invocation.Arguments) })
			if err != nil {
				return nil, err
			}
			return h.render(out), nil
		},
	}
}
