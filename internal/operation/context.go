package operation

import (
	"context"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/project"
	"github.com/patchbay/patchbay/internal/workspace/sources"
)

// InProject names the workspace whose context an operation is about.
type InProject struct {
	Workspace string `json:"workspace,omitempty" jsonschema:"The workspace's name or id. By default, the project or workspace that you run in."`
}

func (p InProject) workspaceName() string { return p.Workspace }

// A ContextQuery asks for a project's context as a model needs it.
type ContextQuery struct {
	InProject
	Path string `json:"path,omitempty" jsonschema:"A file or folder that you will work on, to load the instruction files that govern it too."`
}

// A DocumentQuery selects a skill, one of its support files, or an instruction file.
type DocumentQuery struct {
	InProject
	Name   string `json:"name" jsonschema:"The name of a skill or of an instruction file, from get_context."`
	File   string `json:"file,omitempty" jsonschema:"One of the skill's support files, in place of the skill itself."`
	Offset int64  `json:"offset,omitempty" jsonschema:"The next_offset of the page before, for the rest of a long document."`
	// ForPerson admits what only a person may ask for. A model's arguments cannot set it.
	ForPerson bool `json:"-"`
}

// A SourcePath is a place in which to look for context.
type SourcePath struct {
	InProject
	Path string `json:"path"`
}

// Context has the operations on a project's instructions and skills.
type Context struct {
	// Overview leaves out of a snapshot what a model loads only on demand.
	Overview Op[ContextQuery, sources.Snapshot]
	Snapshot Op[InProject, *sources.Snapshot]
	Resync   Op[InProject, *sources.Snapshot]
	Read     Op[DocumentQuery, sources.Document]
	Sources  Op[InProject, []sources.Source]
	// A source decides what agents are told, so changing one counts as writing a file.
	AddSource Op[SourcePath, sources.Source]
	// RemoveSource gives the sources that remain.
	RemoveSource Op[SourcePath, []sources.Source]
}

// declareOnContext is declare for an operation on the context that its input names.
func declareOnContext[In interface{ workspaceName() string }, Out any](
	s *Set, spec Spec, run func(context.Context, project.Context, In) (Out, error),
) Op[In, Out] {
	return declare(s, spec, func(ctx context.Context, c Caller, in In) (out Out, err error) {
		opened, err := s.services.Projects.Open(ctx, c.Caller, in.workspaceName())
		if err != nil {
			return out, err
		}
		return run(ctx, opened, in)
	})
}

func declareContext(s *Set) (ops Context) {
	getContext := Tool{Group: "context", Name: "get_context"}
	readSkill := Tool{Group: "context", Name: "read_skill"}
	writeFile := workspaceTool("workspace_write_file")
	ops.Overview = declareOnContext(s, Spec{Name: "give an overview of a context", Right: access.Read, Tool: getContext},
		func(ctx context.Context, opened project.Context, in ContextQuery) (sources.Snapshot, error) {
			return project.Overview(ctx, opened, in.Path)
		})
	ops.Snapshot = declareOnContext(s, Spec{Name: "read a context", Right: access.Read, Tool: getContext},
		func(ctx context.Context, opened project.Context, _ InProject) (*sources.Snapshot, error) {
			return opened.Snapshot(ctx, false)
		})
	ops.Resync = declareOnContext(s, Spec{Name: "resync a context", Right: access.Use, Tool: getContext},
		func(ctx context.Context, opened project.Context, _ InProject) (*sources.Snapshot, error) {
			return opened.Snapshot(ctx, true)
		})
	ops.Read = declareOnContext(s, Spec{Name: "read a skill", Right: access.Read, Tool: readSkill},
		func(ctx context.Context, opened project.Context, in DocumentQuery) (sources.Document, error) {
			page, err := opened.Read(ctx, sources.Query{Name: in.Name, File: in.File, Offset: in.Offset})
			if page.Manual && !in.ForPerson {
				return sources.Document{}, fault.Forbidden.Errorf("%q is only for people, who start it as a prompt; a model may not load it", in.Name)
			}
			return page, err
		})
	ops.Sources = declareOnContext(s, Spec{Name: "list context sources", Right: access.Read, Tool: getContext},
		func(ctx context.Context, opened project.Context, _ InProject) ([]sources.Source, error) {
			return opened.Sources(ctx)
		})
	ops.AddSource = declareOnContext(s, Spec{Name: "add a context source", Right: access.Use, Tool: writeFile},
		func(ctx context.Context, opened project.Context, in SourcePath) (sources.Source, error) {
			return opened.Add(ctx, in.Path)
		})
	ops.RemoveSource = declareOnContext(s, Spec{Name: "remove a context source", Right: access.Use, Tool: writeFile},
		func(ctx context.Context, opened project.Context, in SourcePath) ([]sources.Source, error) {
			if err := opened.Remove(ctx, in.Path); err != nil {
				return nil, err
			}
			return opened.Sources(ctx)
		})
	return ops
}
