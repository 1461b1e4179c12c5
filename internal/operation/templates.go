package operation

import (
	"context"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/workspace"
)

// A TemplateName is NAME, or ORGANIZATION/NAME.
type TemplateName struct {
	Template string `json:"template" jsonschema:"A name from list_templates."`
}

// A NewTemplate is a template to add or replace.
type NewTemplate struct {
	Name     string
	Template config.Template
}

// Templates has the operations on what workspaces are made from.
type Templates struct {
	List   Op[None, []workspace.Template]
	Get    Op[TemplateName, workspace.Template]
	Put    Op[NewTemplate, workspace.Template]
	Delete Op[TemplateName, None]
}

func declareTemplates(s *Set) (ops Templates) {
	templates := s.services.Workspaces.Templates
	ops.List = declare(s, Spec{Name: "list templates", Right: access.Read, Tool: workspaceTool("list_templates")},
		func(ctx context.Context, c Caller, _ None) ([]workspace.Template, error) {
			return templates.List(ctx, c.Identity)
		})
	ops.Get = declare(s, Spec{Name: "describe a template", Right: access.Read, Tool: workspaceTool("get_template")},
		func(ctx context.Context, c Caller, in TemplateName) (workspace.Template, error) {
			return templates.Get(ctx, c.Identity, in.Template)
		})
	ops.Put = declare(s, Spec{Name: "put a template", Right: access.Administer},
		func(ctx context.Context, c Caller, in NewTemplate) (workspace.Template, error) {
			return templates.Put(ctx, c.Identity, in.Name, in.Template)
		})
	ops.Delete = declareAction(s, Spec{Name: "delete a template", Right: access.Administer},
		func(ctx context.Context, c Caller, in TemplateName) error {
			return templates.Delete(ctx, c.Identity, in.Template)
		})
	return ops
}
