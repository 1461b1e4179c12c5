package builtin

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/workspace"
)

// fileTools work on a workspace's files. They give files and patches as they are
// in the text of a result, since a model copies from it, and JSON's escapes would
// get in the way.
func fileTools(ops operation.Files) gateway.Builtins {
	return gateway.Builtins{
		tool(ops.List, presentation{
			title:       "List a workspace's directory",
			description: "List the entries of a directory in a workspace.",
			hints:       readOnly,
			refine:      optional("path"),
		}),
		textTool(ops.Read, presentation{
			title:       "Read a workspace's file",
			description: "Read a file in a workspace, whole or by line range. A binary file comes as base64.",
			hints:       readOnly,
		}, fileText),
		tool(ops.Write, presentation{
			title:       "Write a workspace's file",
			description: "Create or replace a whole file in a workspace. To change a part of one, use workspace_edit_file.",
			hints:       annotations{Destructive: true, Idempotent: true},
		}),
		tool(ops.Edit, presentation{
			title:       "Edit a workspace's file",
			description: "Replace one piece of text in a file of a workspace. Line endings are kept.",
			hints:       annotations{Destructive: true},
		}),
		textTool(ops.Grep, presentation{
			title:       "Search a workspace's files",
			description: "Find the lines that fit a regular expression, as path:line:text. Binary files and what git ignores are left out.",
			hints:       readOnly,
		}, matchesText),
		textTool(ops.Glob, presentation{
			title:       "Find a workspace's files",
			description: "Find files by a pattern of their paths. What git ignores is left out.",
			hints:       readOnly,
		}, pathsText),
		textTool(ops.Diff, presentation{
			title:       "Get a workspace's diff",
			description: "Get the changes made in a workspace, committed or not and with new files, as a patch for git apply.",
			hints:       readOnly,
		}, diffText),
	}
}

func fileText(file workspace.File) wire.Object {
	text := labelEncoding(cmp.Or(file.Content, "[empty]"), file.Encoding)
	if file.Charset != "" {
		text += fmt.Sprintf("\n[not UTF-8, so read as %s; \"encoding\": \"base64\" gives the exact bytes]", file.Charset)
	}
	if file.Truncated {
		text += fmt.Sprintf("\n[more follows: read again with offset %d]", file.NextOffset)
	}
	return wire.TextResult(text)
}

// matchesText writes lines as grep does, with hyphens in those that only stand near a match.
func matchesText(matches workspace.Matches) wire.Object {
	var lines []string
	for _, line := range matches.Lines {
		format := "%s:%d:%s"
		if line.Context {
			format = "%s-%d-%s"
		}
		lines = append(lines, fmt.Sprintf(format, line.Path, line.Line, line.Text))
	}
	text := cmp.Or(strings.Join(lines, "\n"), "[no matches]")
	if matches.Truncated {
		text += "\n[more follows: narrow the pattern, the path or the glob]"
	}
	if matches.Skipped > 0 {
		text += fmt.Sprintf("\n[files that were too large or could not be read: %d]", matches.Skipped)
	}
	return wire.TextResult(text)
}

func pathsText(found workspace.Paths) wire.Object {
	text := cmp.Or(strings.Join(found.Paths, "\n"), "[no files]")
	if found.Truncated {
		text += "\n[more follows: narrow the pattern]"
	}
	return wire.TextResult(text)
}

func diffText(diff workspace.Diff) wire.Object {
	return wire.TextResult(labelEncoding(cmp.Or(diff.Diff, "[no changes]"), diff.Encoding))
}

func labelEncoding(content, encoding string) string {
	if encoding == "base64" {
		return "[base64]\n" + content
	}
	return content
}
