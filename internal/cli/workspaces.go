package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/workspace"
)

func workspacesCommand(a *app) *cobra.Command {
	return group("workspaces", "Create sandboxed checkouts, and work in them",
		a.command("list", "List your workspaces", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
			var list api.WorkspaceList
			if err := c.get(ctx, "/workspaces", &list); err != nil {
				return err
			}
			return a.show(list, func() { printWorkspaces(a, list.Workspaces...) })
		}),
		createWorkspaceCommand(a),
		a.command("start WORKSPACE", "Start a workspace, and wait until it is ready", cobra.ExactArgs(1),
			func(ctx context.Context, c *client, args []string) error {
				return a.changeWorkspace(ctx, c, args[0], 0, path("/workspaces/%s/start", args[0]), nil)
			}),
		a.command("stop WORKSPACE", "End a workspace's processes, and keep its files", cobra.ExactArgs(1),
			func(ctx context.Context, c *client, args []string) error {
				return a.changeWorkspace(ctx, c, "", 0, path("/workspaces/%s/stop", args[0]), nil)
			}),
		deleteWorkspaceCommand(a),
		execCommand(a),
		a.shellCommand(),
		sshCommand(a),
		configSSHCommand(a),
		cpCommand(a),
		psCommand(a),
		portsCommand(a),
		forwardCommand(a),
		a.command("diff WORKSPACE [PATH...]", "Print all of a workspace's changes as a patch for git apply", cobra.MinimumNArgs(1), a.diffWorkspace),
		fetchCommand(a),
		pushCommand(a),
		workspaceLogsCommand(a),
		gitCredentialCommand(a),
		allowUnconfinedCommand(a),
	)
}

func printWorkspaces(a *app, workspaces ...workspace.Workspace) {
	if len(workspaces) == 0 {
		a.notef(`You have no workspaces. Make one with "patchbay workspaces create NAME --repo .".`)
		return
	}
	var rows [][]any
	for _, w := range workspaces {
		colors := map[string]color{workspace.Running: green, workspace.Stopped: dim, workspace.Failed: red}
		sandbox, note := cell{text: w.Driver}, w.Error
		if w.Unconfined != "" {
			sandbox = cell{text: "unconfined", color: yellow}
		} else if w.Sandbox != nil {
			sandbox.text += " (" + w.Sandbox.Layer + ")"
		}
		if note == "" && w.Task != nil {
			note = w.Task.State + ": " + w.Task.Summary
		}
		rows = append(rows, []any{w.Name, cell{text: w.State, color: cmp.Or(colors[w.State], yellow)}, w.Template, sandbox, w.Branch, note})
	}
	a.table([]string{"NAME", "STATE", "TEMPLATE", "SANDBOX", "BRANCH", "TASK"}, rows)
}

func createWorkspaceCommand(a *app) *cobra.Command {
	var request api.NewWorkspace
	var repo, ref string
	var parameters []string
	var dirty bool
	cmd := a.command("create [NAME]", "Create a workspace, and wait until it is ready", cobra.MaximumNArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			request.Name, request.Parameters = strings.Join(args, ""), map[string]json.RawMessage{}
			request.Author = configuredAuthor(ctx, c)
			if dirty {
				request.Parameters["dirty"] = json.RawMessage("true")
			}
			for _, parameter := range append([]string{"repo=" + repo, "ref=" + ref}, parameters...) {
				name, value, ok := strings.Cut(parameter, "=")
				if !ok {
					return usagef("--param takes NAME=VALUE, not %q", parameter)
				}
				if name == "repo" {
					value = absoluteRepo(value)
				}
				if value != "" {
					request.Parameters[name] = json.RawMessage(wire.Quote(value))
				}
			}
			return a.changeWorkspace(ctx, c, request.Name, 100, "/workspaces", request)
		})
	cmd.Flags().StringVarP(&request.Template, "template", "t", "", "the `TEMPLATE` (default: git with --repo, else scratch)")
	cmd.Flags().StringVar(&repo, "repo", "", "the `URL` or path to clone")
	cmd.Flags().StringVar(&ref, "ref", "", "the branch, tag or commit to start from")
	cmd.Flags().BoolVar(&dirty, "dirty", false, "bring the repository's uncommitted changes too")
	cmd.Flags().StringArrayVarP(&parameters, "param", "p", nil, "a parameter of the template, as `NAME=VALUE`")
	return cmd
}

