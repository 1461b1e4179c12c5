package web

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/project"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/sources"
)

// A workspaceTab is one view of a workspace, which shows what a tool would.
type workspaceTab struct {
	name, tool string
	load       func(*dashboard, request, workspace.Workspace) (templ.Component, error)
}

var workspaceTabs = []workspaceTab{
	{"log", "workspace_logs", (*dashboard).workspaceLog},
	{"changes", "workspace_diff", (*dashboard).workspaceDiff},
	{"context", "get_context", (*dashboard).workspaceContext},
}

type workspaceDetail struct {
	workspace.Workspace
	tab     string
	content templ.Component
	servers []gateway.Status
}

func (d *dashboard) workspaceRoutes() {
	d.page("/workspaces", auth.Read, func(r request) (page, error) {
		all, err := d.Workspaces.Records.List(r.Context(), r.by)
		templates, other := d.Workspaces.Templates.List(r.Context(), r.by)
		return page{title: "Workspaces", body: workspacesPage(all, templates), watch: []*wake.Signal{d.Workspaces.Records.Changed()}},
			cmp.Or(d.Gateway.Permit(r.by, "list_workspaces"), err, other)
	})
	d.page("/workspaces/{name}", auth.Read, d.workspacePage)
	d.action("/workspaces", auth.Use, d.createWorkspace)
	change := func(verb, tool string, o outcome, do func(ctx context.Context, r request, name string) error) {
		d.action("/workspaces/{name}/"+verb, auth.Use, func(r request) (outcome, error) {
			name := r.PathValue("name")
			arguments := wire.Object{argument("workspace", name)}
			if path := r.field("path"); path != "" {
				arguments = append(arguments, argument("path", path))
			}
			if r.field("force") != "" {
				arguments = append(arguments, argument("force", true))
			}
			return o, d.guard(r, tool, arguments, func(ctx context.Context) error { return do(ctx, r, name) })
		})
	}
	change("start", "start_workspace", outcome{}, func(ctx context.Context, r request, name string) error {
		return untilUnderWay(ctx, func(ctx context.Context, p workspace.Progress) error {
			return errorOf(d.Workspaces.Lifecycle.Start(ctx, r.by, name, p))
		})
	})
	change("stop", "stop_workspace", outcome{}, func(ctx context.Context, r request, name string) error {
		return errorOf(d.Workspaces.Lifecycle.Stop(ctx, r.by, name))
	})
	change("delete", "delete_workspace", outcome{Location: "/workspaces"}, func(ctx context.Context, r request, name string) error {
		return d.Workspaces.Lifecycle.Delete(ctx, r.by, name, r.field("force") != "")
	})
	source := func(verb string, do func(ctx context.Context, c project.Context, path string) error) {
		change("sources/"+verb, "workspace_write_file", outcome{}, func(ctx context.Context, r request, name string) error {
			c, err := d.Projects.Open(ctx, r.caller(), name)
			if err != nil {
				return err
			}
			return do(ctx, c, r.field("path"))
		})
	}
	source("add", func(ctx context.Context, c project.Context, path string) error { return errorOf(c.Add(ctx, path)) })
	source("remove", func(ctx context.Context, c project.Context, path string) error { return c.Remove(ctx, path) })
}

