package api

import (
	"context"
	"encoding/json"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/workspace"
)

// A TemplateList is a page of workspace templates.
type TemplateList struct {
	Templates []workspace.Template `json:"templates"`
	Page
}

// TemplatePath names a template in a route.
type TemplatePath struct {
	Template string `path:"template" doc:"NAME, or ORGANIZATION/NAME."`
}

func (p *TemplatePath) templateName() operation.TemplateName {
	return operation.TemplateName{Template: p.Template}
}

type putTemplateRequest struct {
	TemplatePath
	Body json.RawMessage
}

func (a *API) templateRoutes() {
	ops := a.ops.Templates
	listRoute(a, endpoint{pattern: "GET /templates", summary: "List workspace templates"}, ops.List,
		func(t workspace.Template) string { return t.Organization + "/" + t.Name },
		func(templates []workspace.Template, next Page) TemplateList {
			return TemplateList{Templates: templates, Page: next}
		})
	route(a, endpoint{pattern: "GET /templates/{template}", summary: "Describe a template"}, ops.Get, (*TemplatePath).templateName)
	jsonRoute(a, endpoint{pattern: "PUT /templates/{template}", summary: "Add or replace a template, written as in the configuration"},
		ops.Put.Declaration, func(ctx context.Context, c operation.Caller, r *putTemplateRequest) (workspace.Template, error) {
			template, err := config.ParseTemplate("body", r.Body)
			if err != nil {
				return workspace.Template{}, fault.Invalid.Errorf("%w", err)
			}
			return ops.Put.Do(ctx, c, operation.NewTemplate{Name: r.Template, Template: template})
		})
	action(a, endpoint{pattern: "DELETE /templates/{template}", summary: "Remove a template"}, ops.Delete, (*TemplatePath).templateName)
	action(a, endpoint{pattern: "POST /templates/{template}/approve", summary: "Approve a template that changed in the configuration"},
		a.ops.Reviews.ApproveTemplate, func(p *TemplatePath) operation.Approval { return operation.Approval{Name: p.Template} })
}
