package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// A Request asks for a new workspace.
type Request struct {
	// Name is made up if it is empty.
	Name string
	// Template is by default git if there is a parameter repo, and else scratch.
	Template   string
	Parameters map[string]config.Text
	// Project is the directory of a local `patchbay mcp`, which the caller may clone.
	Project string
	// Author is what git is configured with where the caller is, if they say.
	Author store.Author
}

// Progress receives text about work that is under way. It may be nil.
type Progress func(text string)

// Create makes a workspace and waits until it is running. If ctx ends first, the
// workspace goes on starting. One that fails is kept, for its log.
func (l *Lifecycle) Create(ctx context.Context, c *auth.Identity, req Request, progress Progress) (Workspace, error) {
	w, err := l.plan(ctx, c, req)
	if err != nil {
		return Workspace{}, err
	}
	err = l.jobs.create(ctx, &w)
	if errors.Is(err, store.ErrExists) {
		return Workspace{}, fault.Conflict.Errorf("you already have a workspace named %q: use it, delete it or choose another name", w.Name)
	} else if err != nil {
		return Workspace{}, err
	}
	return l.await(ctx, w, Running, 0, progress)
}

// plan checks a request, and turns it into a record.
func (l *Lifecycle) plan(ctx context.Context, c *auth.Identity, req Request) (store.Workspace, error) {
	w := store.Workspace{ID: store.NewID("ws"), OwnerID: c.UserID, State: Starting}
	if err := access.Require(c, access.Use, access.NewWorkspace{}); err != nil {
		return w, err
	}
	if req.Template == "" && req.Parameters["repo"] != "" {
		req.Template = "git"
	}
	t, err := l.templates.find(ctx, c, cmp.Or(req.Template, "scratch"))
	if err != nil {
		return w, err
	}
	if t.held {
		return w, fault.Forbidden.Errorf("the template %q is new or changed in %s: an admin must check it there and run `patchbay templates approve %[1]s`",
			t.name, l.config().Path)
	}
	w.Name = cmp.Or(req.Name, strings.TrimRight(t.name[:min(len(t.name), 50)], "-")+"-"+w.ID[len(w.ID)-4:])
	if slug, err := config.Slug(w.Name); err != nil || slug != w.Name {
		return w, fault.Invalid.Errorf("the name %q must be 1 to 63 of a-z, 0-9 and inner hyphens, such as %q", w.Name, cmp.Or(slug, "fix-login"))
	}
	w.Status.Unconfined, err = l.drivers.checkConfinement(ctx, t.Driver)
	if err != nil {
		return w, err
	}

	w.Plan = store.WorkspacePlan{Organization: t.Organization, Template: t.name, Secret: rand.Text(), Scope: c.Scope, Author: req.Author}
	w.Plan.Scope.Agent, w.Plan.Scope.Workspace = true, w.ID
	if t.Driver != "kubernetes" {
		w.Plan.Home = l.home
	}
	w.Plan.Definition, err = json.Marshal(t.Template)
	if err != nil {
		return w, err
	}
	_, offersDirty := t.Parameters[dirtyParameter]
	if !offersDirty && req.Parameters[dirtyParameter] != "" {
		// Every template takes it, from a caller who could clone the repository's path anyway.
		t.Parameters = maps.Collect(maps.All(t.Parameters))
		t.Parameters[dirtyParameter] = config.Parameter{Type: "boolean"}
	}
	w.Plan.Parameters, err = t.bind(req.Parameters)
	if err != nil {
		return w, err
	}
	w.Plan.Ref = cmp.Or(w.Plan.Parameters["ref"], t.Ref)
	if err := checkRef(w.Plan.Ref); err != nil {
		return w, err
	}
	// An admin wrote the template, with its defaults and options.
	repo, p := cmp.Or(w.Plan.Parameters["repo"], t.Repo), t.Parameters["repo"]
	if repo == t.Repo || len(p.Options) > 0 || p.Default != nil && repo == string(*p.Default) {
		w.Plan.Repo, err = resolveRepo(repo, t.dir)
	} else {
		w.Plan.Repo, err = resolveRepoFor(c, repo, req.Project)
	}
	if err != nil || w.Plan.Parameters[dirtyParameter] != "true" {
		return w, err
	}
	if w.Plan.Repo == "" || protocol(w.Plan.Repo) != "file" {
		return w, fault.Invalid.Errorf("dirty needs a repo that is a path on the daemon's machine, such as --repo . (a URL has no uncommitted changes)")
	}
	if _, err := resolveRepoFor(c, w.Plan.Repo, req.Project); err != nil && !offersDirty {
		return w, fault.Forbidden.Errorf("the uncommitted changes in the repository of the template %q are not yours to read: "+
			"an admin can allow it by giving the template a parameter dirty", t.name)
	}
	return w, nil
}

// bind checks the values given for a template's parameters, and adds the defaults.
func (t template) bind(given map[string]config.Text) (map[string]string, error) {
	names := slices.Sorted(maps.Keys(t.Parameters))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(names, name) {
			return nil, fault.Invalid.Errorf("the template %q has no parameter %q, only %q%s", t.name, name, names, spell.Hint(name, slices.Values(names)))
		}
	}
	values := map[string]string{}
	for _, name := range names {
		p, value := t.Parameters[name], given[name]
		if value == "" {
			if p.Default == nil {
				return nil, fault.Invalid.Errorf("%s", strings.TrimSpace("the template "+t.name+" needs the parameter "+name+". "+p.Description))
			}
			value = *p.Default
		}
		if err := p.Accept(value); err != nil {
			return nil, fault.Invalid.Errorf("parameter %s: %w", name, err)
		}
		values[name] = string(value)
	}
	return values, nil
}
