package builtin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/workspace"
)

type (
	// Embedded under its own name, the type would hide its field Command.
	shellCommand = workspace.Command

	execCommand struct {
		inWorkspace
		shellCommand
	}
	readOutput struct {
		inWorkspace
		workspace.OutputQuery
	}
	signalProcess struct {
		inWorkspace
		ProcessID string `json:"process_id" jsonschema:"From workspace_exec."`
		Signal    string `json:"signal,omitempty" jsonschema:"TERM, KILL, INT, HUP, QUIT, USR1, USR2, STOP or CONT. By default TERM and then KILL, waiting for the exit."`
	}
	listFiles struct {
		inWorkspace
		workspace.ListQuery
	}
	readFile struct {
		inWorkspace
		workspace.ReadQuery
	}
	writeFile struct {
		inWorkspace
		workspace.Write
	}
	editFile struct {
		inWorkspace
		workspace.Edit
	}
	diffFiles struct {
		inWorkspace
		Paths []string `json:"paths,omitempty" jsonschema:"Only these files or directories."`
	}
)

func workspaceProcesses(s *workspace.Service) gateway.Builtins {
	return gateway.Builtins{
		tool(spec{
			group: "workspaces", name: "workspace_exec", title: "Run a command in a workspace", hints: annotations{Destructive: true, OpenWorld: true},
			description: "Run a shell command in a workspace, and get its output and exit code. Each call starts a new shell; use $TMPDIR for temporary files. " +
				"Long output keeps its head and tail, and workspace_process_output has the rest. Run servers with background.",
		}, func(ctx context.Context, call *gateway.Invocation, in execCommand) (workspace.Result, error) {
			return s.Commands.Exec(ctx, call.Identity, in.Workspace, in.shellCommand, call.Progress)
		}),
		tool(spec{
			group: "workspaces", name: "workspace_process_output", title: "Read a process's output", hints: reads,
			description: "Read a page of the output of a command from workspace_exec, and see whether it is still running.",
		}, func(ctx context.Context, call *gateway.Invocation, in readOutput) (workspace.Output, error) {
			return s.Commands.Output(ctx, call.Identity, in.Workspace, in.OutputQuery)
		}),
		tool(spec{
			group: "workspaces", name: "workspace_process_signal", title: "Signal a process", hints: annotations{Destructive: true},
			description: "End or signal a background command, with its children.",
		}, func(ctx context.Context, call *gateway.Invocation, in signalProcess) (workspace.Result, error) {
			return s.Commands.Signal(ctx, call.Identity, in.Workspace, in.ProcessID, in.Signal)
		}),
	}
}

// workspaceFiles gives files and patches as they are in the text of a result,
// since a model copies from it and JSON's escapes would get in the way.
func workspaceFiles(s *workspace.Service) gateway.Builtins {
	return gateway.Builtins{
		tool(spec{
			group: "workspaces", name: "workspace_ls", title: "List a workspace's directory", hints: reads,
			description: "List the entries of a directory in a workspace.",
		}, func(ctx context.Context, call *gateway.Invocation, in listFiles) (workspace.Listing, error) {
			return s.Files.List(ctx, call.Identity, in.Workspace, in.ListQuery)
		}),
		rawTool[readFile, workspace.File](spec{
			group: "workspaces", name: "workspace_read_file", title: "Read a workspace's file", hints: reads,
			description: "Read a file in a workspace, whole or by line range. A binary file comes as base64.",
		}, func(ctx context.Context, call *gateway.Invocation, in readFile) (wire.Object, error) {
			f, err := s.Files.Read(ctx, call.Identity, in.Workspace, in.ReadQuery)
			text := labelled(cmp.Or(f.Content, "[empty]"), f.Encoding)
			if f.Truncated {
				text += fmt.Sprintf("\n[more follows: read again with offset %d]", f.NextOffset)
			}
			return wire.TextResult(text).With("structuredContent", encode(f)), err
		}),
		tool(spec{
			group: "workspaces", name: "workspace_write_file", title: "Write a workspace's file", hints: annotations{Destructive: true, Idempotent: true},
			description: "Create or replace a whole file in a workspace. To change a part of one, use workspace_edit_file.",
		}, func(ctx context.Context, call *gateway.Invocation, in writeFile) (workspace.Written, error) {
			return s.Files.Write(ctx, call.Identity, in.Workspace, in.Write)
		}),
		tool(spec{
			group: "workspaces", name: "workspace_edit_file", title: "Edit a workspace's file", hints: annotations{Destructive: true},
			description: "Replace one piece of text in a file of a workspace. Line endings are kept.",
		}, func(ctx context.Context, call *gateway.Invocation, in editFile) (workspace.Edited, error) {
			return s.Files.Edit(ctx, call.Identity, in.Workspace, in.Edit)
		}),
		rawTool[diffFiles, workspace.Diff](spec{
			group: "workspaces", name: "workspace_diff", title: "Get a workspace's diff", hints: reads,
			description: "Get all changes since a workspace was created, committed or not and with new files, as a patch for git apply.",
		}, func(ctx context.Context, call *gateway.Invocation, in diffFiles) (wire.Object, error) {
			d, err := s.Git.Diff(ctx, call.Identity, in.Workspace, in.Paths...)
			return wire.TextResult(labelled(cmp.Or(d.Diff, "[no changes]"), d.Encoding)).With("structuredContent", encode(d)), err
		}),
	}
}

func labelled(content, encoding string) string {
	if encoding == "base64" {
		return "[base64]\n" + content
	}
	return content
}
