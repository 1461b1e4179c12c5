package workspace

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/patchbay/patchbay/internal/store"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

func (js *jobs) start(ctx context.Context, w *store.Workspace) error {
	spec := specOf(*w)
	d, err := js.drivers.of(spec)
	if err != nil {
		return err
	}
	js.records.appendLog(ctx, w.ID, "Starting with the "+spec.Template.Driver+" driver")
	if err := js.endProcesses(ctx, *w); err != nil {
		return err
	}
	if sandboxer, ok := d.(Sandboxer); ok {
		if err := js.recordSandbox(ctx, w, sandboxer.Sandbox(spec.Template)); err != nil {
			return err
		}
	}
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := d.Start(starting, spec); err != nil {
		return err
	}
	if err := js.configure(ctx, w); err != nil {
		return err
	}
	if w.Plan.Repo != "" && !w.Status.Cloned {
		clone, err := js.git.clone(ctx, *w)
		if err != nil {
			return err
		}
		if err := js.record(ctx, w, func(w *store.Workspace) {
			w.Status.Cloned, w.Status.Base, w.Status.LeftBehind = true, clone.base, clone.leftBehind
		}); err != nil {
			return err
		}
	}
	if strings.TrimSpace(spec.Template.Setup) != "" && !w.Status.SetUp {
		if err := js.setUp(ctx, *w, spec.Template.Setup); err != nil {
			return err
		}
		return js.record(ctx, w, func(w *store.Workspace) { w.Status.SetUp = true })
	}
	return nil
}

// recordSandbox puts what confines a workspace into its status and its log.
func (js *jobs) recordSandbox(ctx context.Context, w *store.Workspace, sandbox store.Sandbox) error {
	lines := append([]string{"Sandbox: " + sandbox.Layer}, sandbox.Open...)
	js.records.appendLog(ctx, w.ID, strings.Join(lines, "\nIn it, "))
	return js.record(ctx, w, func(w *store.Workspace) { w.Status.Sandbox = &sandbox })
}

// configure gives a new agent the workspace's environment, with a new token.
func (js *jobs) configure(ctx context.Context, w *store.Workspace) error {
	client := js.agents.of(*w)
	info, err := client.GetInfo(ctx, &agentv1.GetInfoRequest{})
	if err != nil {
		return err
	}
	secret, _, err := js.auth.Issue(ctx, store.Token{UserID: w.OwnerID, Name: "workspace " + w.Name, Scope: w.Plan.Scope})
	if err != nil {
		return err
	}
	author, err := js.git.authorOf(ctx, *w, "")
	if err != nil {
		return err
	}
	env, err := js.prepareHome(ctx, *w, author)
	if err != nil {
		return err
	}
	env["EMAIL"] = author.Email
	for name, value := range specOf(*w).Template.Env {
		env[name] = string(value)
	}
	for name, value := range w.Plan.Parameters {
		env["PARAM_"+strings.ToUpper(name)] = value
	}
	env[tokenVariable] = secret
	if _, err := client.SetEnvironment(ctx, &agentv1.SetEnvironmentRequest{Env: env}); err != nil {
		return err
	}
	return js.record(ctx, w, func(w *store.Workspace) { w.Status.Directory = info.Directory })
}

func (js *jobs) setUp(ctx context.Context, w store.Workspace, script string) error {
	js.records.appendLog(ctx, w.ID, "Running the setup script")
	var partial string
	command := &agentv1.Command{Argv: []string{"sh", "-ec", strings.ReplaceAll(script, "\r\n", "\n")}}
	result, err := runToEnd(ctx, js.agents.of(w), command, setupTimeout, func(text string) {
		text = partial + text
		end := strings.LastIndexAny(text, "\r\n") + 1
		if len(text)-end > maxLogLine {
			end = len(text)
		}
		js.records.appendLog(ctx, w.ID, text[:end])
		partial = text[end:]
	})
	js.records.appendLog(ctx, w.ID, partial)
	switch {
	case err != nil:
		return err
	case result.TimedOut:
		return fmt.Errorf("the setup script was still running after %s", setupTimeout)
	case *result.ExitCode != 0:
		tail := result.Output[max(0, len(result.Output)-1000):]
		return fmt.Errorf("the setup script exited with code %d\n%s", *result.ExitCode, strings.ToValidUTF8(tail, ""))
	}
	return nil
}

func (js *jobs) stop(ctx context.Context, w *store.Workspace) error {
	js.records.appendLog(ctx, w.ID, "Stopping")
	unpushed := w.Status.Unpushed
	if unpushed == unchecked {
		unpushed = js.git.describeUnpushed(ctx, *w)
	}
	if err := js.endProcesses(ctx, *w); err != nil {
		return err
	}
	return js.record(ctx, w, func(w *store.Workspace) { w.Status.Unpushed = unpushed })
}

// endProcesses revokes a workspace's token and ends its processes, if it has any.
func (js *jobs) endProcesses(ctx context.Context, w store.Workspace) error {
	defer js.git.removeMirror(w.ID)
	defer js.agents.disconnect(w.ID)
	defer js.records.logRefusals(ctx, w)
	spec := specOf(w)
	d, err := js.drivers.of(spec)
	if err != nil {
		return err
	}
	return errors.Join(js.revokeTokens(ctx, w), d.Stop(ctx, spec))
}

// revokeTokens deletes every token that is bound to a workspace.
func (js *jobs) revokeTokens(ctx context.Context, w store.Workspace) error {
	tokens, err := js.db.Tokens(ctx, w.OwnerID)
	for _, t := range tokens {
		if t.Scope.Workspace == w.ID {
			err = errors.Join(err, js.db.DeleteToken(ctx, t.ID, w.OwnerID))
		}
	}
	return err
}

func (js *jobs) remove(ctx context.Context, w store.Workspace) error {
	spec := specOf(w)
	d, err := js.drivers.of(spec)
	if err != nil {
		return err
	}
	if err = js.endProcesses(ctx, w); err == nil {
		err = d.Delete(ctx, spec)
	}
	if errors.Is(err, errHomeAway) { // It may never come back.
		slog.Warn("a deleted workspace's files stay in the home of a replica that is not running", "workspace", w.ID, "home", spec.Home)
	} else if err != nil {
		return err
	}
	return js.db.DeleteWorkspace(ctx, w.ID)
}
