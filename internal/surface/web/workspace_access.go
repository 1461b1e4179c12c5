package web

import (
	"fmt"
	"strings"

	"github.com/a-h/templ"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/workspace"
)

// terminalTab is the one tab whose content belongs to the browser, and so is no live region.
const terminalTab = "terminal"

func (d *dashboard) workspaceTerminal(r request, w workspace.Workspace) (templ.Component, error) {
	if err := d.ops.Processes.Attach.Admit(r.caller); err != nil {
		return nil, err
	}
	if w.State != workspace.Running {
		return nil, fault.Conflict.Errorf("the workspace is %s, so open this tab again once it is running", w.State)
	}
	return workspaceTerminal(w), nil
}

func (d *dashboard) workspacePorts(r request, w workspace.Workspace) (templ.Component, error) {
	list, err := read(r, d.ops.Processes.Ports, workspaceInPath(r))
	return workspacePorts(w, list.Ports), err
}

// forwardCommand is how a person opens a port. The dashboard does not serve it,
// because a workspace's page on the dashboard's origin could act as the viewer.
func forwardCommand(w workspace.Workspace, p workspace.Port) string {
	return fmt.Sprintf("patchbay workspaces forward %s %d:0", w.Name, p.Port)
}

func (d *dashboard) fetchIntoWorkspace(r request) (outcome, error) {
	fetched, err := do(r, d.ops.Workspaces.Fetch, workspaceInPath(r))
	notice := pick(len(fetched.Updated) == 0, "Already up to date.", "Fetched "+count(len(fetched.Updated), "update")+".")
	return outcome{Notice: strings.TrimSpace(notice + " " + fetched.Warning)}, err
}
