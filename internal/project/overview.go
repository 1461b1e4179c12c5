package project

import (
	"context"
	"slices"

	"github.com/patchbay/patchbay/internal/workspace/sources"
)

// Overview returns a context's snapshot without what a model loads only on
// demand: the bodies of skills, and the schemas of tools. If path is given, the
// nested instruction files that govern it are loaded too.
func Overview(ctx context.Context, opened Context, path string) (sources.Snapshot, error) {
	latest, err := opened.Snapshot(ctx, false)
	if err != nil {
		return sources.Snapshot{}, err
	}
	overview := *latest
	overview.Resources = slices.Clone(overview.Resources)
	for i := range overview.Resources {
		resource := &overview.Resources[i]
		switch {
		case path != "" && resource.Status == sources.OK && resource.Governs(path):
			nested, err := opened.Read(ctx, resource.ID, "")
			if err != nil {
				return sources.Snapshot{}, err
			}
			resource.Content = nested.Content
		case resource.Kind == sources.Skill:
			resource.Content = ""
		case resource.Kind == sources.MCPServer:
			resource.Tools = slices.Clone(resource.Tools)
			for j := range resource.Tools {
				resource.Tools[j].InputSchema = nil
			}
		}
	}
	return overview, nil
}
