package builtin

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/workspace/sources"
)

// ProjectPrompts offers as prompts the skills and rules that only a person may ask for.
func ProjectPrompts(ops *operation.Set) gateway.ProjectPrompts {
	return gateway.ProjectPrompts{
		Needs: ops.Context.Read.Tool.Name,
		Find: func(ctx context.Context, caller *gateway.Caller) (prompts gateway.Builtins) {
			snapshot, err := ops.Context.Snapshot.Read(ctx, operation.Caller{Caller: caller}, operation.InProject{})
			if err != nil {
				// The servers' prompts are still worth listing, and get_context shows the cause.
				slog.Debug("cannot look for a project's prompts", "error", err)
				return nil
			}
			var taken []string
			for _, r := range snapshot.Resources {
				p := skillPrompt{ops: ops.Context, resource: r}
				if r.Status == sources.OK && r.Trigger == sources.Manual && !slices.Contains(taken, p.name()) {
					taken = append(taken, p.name())
					prompts = append(prompts, p.builtin())
				}
			}
			return prompts
		},
	}
}

// A skillPrompt gives a model the text of one skill or rule, at a person's request.
type skillPrompt struct {
	ops      operation.Context
	resource sources.Resource
}

// argumentsPlaceholder is where a skill wants what the person typed after its name.
const argumentsPlaceholder = "$ARGUMENTS"

// name is a skill's own, or that of a rule's file without its extensions.
func (p skillPrompt) name() string {
	if p.resource.Kind == sources.Skill {
		return p.resource.Name
	}
	name, _, _ := strings.Cut(path.Base(strings.TrimSuffix(p.resource.Name, "/RULE.md")), ".")
	return name
}

func (p skillPrompt) builtin() gateway.Builtin {
	definition := prompt{
		Name: p.name(), Title: p.name(), Description: p.resource.Description,
		Arguments: []promptArgument{{Name: "arguments", Description: "What to apply it to, if anything."}},
	}
	return gateway.Builtin{Kind: catalog.Prompt, Definition: wire.Marshal(definition), Run: p.run}
}

func (p skillPrompt) run(ctx context.Context, invocation *gateway.Invocation) (wire.Object, error) {
	document, err := sources.ReadWhole(func(offset int64) (sources.Document, error) {
		query := operation.DocumentQuery{Name: p.resource.ID, Offset: offset, ForPerson: true}
		return p.ops.Read.Read(ctx, operation.Caller{Caller: invocation.Caller}, query)
	})
	if err != nil {
		return nil, err
	}
	text := document.Content
	arguments := strings.TrimSpace(wire.String(wire.Get(invocation.Arguments, "arguments")))
	if strings.Contains(text, argumentsPlaceholder) {
		text = strings.ReplaceAll(text, argumentsPlaceholder, arguments)
	} else if arguments != "" {
		text += "\n\nARGUMENTS: " + arguments
	}
	if len(document.Files) > 0 {
		text += fmt.Sprintf("\n\nread_skill gives the support files of the skill %q: %s.", p.name(), strings.Join(document.Files, ", "))
	}
	return promptResult(p.resource.Description, text), nil
}
