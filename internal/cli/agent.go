package cli

import (
	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/project"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	"github.com/patchbay/patchbay/internal/workspace/sources"
)

func agentCommand(a *app) *cobra.Command {
	var opts agent.Options
	var socket string
	var noContext, relay bool
	cmd := &cobra.Command{
		Use: "agent --dir DIR --socket PATH", Short: "Serve a directory's processes, files and context on a Unix socket", Args: cobra.NoArgs,
		Long: "Serve a directory's processes, files and context on a Unix socket that only you can use.\n" +
			"One runs inside every workspace. It also works alone, without a daemon or a sandbox.",
	}
	cmd.Flags().StringVar(&opts.Dir, "dir", ".", "the `DIR` to serve")
	cmd.Flags().StringVar(&socket, "socket", "", "the `PATH` to listen on")
	cmd.Flags().StringVar(&opts.SecretHash, "secret-hash", "", "demand the bearer token that has this `SHA256`")
	cmd.Flags().BoolVar(&noContext, "no-context", false, "do not look for instructions, skills or MCP servers")
	cmd.Flags().BoolVar(&relay, "relay", false, "serve nothing, but join stdin and stdout to the agent that is on the socket")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if socket == "" {
			return usagef("--socket is required")
		}
		if relay {
			return agent.Relay(cmd.Context(), socket, a.stdin, a.stdout)
		}
		ln, err := agent.Listen(socket)
		if err != nil {
			return err
		}
		defer ln.Close()
		if !noContext {
			opts.Context, err = openContext(opts.Dir)
			if err != nil {
				return err
			}
		}
		server, err := agent.New(opts)
		if err != nil {
			return err
		}
		return server.Serve(cmd.Context(), ln)
	}
	return cmd
}

func openContext(dir string) (*sources.Tracker, error) {
	home, _ := daemon.DefaultHome() // Without one, added sources are not kept.
	return project.OpenTracker(dir, string(home))
}
