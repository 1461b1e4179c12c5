package workspace

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// Templates joins the built-in templates with those of the configuration file
// and of the database. It reads all three afresh each time.
type Templates struct {
	db     *store.DB
	config func() *config.Config
	// review says that a template which changes in the file waits for approval.
	review bool
}

// A Template is what a user sees of one. The values of its environment are left out.
type Template struct {
	Name         string `json:"name"`
	Organization string `json:"organization"`
	// Source is builtin, config or api.
	Source string `json:"source"`
	// Held says that it changed in the configuration file, and awaits approval.
	Held        bool                         `json:"held,omitempty"`
	Description string                       `json:"description,omitempty"`
	Driver      string                       `json:"driver"`
	Image       string                       `json:"image,omitempty"`
	Repo        string                       `json:"repo,omitempty"`
	Ref         string                       `json:"ref,omitempty"`
	Setup       string                       `json:"setup,omitempty"`
	Env         []string                     `json:"env,omitempty"`
	Read        []string                     `json:"read,omitempty"`
	Copy        []string                     `json:"copy,omitempty"`
	Caches      map[string]config.CachePlace `json:"caches,omitempty"`
	Egress      []string                     `json:"egress,omitzero"`
	Network     string                       `json:"network,omitempty"`
	IdleStop    string                       `json:"idle_stop,omitempty"`
	Parameters  []Parameter                  `json:"parameters"`
}

// A Parameter is what a user sees of one.
type Parameter struct {
	Name        string   `json:"name"`
	Type        string   `json:"type"`
	Description string   `json:"description,omitempty"`
	Required    bool     `json:"required"`
	Default     string   `json:"default,omitempty"`
	Options     []string `json:"options,omitempty"`
}

// template is a definition with its defaults filled in, and where it came from.
type template struct {
	config.Template
	name, source string
	// dir is what a relative repo is relative to.
	dir  string
	held bool
}

// visibleTo returns those of the caller's organizations, or all for an admin.
func (ts *Templates) visibleTo(ctx context.Context, c *auth.Identity) ([]template, error) {
	orgs, err := ts.db.OrganizationsOf(ctx, c.UserID)
	if err != nil {
		return nil, err
	}
	stored, err := ts.db.Templates(ctx)
	if err != nil {
		return nil, err
	}
	var all []template
	if len(orgs) > 0 {
		for name, t := range config.BuiltinTemplates() {
			t.Organization = orgs[0].Name
			all = append(all, template{Template: t, name: name, source: "builtin"})
		}
	}
	file := ts.FromFile()
	held, err := file.HeldNames(ctx)
	if err != nil {
		return nil, err
	}
	for name, t := range file.Entries {
		t.Organization = cmp.Or(t.Organization, auth.DefaultOrganization)
		all = append(all, template{Template: t, name: name, source: "config", dir: filepath.Dir(file.File), held: slices.Contains(held, name)})
	}
	for _, row := range stored {
		t := template{name: row.Name, source: "api"}
		if err := json.Unmarshal(row.Definition, &t.Template); err != nil {
			return nil, err
		}
		t.Organization = row.Organization
		all = append(all, t)
	}
	all = slices.DeleteFunc(all, func(t template) bool {
		return !access.Can(c, access.Read, access.Template{Organization: t.Organization, Memberships: orgs})
	})
	for i := range all {
		all[i].Driver = cmp.Or(all[i].Driver, config.Drivers[0])
	}
	slices.SortStableFunc(all, func(a, b template) int { return cmp.Compare(a.name, b.name) })
	return all, nil
}

// find finds NAME or ORGANIZATION/NAME.
func (ts *Templates) find(ctx context.Context, c *auth.Identity, name string) (template, error) {
	found, err := ts.matching(ctx, c, name)
	switch {
	case err != nil:
		return template{}, err
	case len(found) == 1:
		return found[0], nil
	case found[0].Organization == found[1].Organization:
		return template{}, fault.Conflict.Errorf("the template %q is both in %s and in the database: an admin must remove one", name, ts.config().Path)
	}
	return template{}, fault.Invalid.Errorf("several organizations have a template %q: name one, as in %q", name, found[0].Organization+"/"+name)
}

