package workspace

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/store"
)

// errOvertaken says that another replica has given the workspace a new state.
var errOvertaken = errors.New("the workspace has another state now")

// runExclusively runs a job while no other replica runs one for the workspace, and
// only for as long as the workspace is in the state that asked for it.
func (js *jobs) runExclusively(ctx context.Context, w store.Workspace) {
	if !js.db.Shared() {
		js.run(ctx, w)
		return
	}
	warnUnlessCanceled(ctx, "take up a workspace", js.db.WithLock(ctx, "workspace "+w.ID, func() error {
		current, err := js.db.Workspace(ctx, w.ID)
		if errors.Is(err, store.ErrNotFound) || err == nil && current.State != w.State {
			return nil
		} else if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		defer watcher.Wait()
		defer cancel()
		watcher.Go(func() {
			defer cancel()
			panics.Log("the workspace "+w.ID, func() { js.awaitOtherState(ctx, w) })
		})
		js.run(ctx, current)
		return nil
	}))
}

// awaitOtherState returns once a workspace is gone or has left w.State, or when ctx ends.
func (js *jobs) awaitOtherState(ctx context.Context, w store.Workspace) {
	for range js.records.Changed().Changes(ctx, 100*time.Millisecond) {
		now, err := js.db.Workspace(ctx, w.ID)
		if errors.Is(err, store.ErrNotFound) || err == nil && now.State != w.State {
			return
		}
	}
}

// followReplicas queues for the transitions that other replicas are making, so as to
// finish those of one that dies, and lets go of agents that they have stopped.
func (js *jobs) followReplicas(records []store.Workspace) {
	js.mu.Lock()
	defer js.mu.Unlock()
	live := map[string]bool{}
	for _, w := range records {
		if inTransition(w.State) && js.latest[w.ID] == nil {
			js.launch(w)
		}
		live[w.ID] = w.State == Running
	}
	js.agents.disconnectUnless(func(id string) bool { return live[id] || js.latest[id] != nil })
}
