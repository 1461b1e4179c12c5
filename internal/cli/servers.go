package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/surface/api"
)

// settleWait is how long a command waits to report on a server that it started.
const settleWait = 15 * time.Second

var levelColors = map[catalog.Level]color{catalog.Healthy: green, catalog.Degraded: yellow, catalog.Unhealthy: red}

func serversCommand(a *app) *cobra.Command {
	return group("servers", "List and manage the upstream servers",
		a.command("list", "List the servers", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
			var list api.ServerList
			if err := c.get(ctx, "/servers", &list); err != nil {
				return err
			}
			return a.show(list, func() { serverTable(a, list.Servers) })
		}),
		serversShowCommand(a),
		serversAddCommand(a),
		serversEditCommand(a),
		presetsCommand(a),
		a.command("remove NAME", "Remove a server that is not in the configuration file", cobra.ExactArgs(1),
			func(ctx context.Context, c *client, args []string) error {
				if err := c.delete(ctx, path("/servers/%s", args[0])); err != nil {
					return err
				}
				a.notef("Removed %s.", args[0])
				return nil
			}),
		serverAction(a, "enable", "Start a server that was disabled"),
		serverAction(a, "disable", "Stop a server and hide its tools"),
		serverAction(a, "restart", "Restart a server"),
		serverAction(a, "quarantine", "Stop a server until it is approved"),
		serversDiffCommand(a),
		serversInspectCommand(a),
		serversApproveCommand(a),
		serversLoginCommand(a),
		serversLogsCommand(a),
	)
}

func serverTable(a *app, servers []gateway.Status) {
	if len(servers) == 0 {
		a.printf("%s\n", noServers)
		return
	}
	titles := []string{"NAME", "STATE", "TOOLS", "HEALTH"}
	hasRestricted := slices.ContainsFunc(servers, func(s gateway.Status) bool { return s.Organizations != nil })
	if hasRestricted {
		titles = slices.Insert(titles, 3, "FOR")
	}
	var rows [][]any
	for _, s := range servers {
		row := []any{s.Name, cell{text: string(s.State), color: levelColors[s.Health.Level]}, s.ToolCount}
		if hasRestricted {
			row = append(row, audienceOf(s.Organizations))
		}
		rows = append(rows, append(row, s.Health.Summary))
	}
	a.table(titles, rows)
	gap := "\n"
	for _, s := range servers {
		if s.Health.Level != catalog.Healthy && s.Health.Action != "" {
			a.printf("%s%s → %s\n", gap, s.Name, s.Health.Action)
			gap = ""
		}
	}
}

func serverAction(a *app, verb, short string) *cobra.Command {
	return a.command(verb+" NAME", short, cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
		var s gateway.Status
		if err := c.post(ctx, path("/servers/%s/", args[0])+verb, nil, &s); err != nil {
			return err
		}
		return a.reportServer(ctx, c, s)
	})
}

// reportServer says how a server is, once it has connected or failed.
func (a *app) reportServer(ctx context.Context, c *client, s gateway.Status) error {
	if s.State == catalog.Connecting {
		if terminalWidth(a.stderr) > 0 {
			a.notef("Connecting to %s…", s.Name)
		}
		ctx, cancel := context.WithTimeout(ctx, settleWait)
		defer cancel()
		// The change is made. If this fails, the last known state will do.
		_ = c.follow(ctx, "/events", func(event wire.Event) error {
			if event.Name != "servers.changed" {
				return nil
			}
			var list api.ServerList
			if err := json.Unmarshal(event.Data, &list); err != nil {
				return err
			}
			if i := slices.IndexFunc(list.Servers, func(now gateway.Status) bool { return now.Name == s.Name }); i >= 0 {
				s = list.Servers[i]
				if s.State == catalog.Connecting {
					return nil
				}
			}
			return errDone
		})
	}
	return a.show(s, func() {
		if s.State == catalog.Ready || s.State == catalog.Idle {
			s.Health.Summary += ", " + english.Plural(s.ToolCount, "tool", "")
		}
		printFindings(a, []finding{{Subject: s.Name, Health: s.Health}})
	})
}

func serversLogsCommand(a *app) *cobra.Command {
	var lines int
	var follow bool
	cmd := a.command("logs NAME", "Show what a server has printed", cobra.ExactArgs(1), func(ctx context.Context, c *client, args []string) error {
		for after := int64(0); ; lines = 1000 {
			var log api.ServerLog
			if err := c.get(ctx, path("/servers/%s/logs", args[0])+fmt.Sprintf("?after=%d&limit=%d", after, lines), &log); err != nil {
				return err
			}
			if a.json && !follow {
				return a.show(log, nil)
			}
			for _, line := range log.Lines {
				after = line.Seq
				if a.json {
					a.printLine(line)
				} else {
					a.printf("%s  %s\n", line.At.Local().Format(time.TimeOnly), line.Text)
				}
			}
			if !follow || !wake.Sleep(ctx, 250*time.Millisecond) {
				return nil
			}
		}
	})
	cmd.Flags().IntVarP(&lines, "lines", "n", 100, "how many of the last lines to show")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep showing new lines")
	return cmd
}