// matching returns at least one template, or an error.
func (ts *Templates) matching(ctx context.Context, c *auth.Identity, name string) ([]template, error) {
	all, err := ts.visibleTo(ctx, c)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, fault.Forbidden.Errorf("templates belong to organizations, and you are in none: ask an admin to add you to one")
	}
	var found []template
	var names []string
	for _, t := range all {
		names = append(names, t.name)
		if name == t.name || name == t.Organization+"/"+t.name {
			found = append(found, t)
		}
	}
	if len(found) == 0 {
		return nil, fault.NotFound.Errorf("template %q not found; there are: %s", name, strings.Join(names, ", "))
	}
	return found, nil
}

// List lists the templates that the caller may use, by name.
func (ts *Templates) List(ctx context.Context, c *auth.Identity) ([]Template, error) {
	all, err := ts.visibleTo(ctx, c)
	list := []Template{}
	for _, t := range all {
		list = append(list, t.view())
	}
	return list, err
}

// Get returns the template NAME or ORGANIZATION/NAME.
func (ts *Templates) Get(ctx context.Context, c *auth.Identity, name string) (Template, error) {
	t, err := ts.find(ctx, c, name)
	return t.view(), err
}

// Put adds or replaces a template. Existing workspaces keep the old one.
func (ts *Templates) Put(ctx context.Context, c *auth.Identity, name string, t config.Template) (Template, error) {
	t.Organization = cmp.Or(t.Organization, auth.DefaultOrganization)
	if err := t.Check(name); err != nil {
		return Template{}, fault.Invalid.Errorf("%w", err)
	}
	if _, err := resolveRepo(t.Repo, ""); err != nil {
		return Template{}, err
	}
	cfg := ts.config()
	if other, ok := cfg.Templates[name]; ok && cmp.Or(other.Organization, auth.DefaultOrganization) == t.Organization {
		return Template{}, fault.Conflict.Errorf("the template %q is defined in %s: change it there", name, cfg.Path)
	}
	definition, err := json.Marshal(t)
	if err != nil {
		return Template{}, err
	}
	err = ts.db.PutTemplate(ctx, store.Template{Organization: t.Organization, Name: name, Definition: definition})
	if errors.Is(err, store.ErrNotFound) {
		return Template{}, fault.Invalid.Errorf("there is no organization %q: see `patchbay orgs list`", t.Organization)
	} else if err != nil {
		return Template{}, err
	}
	return ts.Get(ctx, c, t.Organization+"/"+name)
}

// Delete removes a template that PutTemplate added.
func (ts *Templates) Delete(ctx context.Context, c *auth.Identity, name string) error {
	found, err := ts.matching(ctx, c, name)
	if err != nil {
		return err
	}
	if found[0].source == "builtin" {
		return fault.Conflict.Errorf("the template %q is built in, and cannot be removed", name)
	}
	found = slices.DeleteFunc(found, func(t template) bool { return t.source != "api" })
	switch len(found) {
	case 0:
		return fault.Conflict.Errorf("the template %q is defined in %s: remove it there", name, ts.config().Path)
	case 1:
		return ts.db.DeleteTemplate(ctx, found[0].Organization, found[0].name)
	}
	return fault.Invalid.Errorf("several organizations have a template %q: name one, as in %q", name, found[0].Organization+"/"+name)
}

func (t template) view() Template {
	v := Template{
		Name: t.name, Organization: t.Organization, Source: t.source, Description: t.Description, Driver: t.Driver,
		Held: t.held, Image: t.Image, Network: t.Network, Read: t.Read, Copy: t.Copy, Caches: t.Caches, Egress: t.Egress,
		Repo: withoutPassword(t.Repo), Ref: t.Ref, Setup: t.Setup, Env: slices.Sorted(maps.Keys(t.Env)), Parameters: []Parameter{},
	}
	if t.IdleStop > 0 {
		v.IdleStop = t.IdleStop.String()
	}
	for _, name := range slices.Sorted(maps.Keys(t.Parameters)) {
		p := t.Parameters[name]
		shown := Parameter{Name: name, Type: cmp.Or(p.Type, "string"), Description: p.Description, Required: p.Default == nil}
		if p.Default != nil {
			shown.Default = string(*p.Default)
		}
		for _, option := range p.Options {
			shown.Options = append(shown.Options, string(option))
		}
		v.Parameters = append(v.Parameters, shown)
	}
	return v
}
