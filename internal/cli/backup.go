package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/surface/api"
)

func backupCommand(a *app) *cobra.Command {
	return a.command("backup FILE", "Copy the running daemon's database to a new file, or - for stdout", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			body, err := c.open(ctx, http.MethodGet, "/backup", nil)
			if err != nil {
				return err
			}
			defer body.Close()
			if args[0] == "-" {
				_, err := io.Copy(a.stdout, body)
				return err
			}
			f, err := os.OpenFile(args[0], os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
			if err != nil {
				return err
			}
			size, err := io.Copy(f, body)
			if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
				return errors.Join(fmt.Errorf("no backup was made: %w", err), os.Remove(args[0]))
			}
			a.notef("Wrote %s (%s). Its secrets open only with the master key, which is not in it.", args[0], humanize.IBytes(uint64(size)))
			return nil
		})
}

func restoreCommand(a *app) *cobra.Command {
	var keyFile string
	var force bool
	cmd := a.command("restore FILE", "Replace the running daemon's database with a backup, or - for stdin", cobra.ExactArgs(1),
		func(ctx context.Context, c *client, args []string) error {
			backup := a.stdin
			if args[0] != "-" {
				f, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer f.Close()
				backup = f
			}
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+api.Prefix+"/restore?force="+strconv.FormatBool(force), backup)
			if err != nil {
				return err
			}
			if keyFile != "" {
				key, err := os.ReadFile(textfile.ExpandHome(keyFile))
				if err != nil {
					return err
				}
				key, _ = textfile.Decode(key)
				req.Header.Set(api.MasterKeyHeader, strings.TrimSpace(string(key)))
			}
			body, err := c.send(req)
			if err != nil {
				return err
			}
			a.notef("Restored. The tokens that work now are the backup's, and the daemon's own admin token. " +
				"Workspaces that the backup lacks are kept, and stopped.")
			return body.Close()
		})
	cmd.Flags().StringVar(&keyFile, "master-key", "", "the `FILE` with the master key of the backup's installation, if that is another")
	cmd.Flags().BoolVar(&force, "force", false, "go on even if this installation has data of its own")
	return cmd
}
