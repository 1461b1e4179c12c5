package cli

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/cli/tray"
	"github.com/patchbay/patchbay/internal/surface/api"
)

const trayRetry = time.Second

func trayCommand(a *app) *cobra.Command {
	return &cobra.Command{Use: "tray", Short: "Show the servers' health in the system tray", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return tray.Run(cmd.Context(), trayDaemon{app: a}) }}
}

// A trayDaemon finds the daemon anew for each request, since it may have been replaced.
type trayDaemon struct{ *app }

func (d trayDaemon) States(ctx context.Context) iter.Seq[tray.State] {
	return func(yield func(tray.State) bool) {
		for {
			c, err := d.connect(ctx, false)
			if err == nil {
				err = c.followStates(ctx, yield)
			}
			if err == nil {
				return
			}
			state := tray.State{Problem: "Patchbay is not running"}
			if refusal, ok := errors.AsType[*apiError](err); ok {
				state.Problem = "Patchbay refuses: " + refusal.detail
			}
			if !yield(state) || !wake.Sleep(ctx, trayRetry) {
				return
			}
		}
	}
}

// followStates yields the tray's state after each event, until yield declines
// or the stream fails.
func (c *client) followStates(ctx context.Context, yield func(tray.State) bool) error {
	var servers api.ServerList
	var reviews api.PendingReviews
	var approvals api.ApprovalList
	return c.follow(ctx, "/events", func(e wire.Event) (err error) {
		switch e.Name {
		case "servers.changed":
			servers = api.ServerList{}
			err = json.Unmarshal(e.Data, &servers)
		case "reviews.changed":
			reviews = api.PendingReviews{}
			err = json.Unmarshal(e.Data, &reviews)
		case "approvals.changed":
			err = json.Unmarshal(e.Data, &approvals)
		default:
			return nil
		}
		if err == nil && !yield(tray.State{Servers: servers.Servers, Reviews: len(reviews.Servers) + len(reviews.Settings) + len(approvals.Approvals)}) {
			return errDone
		}
		return err
	})
}

func (d trayDaemon) Change(ctx context.Context, server, verb string) error {
	c, err := d.connect(ctx, false)
	if err != nil {
		return err
	}
	return c.post(ctx, path("/servers/%s/%s", server, verb), nil, nil)
}

// Open also starts the daemon, and so outlasts the menu that its servers replace.
func (d trayDaemon) Open(ctx context.Context, page string) error {
	ctx = context.WithoutCancel(ctx)
	c, err := d.connect(ctx, true)
	if err != nil {
		return err
	}
	link, err := c.signInLink(ctx)
	if err == nil {
		openInBrowser(link + "&next=" + url.QueryEscape(page))
	}
	return err
}
