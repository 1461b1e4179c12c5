package project

import (
	"context"
	"fmt"
	"slices"

	"github.com/patchbay/patchbay/internal/workspace/sources"
)

// Overview returns a context's snapshot without what a model loads only on
// demand: the bodies of skills, and the schemas of tools. What is only for people
// is left out. If path is given, the instruction files that govern it are loaded.
func Overview(ctx context.Context, opened Context, path string) (sources.Snapshot, error) {
	latest, err := opened.Snapshot(ctx, false)
	if err != nil {
		return sources.Snapshot{}, err
	}
	overview := *latest
	overview.Resources = slices.DeleteFunc(slices.Clone(overview.Resources), func(r sources.Resource) bool { return r.Trigger == sources.Manual })
	for i := range overview.Resources {
		resource := &overview.Resources[i]
		switch {
		case path != "" && resource.Status == sources.OK && resource.Governs(path):
			nested, err := opened.Read(ctx, sources.Query{Name: resource.ID})
			if err != nil {
				return sources.Snapshot{}, err
			}
			resource.Content = nested.Content
			if nested.NextOffset > 0 {
				resource.Content += fmt.Sprintf("\n[For the rest, call read_skill with the name %q and the offset %d.]", resource.ID, nested.NextOffset)
			}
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