// untilUnderWay stops waiting for a workspace at its first line of progress,
// since its page shows the rest.
func untilUnderWay(ctx context.Context, start func(context.Context, workspace.Progress) error) error {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	if err := start(waiting, func(string) { stop() }); ctx.Err() != nil || !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (d *dashboard) createWorkspace(r request) (outcome, error) {
	req := workspace.Request{Name: r.field("name"), Template: r.field("template"), Parameters: map[string]config.Text{}}
	for field := range r.PostForm {
		if name, ok := strings.CutPrefix(field, "."); ok && r.field(field) != "" {
			req.Parameters[name] = config.Text(r.field(field))
		}
	}
	arguments := wire.Object{argument("name", req.Name), argument("template", req.Template), argument("parameters", req.Parameters)}
	return outcome{Location: pick(req.Name == "", "", at("workspaces", req.Name))}, d.guard(r, "create_workspace", arguments, func(ctx context.Context) error {
		return untilUnderWay(ctx, func(ctx context.Context, p workspace.Progress) error {
			return errorOf(d.Workspaces.Lifecycle.Create(ctx, r.by, req, p))
		})
	})
}

func (d *dashboard) workspacePage(r request) (page, error) {
	w, err := d.Workspaces.Records.Get(r.Context(), r.by, r.PathValue("name"))
	if err = cmp.Or(d.Gateway.Permit(r.by, "get_workspace"), err); err != nil {
		return page{}, err
	}
	tab := workspaceTabs[0]
	for _, t := range workspaceTabs {
		tab = pick(t.name == r.field("tab"), t, tab)
	}
	detail := workspaceDetail{Workspace: w, tab: tab.name}
	if err = d.Gateway.Permit(r.by, tab.tool); err == nil {
		detail.content, err = tab.load(d, r, w)
	}
	if err != nil {
		detail.content = unavailable(explain(err))
	}
	detail.servers, err = d.Projects.Servers(r.Context(), r.caller(), w.ID)
	return page{title: w.Name, body: workspacePage(detail), polls: tab.name != "log",
		watch: []*wake.Signal{d.Workspaces.Records.Changed(), d.Workspaces.Records.Logged()}}, err
}

func (d *dashboard) workspaceLog(r request, w workspace.Workspace) (templ.Component, error) {
	lines, err := d.Workspaces.Records.Logs(r.Context(), r.by, w.ID, 0, logTail)
	return workspaceLog(lines), err
}

func (d *dashboard) workspaceDiff(r request, w workspace.Workspace) (templ.Component, error) {
	changes, err := d.Workspaces.Git.Diff(r.Context(), r.by, w.ID)
	patch := changes.Diff
	if changes.Encoding == "base64" {
		decoded, _ := base64.StdEncoding.DecodeString(patch) // The service encoded it.
		patch = strings.ToValidUTF8(string(decoded), "\ufffd")
	}
	return workspaceDiff(w, patch), err
}

// A contextSource is a place to look, with what was found there.
type contextSource struct {
	sources.Source
	resources []sources.Resource
}

func (d *dashboard) workspaceContext(r request, w workspace.Workspace) (templ.Component, error) {
	c, err := d.Projects.Open(r.Context(), r.caller(), w.ID)
	if err != nil {
		return nil, err
	}
	places, err := c.Sources(r.Context())
	if err != nil {
		return nil, err
	}
	snapshot, err := c.Snapshot(r.Context(), false)
	if err != nil {
		return nil, err
	}
	found := map[string][]sources.Resource{}
	for _, resource := range snapshot.Resources {
		found[resource.SourcePath] = append(found[resource.SourcePath], resource)
	}
	var all []contextSource
	for _, place := range places {
		all = append(all, contextSource{place, found[place.Path]})
	}
	return workspaceContext(w, snapshot.Error, all), nil
}

// relative shortens a path within a workspace's directory.
func relative(w workspace.Workspace, path string) string {
	return pick(path == w.Directory, "The working directory", strings.TrimPrefix(path, w.Directory+"/"))
}

func templateOptions(all []workspace.Template) (options []option) {
	for _, t := range all {
		options = append(options, option{templateName(all, t), templateName(all, t)})
	}
	return options
}

// templateName has the organization only if another has a template of that name.
func templateName(all []workspace.Template, t workspace.Template) string {
	taken := slices.ContainsFunc(all, func(u workspace.Template) bool { return u.Name == t.Name && u.Organization != t.Organization })
	return pick(taken, t.Organization+"/"+t.Name, t.Name)
}

func parameterInput(p workspace.Parameter) input {
	in := input{name: "." + p.Name, label: p.Name, placeholder: p.Default, help: p.Description, required: p.Required}
	if choices := pick(p.Type == "boolean", []string{"true", "false"}, p.Options); len(choices) > 0 {
		in.options, in.value = append([]option{{}}, optionsOf(choices...)...), p.Default
	}
	return in
}
