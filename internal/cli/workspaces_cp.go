package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/workspace/transfer"
)

func cpCommand(a *app) *cobra.Command {
	cmd := a.command("cp SOURCE TARGET", "Copy a file or a folder into or out of a workspace", cobra.ExactArgs(2),
		func(ctx context.Context, c *client, args []string) error {
			fromWorkspace, source := splitWorkspacePath(args[0])
			toWorkspace, target := splitWorkspacePath(args[1])
			if (fromWorkspace == "") == (toWorkspace == "") {
				return usagef("write exactly one of the two as WORKSPACE:PATH, and ./ before a local name that has a colon")
			}
			conn, err := c.dialSSH(ctx, fromWorkspace+toWorkspace)
			if err != nil {
				return err
			}
			defer conn.Close()
			move := transfer.Upload
			if fromWorkspace != "" {
				move = transfer.Download
			}
			copied, err := move(conn, source, target)
			if err != nil {
				return errors.Join(ctx.Err(), fmt.Errorf("copy %s to %s: %w", args[0], args[1], err))
			}
			for _, name := range copied.Skipped {
				a.notef("Skipped %s, which is no file, folder or link.", name)
			}
			return a.show(copied, func() {
				a.printf("Copied %s, %s.\n", english.Plural(copied.Files, "file", ""), humanize.Bytes(uint64(copied.Bytes)))
			})
		})
	cmd.Long = cmd.Short + ".\nA path in a workspace is written WORKSPACE:PATH, and starts at its directory.\n" +
		"As with cp -R, a target that is a folder gets the copy inside it."
	cmd.Example = "  patchbay workspaces cp fixtures fix:test\n  patchbay workspaces cp fix:coverage.html ."
	return cmd
}

// splitWorkspacePath reads WORKSPACE:PATH. The name is empty for a path on this machine.
func splitWorkspacePath(argument string) (name, path string) {
	name, path, found := strings.Cut(argument, ":")
	if !found || name == "" || strings.ContainsAny(name, `/\`) || filepath.VolumeName(argument) != "" {
		return "", argument
	}
	return strings.TrimSuffix(name, sshSuffix), path
}
