package web

import (
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/sources"
)

// A workspaceTab is one view of a workspace.
type workspaceTab struct {
	name string
	load func(*dashboard, request, workspace.Workspace) (templ.Component, error)
}

var workspaceTabs = []workspaceTab{
	{name: "log", load: (*dashboard).workspaceLog},
	{name: "changes", load: (*dashboard).workspaceDiff},
	{name: terminalTab, load: (*dashboard).workspaceTerminal},
	{name: "ports", load: (*dashboard).workspacePorts},
	{name: "context", load: (*dashboard).workspaceContext},
}

type workspaceDetail struct {
	workspace.Workspace
	tab     string
	content templ.Component
	servers []gateway.Status
}

func workspaceInPath(r request) operation.InWorkspace {
	return operation.InWorkspace{Workspace: r.PathValue("name")}
}

func sourceInForm(r request) operation.SourcePath {
	return operation.SourcePath{InProject: operation.InProject{Workspace: r.PathValue("name")}, Path: r.field("path")}
}

func (d *dashboard) workspaceRoutes() {
	ops := d.ops.Workspaces
	d.page("/workspaces", ops.List.Declaration, func(r request) (page, error) {
		all, err := read(r, ops.List, none)
		if err != nil {
			return page{}, err
		}
		templates, err := readIfAllowed(r, d.ops.Templates.List, none)
		return page{title: "Workspaces", body: workspacesPage(all, templates), watch: []*wake.Signal{d.ops.Changes.Workspaces}}, err
	})
	d.page("/workspaces/{name}", ops.Get.Declaration, d.workspacePage)
	d.action("/workspaces", ops.Create.Declaration, d.createWorkspace)
	d.action("/workspaces/{name}/start", ops.Start.Declaration, func(r request) (outcome, error) {
		return outcome{}, doUntilUnderWay(r, ops.Start, workspaceInPath(r))
	})
	form(d, "/workspaces/{name}/stop", ops.Stop, "", workspaceInPath)
	d.action("/workspaces/{name}/fetch", ops.Fetch.Declaration, d.fetchIntoWorkspace)
	d.action("/workspaces/{name}/delete", ops.Delete.Declaration, func(r request) (outcome, error) {
		_, err := do(r, ops.Delete, operation.DeleteWorkspace{InWorkspace: workspaceInPath(r), Force: r.isChecked("force")})
		return outcome{Location: "/workspaces"}, err
	})
	form(d, "/workspaces/{name}/sources/add", d.ops.Context.AddSource, "", sourceInForm)
	form(d, "/workspaces/{name}/sources/remove", d.ops.Context.RemoveSource, "", sourceInForm)
}

// doUntilUnderWay starts a workspace without waiting until it is ready, since
// its page shows the rest.
func doUntilUnderWay[In any](r request, op operation.Op[In, workspace.Workspace], in In) error {
	r.caller.Impatient = true
	_, err := do(r, op, in)
	return err
}

func (d *dashboard) createWorkspace(r request) (outcome, error) {
	in := operation.NewWorkspace{Name: r.field("name"), Template: r.field("template"), Parameters: map[string]wire.Raw{}}
	for field := range r.PostForm {
		if name, isParameter := strings.CutPrefix(field, "."); isParameter && r.field(field) != "" {
			in.Parameters[name] = wire.Quote(r.field(field))
		}
	}
	return outcome{Location: pick(in.Name == "", "", at("workspaces", in.Name))}, doUntilUnderWay(r, d.ops.Workspaces.Create, in)
}

func (d *dashboard) workspacePage(r request) (page, error) {
	w, err := read(r, d.ops.Workspaces.Get, workspaceInPath(r))
	if err != nil {
		return page{}, err
	}
	tab := workspaceTabs[max(0, slices.IndexFunc(workspaceTabs, func(t workspaceTab) bool { return t.name == r.field("tab") }))]
	detail := workspaceDetail{Workspace: w, tab: tab.name}
	if detail.content, err = tab.load(d, r, w); err != nil {
		detail.content = unavailable(explain(err))
	}
	detail.servers, err = readIfAllowed(r, d.ops.Workspaces.Servers, workspaceInPath(r))
	watch := []*wake.Signal{d.ops.Changes.Workspaces, d.ops.Changes.WorkspaceLogs}
	return page{title: w.Name, body: workspacePage(detail), polls: tab.name != "log", watch: watch, inlineStyles: tab.name == terminalTab}, err
}

func (d *dashboard) workspaceLog(r request, _ workspace.Workspace) (templ.Component, error) {
	lines, err := read(r, d.ops.Workspaces.Logs, operation.LogQuery{InWorkspace: workspaceInPath(r), Limit: logTail})
	return workspaceLog(lines), err
}

func (d *dashboard) workspaceDiff(r request, w workspace.Workspace) (templ.Component, error) {
	diff, err := read(r, d.ops.Files.Diff, operation.DiffFiles{InWorkspace: workspaceInPath(r)})
	if err != nil {
		return nil, err
	}
	// A comment on a line goes to the newest chat that works here.
	chats, err := readIfAllowed(r, d.ops.Chats.List, chat.Filter{Limit: chat.MaxPage})
	chatID := ""
	if i := slices.IndexFunc(chats.Chats, func(c chat.Chat) bool { return c.WorkspaceID == w.ID }); i >= 0 {
		chatID = chats.Chats[i].ID
	}
	page := link(at("workspaces", w.Name), "tab", "changes")
	return changes(newChangeView(chat.Work{Diff: diff}.Patch(), page, r.FormValue("file"), chatID)), err
}

// A contextSource is a place to look, with what was found there.
type contextSource struct {
	sources.Source
	resources []sources.Resource
}

func (d *dashboard) workspaceContext(r request, w workspace.Workspace) (templ.Component, error) {
	in := operation.InProject(workspaceInPath(r))
	places, err := read(r, d.ops.Context.Sources, in)
	if err != nil {
		return nil, err
	}
	snapshot, err := read(r, d.ops.Context.Snapshot, in)
	if err != nil {
		return nil, err
	}
	found := map[string][]sources.Resource{}
	for _, resource := range snapshot.Resources {
		found[resource.SourcePath] = append(found[resource.SourcePath], resource)
	}
	var all []contextSource
	for _, place := range places {
		all = append(all, contextSource{Source: place, resources: found[place.Path]})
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

// describeSandbox names a workspace's layer, and what that leaves open.
func describeSandbox(s *store.Sandbox) string {
	if len(s.Open) == 0 {
		return "Sandbox: " + s.Layer + "."
	}
	return "Sandbox: " + s.Layer + ". In it, " + strings.Join(s.Open, "; ") + "."
}
