package builtin

import (
	"context"
	"slices"

	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/project"
	"github.com/patchbay/patchbay/internal/workspace/sources"
)

type (
	inProject struct {
		Workspace string `json:"workspace,omitempty" jsonschema:"The workspace's name or id. By default, the project or workspace that you run in."`
	}
	contextQuery struct {
		inProject
		Path string `json:"path,omitempty" jsonschema:"A file or folder that you will work on, to load the nested instruction files that govern it too."`
	}
	skillQuery struct {
		inProject
		Name string `json:"name" jsonschema:"The skill's name, from get_context."`
		File string `json:"file,omitempty" jsonschema:"One of the skill's support files, in place of the skill itself."`
	}
)

// Context returns the tools that serve a project's instructions and skills.
func Context(s *project.Service) gateway.Builtins {
	return gateway.Builtins{
		tool(spec{
			group: "context", name: "get_context", title: "Get a project's instructions and skills", hints: reads,
			description: "Get a project's context: the content of its instruction files (AGENTS.md and the like), the names and descriptions of its skills, " +
				"and its own MCP servers. Read it before working. An instruction file with a scope governs only that folder: load it with path.",
		}, func(ctx context.Context, call *gateway.Invocation, in contextQuery) (sources.Snapshot, error) {
			place, err := s.Open(ctx, call.Caller, in.Workspace)
			if err != nil {
				return sources.Snapshot{}, err
			}
			return overview(ctx, place, in.Path)
		}),
		tool(spec{
			group: "context", name: "read_skill", title: "Read a skill", hints: reads,
			description: "Read a skill's instructions and the names of its support files, or with file one of those.",
		}, func(ctx context.Context, call *gateway.Invocation, in skillQuery) (sources.Document, error) {
			place, err := s.Open(ctx, call.Caller, in.Workspace)
			if err != nil {
				return sources.Document{}, err
			}
			return place.Read(ctx, in.Name, in.File)
		}),
	}
}

// overview returns a snapshot without what a model loads only on demand, and
// with the nested instruction files that govern path, if that is given.
func overview(ctx context.Context, place project.Context, path string) (sources.Snapshot, error) {
	latest, err := place.Snapshot(ctx, false)
	if err != nil {
		return sources.Snapshot{}, err
	}
	snapshot := *latest
	snapshot.Resources = slices.Clone(snapshot.Resources)
	for i := range snapshot.Resources {
		switch r := &snapshot.Resources[i]; {
		case path != "" && r.Status == sources.OK && r.Governs(path):
			nested, err := place.Read(ctx, r.ID, "")
			if err != nil {
				return sources.Snapshot{}, err
			}
			r.Content = nested.Content
		case r.Kind == sources.Skill:
			r.Content = ""
		case r.Kind == sources.MCPServer:
			r.Tools = slices.Clone(r.Tools)
			for j := range r.Tools {
				r.Tools[j].InputSchema = nil
			}
		}
	}
	return snapshot, nil
}