// absoluteRepo spells out a path, since the daemon has another working directory.
func absoluteRepo(repo string) string {
	if _, err := os.Stat(repo); err == nil {
		if absolute, err := filepath.Abs(repo); err == nil {
			return absolute
		}
	}
	return repo
}

// changeWorkspace posts a request that waits for a workspace. Meanwhile a
// terminal shows the log of the one named, starting with backlog old lines.
func (a *app) changeWorkspace(ctx context.Context, c *client, name string, backlog int, route string, request any) error {
	var wg sync.WaitGroup
	following, stop := context.WithCancel(ctx)
	if name != "" && terminalWidth(a.stderr) > 0 {
		wg.Go(func() {
			// A new workspace has no log to follow at first.
			for wake.Sleep(following, 200*time.Millisecond) {
				_ = c.followWorkspace(following, name, backlog, func(line store.LogLine) { a.notef("%s", line.Text) })
			}
		})
	}
	var w workspace.Workspace
	err := c.post(ctx, route, request, &w)
	stop()
	wg.Wait()
	if err != nil {
		return err
	}
	if w.LeftBehind != "" && route == "/workspaces" {
		a.notef("%s", strings.Replace(w.LeftBehind, "with dirty", "with --dirty", 1))
	}
	return a.show(w, func() { printWorkspaces(a, w) })
}

func (c *client) followWorkspace(ctx context.Context, name string, backlog int, each func(store.LogLine)) error {
	return c.follow(ctx, path("/workspaces/%s/logs/stream", name)+fmt.Sprint("?limit=", backlog), func(event wire.Event) error {
		var line store.LogLine
		err := json.Unmarshal(event.Data, &line)
		if err == nil {
			each(line)
		}
		return err
	})
}

func deleteWorkspaceCommand(a *app) *cobra.Command {
	var force bool
	cmd := a.command("delete WORKSPACE", "Delete a workspace and its files", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			if err := c.delete(ctx, path("/workspaces/%s", args[0])+fmt.Sprint("?force=", force)); err != nil {
				return err
			}
			a.notef("Deleted %s.", args[0])
			return nil
		})
	cmd.Flags().BoolVarP(&force, "force", "f", false, "delete even if that loses unpushed work")
	return cmd
}

func workspaceLogsCommand(a *app) *cobra.Command {
	var limit int
	var follow bool
	emit := func(line store.LogLine) {
		if a.json {
			a.printLine(line)
		} else {
			a.printf("%s  %s\n", line.At.Local().Format(time.DateTime), line.Text)
		}
	}
	cmd := a.command("logs WORKSPACE", "Show the log of a workspace's starts, stops and setup", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			if follow {
				return c.followWorkspace(ctx, args[0], limit, emit)
			}
			var log api.WorkspaceLog
			if err := c.get(ctx, path("/workspaces/%s/logs", args[0])+fmt.Sprint("?limit=", limit), &log); err != nil {
				return err
			}
			return a.show(log, func() {
				for _, line := range log.Lines {
					emit(line)
				}
			})
		})
	cmd.Flags().IntVarP(&limit, "limit", "n", 200, "how many lines to show")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep showing new lines; with --json, one a line")
	return cmd
}

func allowUnconfinedCommand(a *app) *cobra.Command {
	var revoke bool
	cmd := a.command("allow-unconfined", "Allow local workspaces on a system that cannot confine them", cobra.NoArgs,
		func(ctx context.Context, c *client, _ []string) error {
			if err := c.do(ctx, http.MethodPut, "/drivers/local/unconfined", api.Unconfined{Allowed: !revoke}, nil); err != nil {
				return err
			}
			if revoke {
				a.notef("Unconfined workspaces can no longer be created or started.")
			} else {
				a.notef("Allowed. Where there is no sandbox, code in a workspace has all the rights of the daemon's user.")
			}
			return nil
		})
	cmd.Flags().BoolVar(&revoke, "revoke", false, "take the permission back")
	return cmd
}
