package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/config/clients"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/surface/endpoint"
)

func mcpCommand(a *app) *cobra.Command {
	bridge := endpoint.Bridge{Route: "/mcp", Stderr: a.stderr, Locate: func(ctx context.Context, start bool) (endpoint.Address, error) {
		c, err := a.connect(ctx, start)
		if err != nil {
			return endpoint.Address{}, err
		}
		c.HomeToken = homeToken(c.URL)
		return c.Address, nil
	}}
	var mode, profile string
	cmd := &cobra.Command{
		Use: "mcp", Short: "Serve MCP on stdio, starting the daemon if none runs", Args: cobra.NoArgs,
		Long: "Serve MCP on stdio with an agent's rights. This is the command to give to an editor: every window\n" +
			"shares one daemon, which is started if none runs. The caller's project is $PATCHBAY_PROJECT,\n" +
			"or else the working directory.",
	}
	cmd.Flags().StringSliceVar(&bridge.AllowedTools, "allowed-tools", nil, "list and call only these `TOOLS`; * stands for any text")
	cmd.Flags().StringVar(&profile, "profile", "", "list and call only the tools of a `PROFILE`")
	cmd.Flags().StringVar(&mode, "mode", "",
		"list all tools, those that are worth their tokens, or only those that search: `all|lean|search` (default: by their number)")
	cmd.Flags().IntVar(&bridge.MaxTools, "max-tools", 0, "in the mode lean, list at most `N` tools")
	cmd.Flags().StringVar(&bridge.Instructions, "instructions", "", "`TEXT` for the model, before the servers' own instructions")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("profile") {
			bridge.Route += path("/profiles/%s", profile)
		}
		switch mode {
		case "":
		case "all", "lean", "search":
			bridge.Route += "/" + mode
		default:
			return usagef("--mode must be all, lean or search")
		}
		if cmd.Flags().Changed("max-tools") && bridge.MaxTools < gateway.LeanBuiltins {
			return usagef("--max-tools must be at least %d, which is how many of its own Patchbay lists", gateway.LeanBuiltins)
		}
		for i, name := range bridge.AllowedTools {
			bridge.AllowedTools[i] = strings.TrimSpace(name)
		}
		bridge.AllowedTools = slices.DeleteFunc(bridge.AllowedTools, func(name string) bool { return name == "" })
		if cmd.Flags().Changed("allowed-tools") && len(bridge.AllowedTools) == 0 {
			return usagef("--allowed-tools names no tool; leave it out to allow all")
		}
		workingDir, _ := os.Getwd() // Without one there is simply no project.
		// An editor with no folder open may pass its placeholder on as it is, which names no directory.
		bridge.Project = cmp.Or(config.RealDirectory(textfile.ExpandHome(os.Getenv(clients.ProjectVariable))), workingDir)
		return bridge.Run(cmd.Context(), a.stdin, a.stdout)
	}
	return cmd
}
