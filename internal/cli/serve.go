package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/gateway"
)

func serveCommand(a *app) *cobra.Command {
	var o daemon.Options
	var quiet bool
	var logFormat string
	cmd := &cobra.Command{Use: "serve", Short: "Run the daemon", Args: cobra.NoArgs}
	cmd.Flags().StringVar(&o.Config, "config", "", "the configuration `FILE`, such as a .mcp.json (default: config.json in the home)")
	cmd.Flags().StringVar(&o.Listen, "listen", daemon.DefaultListen, "the `ADDRESS` to listen on")
	cmd.Flags().BoolVar(&o.NoAuth, "no-auth", false, "let MCP clients on this machine use the upstream servers without a token")
	cmd.Flags().BoolVar(&quiet, "quiet", false, "log only to the file in the home")
	cmd.Flags().StringVar(&logFormat, "log-format", "text", "the `FORMAT` of the log: text or json")
	teamFlags(cmd, &o.Team)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		o.Home, err = daemon.DefaultHome()
		if err != nil {
			return err
		}
		var log io.Writer = &daemon.LogWriter{Home: o.Home}
		if !quiet {
			log = io.MultiWriter(a.stderr, log)
		}
		o.Secrets = new(redact.Set)
		handler, err := logHandler(logFormat, o.Secrets.Writer(log))
		if err != nil {
			return err
		}
		slog.SetDefault(slog.New(handler))
		teamSecrets(&o.Team)
		o.Config = textfile.ExpandHome(o.Config)
		d, err := daemon.Start(cmd.Context(), o)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(cmd.Context())
		var pacer sync.WaitGroup
		defer func() { cancel(); pacer.Wait() }()
		pacer.Go(func() { daemon.PaceMemory(ctx) })
		if logFormat == "json" {
			slog.Info("serving", "url", d.PublicURL(), "warnings", d.Status().Warnings)
		} else if !quiet {
			a.welcome(d, o)
		}
		return d.Wait()
	}
	return cmd
}

func (a *app) welcome(d *daemon.Daemon, o daemon.Options) {
	status := d.Status()
	servers := len(d.Gateway.View(&gateway.Caller{Identity: auth.Anonymous()}).Servers())
	a.notef("Patchbay %s is serving %s.\n", status.Version, english.Plural(servers, "server", ""))
	a.notef("  MCP over HTTP   %s/mcp", status.URL)
	a.notef("  MCP over stdio  patchbay mcp")
	if _, err := os.Stat(o.Home.TokenFile()); err == nil {
		a.notef("  Token           %s", o.Home.TokenFile())
	}
	a.notef("  Configuration   %s\n", status.Config)
	for _, warning := range status.Warnings {
		a.notef("warning: %s", warning)
	}
	if servers == 0 {
		a.notef("%s\n", noServers)
	}
}

const noServers = `No servers yet. Add one to "mcpServers" in the configuration file, or run:
  patchbay servers add memory -- npx -y @modelcontextprotocol/server-memory`
