package web

import (
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

// An organization is one in a list, with what the viewer may know of it.
type organization struct {
	store.Organization
	// members is empty for a viewer who may not list the users.
	members []auth.Person
	// opens names the servers and the models that are limited to it.
	opens []string
}

func (d *dashboard) organizationRoutes() {
	ops := d.ops.Organizations
	d.page("/settings/organizations", ops.List.Declaration, d.organizationsPage)
	form(d, "/settings/organizations", ops.Create, "Added the organization",
		func(r request) operation.OrganizationRef {
			return operation.OrganizationRef{Organization: r.field("name")}
		})
	form(d, "/settings/organizations/{name}/delete", ops.Delete, "Deleted the organization",
		func(r request) operation.OrganizationRef {
			return operation.OrganizationRef{Organization: r.PathValue("name")}
		})
	for verb, isMember := range map[string]bool{"add": true, "remove": false} {
		form(d, "/settings/organizations/{name}/"+verb, ops.SetMember, "", func(r request) operation.Membership {
			return operation.Membership{Organization: r.PathValue("name"), User: r.field("user"), IsMember: isMember}
		})
	}

	check := d.ops.CheckAccess
	d.page("/settings/access", check.Declaration, func(request) (page, error) { return page{title: "Access", body: accessPage()}, nil })
	d.action("/settings/access", check.Declaration, func(r request) (outcome, error) {
		question := operation.AccessQuestion{User: r.field("user"), Tool: r.field("tool"), Agent: r.isChecked("agent")}
		if arguments := r.field("arguments"); arguments != "" {
			question.Arguments = wire.Raw(arguments)
		}
		explained, err := do(r, check, question)
		return outcome{result: explanation(explained)}, err
	})
}

func (d *dashboard) organizationsPage(r request) (page, error) {
	stored, err := read(r, d.ops.Organizations.List, none)
	if err != nil {
		return page{}, err
	}
	people, err := readIfAllowed(r, d.ops.Users.List, none)
	if err != nil {
		return page{}, err
	}
	view, err := read(r, d.ops.Tools.List, operation.ToolsQuery{})
	if err != nil {
		return page{}, err
	}
	settings, err := readIfAllowed(r, d.ops.Models.Settings, none)
	if err != nil {
		return page{}, err
	}
	var all []organization
	for _, one := range stored {
		shown := organization{Organization: one}
		for _, person := range people {
			if person.Memberships.Has(one.Name) {
				shown.members = append(shown.members, person)
			}
		}
		for _, server := range view.Servers() {
			if slices.Contains(server.Entry.Organizations, one.Name) {
				shown.opens = append(shown.opens, server.Name)
			}
		}
		for _, model := range settings.Models {
			if slices.Contains(model.Organizations, one.Name) {
				shown.opens = append(shown.opens, "the model "+model.ID)
			}
		}
		all = append(all, shown)
	}
	return page{title: "Organizations", body: organizationsPage(all), watch: []*wake.Signal{d.ops.Changes.Access, d.ops.Changes.Models}}, nil
}

// organizationsField reads the names in a form's field "organizations". It
// returns nil, which means everyone, if there are none.
func organizationsField(r request) []string {
	names := strings.Fields(strings.ReplaceAll(r.field("organizations"), ",", " "))
	if len(names) == 0 {
		return nil
	}
	return names
}
