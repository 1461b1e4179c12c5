package api

import (
	"context"
	"encoding/json"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/workspace"
)

// A TemplateList is a page of workspace templates.
type TemplateList struct {
	Templates []workspace.Template `json:"templates"`
	Page
}

// TemplatePath names a template in a route.
type TemplatePath struct {
	Template string `path:"template" json:"template" doc:"NAME, or ORGANIZATION/NAME."`
}

func (a *API) templateRoutes() {
	s := a.Workspaces
	toolRoute(a, "list_templates", op{pattern: "GET /templates", right: auth.Read, summary: "List workspace templates"},
		func(ctx context.Context, by *auth.Identity, in *Paging) (list TemplateList, err error) {
			if list.Templates, err = s.Templates.List(ctx, by); err == nil {
				list.Templates, list.Page, err = page(list.Templates, *in, func(t workspace.Template) string { return t.Organization + "/" + t.Name })
			}
			return list, err
		})
	toolRoute(a, "get_template", op{pattern: "GET /templates/{template}", right: auth.Read, summary: "Describe a template"},
		func(ctx context.Context, by *auth.Identity, in *TemplatePath) (workspace.Template, error) {
			return s.Templates.Get(ctx, by, in.Template)
		})
	route(a, op{pattern: "PUT /templates/{template}", right: auth.Administer, summary: "Add or replace a template, written as in the configuration"},
		func(ctx context.Context, by *auth.Identity, in *struct {
			TemplatePath
			Body json.RawMessage
		}) (workspace.Template, error) {
			t, err := config.ParseTemplate("body", in.Body)
			if err != nil {
				return workspace.Template{}, fault.Invalid.Errorf("%w", err)
			}
			return s.Templates.Put(ctx, by, in.Template, t)
		})
	action(a, op{pattern: "DELETE /templates/{template}", right: auth.Administer, summary: "Remove a template"},
		func(ctx context.Context, by *auth.Identity, in *TemplatePath) error {
			return s.Templates.Delete(ctx, by, in.Template)
		})
	action(a, op{pattern: "POST /templates/{template}/approve", right: auth.Administer, summary: "Approve a template that changed in the configuration"},
		func(ctx context.Context, by *auth.Identity, in *TemplatePath) error {
			return s.Templates.FromFile().Approve(ctx, by, in.Template, "")
		})
}
