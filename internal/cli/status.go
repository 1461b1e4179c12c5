package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/surface/api"
)

type fullStatus struct {
	api.DaemonStatus
	api.ServerList
}

func (c *client) status(ctx context.Context) (s fullStatus, err error) {
	err = c.get(ctx, "/status", &s.DaemonStatus)
	if err == nil {
		err = c.get(ctx, "/servers", &s.ServerList)
	}
	return s, err
}

func statusCommand(a *app) *cobra.Command {
	return a.command("status", "Show the daemon and its servers", cobra.NoArgs, func(ctx context.Context, c *client, _ []string) error {
		s, err := c.status(ctx)
		if err != nil {
			return err
		}
		return a.show(s, func() {
			a.printf("Patchbay %s at %s, up %s\n", s.Version, c.URL, time.Since(s.StartedAt).Round(time.Second))
			if s.Config != "" {
				a.printf("Configuration: %s\n", s.Config)
			}
			if s.ConfigError != "" {
				a.printf("Its latest change is not in force: %s\n", s.ConfigError)
			}
			if s.StorageError != "" {
				a.printf("Storage: %s\n", s.StorageError)
			}
			a.printf("\n")
			serverTable(a, s.Servers)
		})
	})
}

func stopCommand(a *app) *cobra.Command {
	return &cobra.Command{Use: "stop", Short: "Stop the daemon and its servers", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), startWait)
		defer cancel()
		c, err := connectWithoutLogin(ctx, false)
		if errors.Is(err, errNotRunning) {
			a.notef("The daemon is not running.")
			return nil
		} else if err != nil {
			return err
		}
		home, _ := daemon.DefaultHome() // A remote daemon needs none.
		pid := home.Record().PID
		if err := c.post(ctx, "/shutdown", nil, nil); err != nil {
			return err
		}
		// Another pid means that an editor has started the next one already.
		for !c.remote && home.Locked() && slices.Contains([]int{pid, 0}, home.Record().PID) {
			if !wake.Sleep(ctx, pollEvery) {
				return errors.New("the daemon is still stopping")
			}
		}
		a.notef("Stopped.")
		return nil
	}}
}
