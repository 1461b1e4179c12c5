package chat

import (
	"cmp"
	"context"
	"os/exec"
	"path/filepath"
	"strings"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

// prepare finds the model, has the chat's workspace running, and decides whether the agent must ask.
func (t *harnessTurn) prepare(ctx context.Context) (err error) {
	t.model, err = t.Models.resolveFor(ctx, t.turn.chat)
	if err != nil {
		return err
	} else if t.model.Harness == nil {
		return fault.Conflict.Errorf("the model %q no longer has a harness; send a message to go on without one", t.model.id)
	}
	caller, err := callerOf(ctx, t.Workspaces.Tools.DB, t.turn.chat)
	if err != nil {
		return err
	}
	// The agent has a shell, so it must not give a chat more than workspace_exec would.
	roster := t.Workspaces.Tools.Gateway.Fleet.Roster()
	decision := access.Decide(caller.Identity, access.Use, access.Operation{
		Policy:    roster.Policy,
		Tool:      "workspace_exec",
		ToolIsOn:  roster.Config.HasBuiltins("workspaces"),
		Arguments: wire.Marshal(workspace.Command{Command: strings.Join(acp.Argv(*t.model.Harness), " ")}),
	})
	if decision.Effect == access.Deny {
		return fault.Forbidden.Errorf("%s runs commands in a workspace, which this chat may not: %w", t.title(), decision.Reason)
	}
	if err := t.startWorkspace(ctx); err != nil {
		return err
	}
	// The chat may have another workspace by now, and a caller is bound to one.
	caller, err = callerOf(ctx, t.Workspaces.Tools.DB, t.turn.chat)
	if err != nil {
		return err
	}
	t.workspace, err = t.Workspaces.Service.Records.Get(ctx, caller.Identity, t.turn.chat.WorkspaceID)
	t.mustAsk = t.workspace.Unconfined != "" || decision.Effect == access.Ask
	t.ownerMayAnswer = decision.SelfApproved
	t.Workspaces.Tools.awaitProject(ctx, t.turn.chat)
	return err
}

// startWorkspace starts the chat's workspace, or creates one if it has none.
func (t *harnessTurn) startWorkspace(ctx context.Context) error {
	if t.turn.chat.WorkspaceID == "" {
		created := t.Workspaces.Tools.createWorkspace(ctx, t.turn.chat, func(approval string) {
			_ = t.turn.Commit(ctx, func(e *store.ChatEdit) { setApproval(e, approval) }) // The next commit meets the same failure.
		})
		if err := t.turn.Commit(ctx, func(e *store.ChatEdit) {
			adoptWorkspace(e, created.Workspace)
			setApproval(e, "")
		}); err != nil {
			return err
		}
		if created.IsError {
			return cmp.Or(ctx.Err(), fault.Conflict.Errorf("%s needs a workspace, and none could be created: %s", t.title(), created.Text))
		}
	}
	_, err := t.Workspaces.Context(ctx, t.turn.chat)
	switch {
	case err == nil || ctx.Err() != nil:
		return ctx.Err()
	case fault.KindOf(err) != fault.NotFound || t.turn.chat.Scope.Workspace != "":
		return fault.Conflict.Errorf("the chat's workspace cannot be used: %w", err)
	}
	if err := t.turn.Commit(ctx, forgetWorkspace); err != nil {
		return err
	}
	return t.startWorkspace(ctx)
}

// explainStart says why the agent could not be started in its workspace.
func (t *harnessTurn) explainStart(err error) error {
	harness := *t.model.Harness
	program := acp.Argv(harness)[0]
	isMissing := strings.Contains(err.Error(), "executable file not found") || strings.Contains(err.Error(), "no such file")
	isDenied := strings.Contains(err.Error(), "permission denied") || strings.Contains(err.Error(), "operation not permitted")
	switch installed := installedAt(program); {
	case connect.CodeOf(err) == connect.CodeUnimplemented:
		return fault.Conflict.Errorf("the workspace %q was started by an older Patchbay; stop it, and send a message", t.workspace.Name)
	case (isMissing || isDenied) && t.workspace.Driver == "local" && installed != "":
		return fault.Conflict.Errorf("%s is installed as %s, but the workspace %q cannot reach it; "+
			`its template must keep it on the PATH, and list the folder that it is installed in under "read"`, program, installed, t.workspace.Name)
	case !isMissing:
		return fault.Conflict.Errorf("%s could not be started: %w", t.title(), t.Workspaces.Service.Agents.Error(err))
	}
	where := "in the template's image or setup script"
	if t.workspace.Driver == "local" {
		where = "on the daemon's machine"
	}
	advice := "install it " + where
	if command := acp.InstallCommand(harness); command != "" {
		advice += " with `" + command + "`"
	}
	return fault.Conflict.Errorf("%s is not on the PATH of the workspace %q; %s", program, t.workspace.Name, advice)
}

// installedAt returns the file that a program's name leads to on the daemon's machine, or "".
func installedAt(program string) string {
	path, err := exec.LookPath(program)
	if err != nil || !filepath.IsAbs(path) {
		return ""
	}
	path, _ = filepath.EvalSymlinks(path) // LookPath has just followed them.
	return path
}

// harnessWarning says how to install a harness that local workspaces would not find, and is empty if they would.
func (m *Models) harnessWarning(harness *config.Harness) string {
	if harness == nil || !m.LocalWorkspaces {
		return ""
	}
	program := acp.Argv(*harness)[0]
	// A relative path leads into the workspace, which cannot be checked from here.
	isRelative := filepath.Base(program) != program && !filepath.IsAbs(program)
	if isRelative || installedAt(program) != "" {
		return ""
	}
	problem := program + " is not on the daemon's PATH, which local workspaces get"
	if command := acp.InstallCommand(*harness); command != "" {
		problem += "; install it with `" + command + "`"
	}
	return problem
}
