package gateway

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
)

// FollowUsers keeps what runs in step with who may use it, until ctx ends. It
// has sessions look at their lists again when someone's organizations change,
// and stops the instances of users who have left, or have lost their server.
func (g *Gateway) FollowUsers(ctx context.Context, db *store.DB, organizationsChanged *wake.Signal) {
	const settleTime = 200 * time.Millisecond
	var followers sync.WaitGroup
	defer followers.Wait()
	followers.Go(func() {
		for range organizationsChanged.Changes(ctx, 0) {
			g.Changed().Broadcast()
		}
	})
	for range db.Signal(store.TopicAccess).Changes(ctx, settleTime) {
		if err := g.StopUnwanted(ctx, db); err != nil && ctx.Err() == nil {
			slog.Warn("cannot check whose servers should still run", "error", err)
		}
	}
}

// StopUnwanted stops the instances of the users who have left, or have lost their server.
func (g *Gateway) StopUnwanted(ctx context.Context, db *store.DB) error {
	// The users are read second, so that one who is missing has been deleted, and is not just new.
	running := g.Fleet.RunningFor()
	if len(running) == 0 {
		return nil
	}
	users, err := db.Users(ctx)
	if err != nil {
		return err
	}
	active := map[string]*auth.Identity{}
	for _, user := range users {
		if !user.Disabled {
			active[user.ID] = auth.Delegate(user, store.Scope{})
		}
	}
	for server, userIDs := range running {
		for _, id := range userIDs {
			if active[id] == nil || !access.Can(active[id], access.Read, access.RestrictionOf(&server.Entry)) {
				server.StopFor(id)
			}
		}
	}
	return nil
}
