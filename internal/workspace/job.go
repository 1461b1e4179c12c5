package workspace

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace/agent"
)

const (
	// startTimeout leaves time to pull an image.
	startTimeout = 15 * time.Minute
	setupTimeout = time.Hour
	// unchecked stands for the unpushed work of a workspace that was not asked.
	unchecked = "or may have: it could not be checked"
)

// A job brings one workspace to the state that its record asks for. Each step
// can be repeated, so a job that is cut short is simply run again.
type job struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// jobs changes the states of workspaces, and runs at most one job for each.
type jobs struct {
	db      *store.DB
	auth    *auth.Service
	records *Records
	drivers *Drivers
	agents  *Agents
	git     *Git

	// ctx ends when the Service closes, which then waits for work.
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup

	// mu guards latest, and makes a change of state and the start of its job one step.
	mu sync.Mutex
	// latest holds the newest unfinished job of each workspace, by the workspace's id.
	latest map[string]*job
}

// resume starts the jobs that an earlier daemon left unfinished.
func (js *jobs) resume(all []store.Workspace) {
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, w := range all {
		if inTransition(w.State) {
			js.launch(w)
		}
	}
}

// close cancels all jobs and waits for them.
func (js *jobs) close() {
	js.mu.Lock()
	js.cancel()
	js.mu.Unlock()
	js.work.Wait()
}

// create stores a new workspace, and starts the job that brings it up.
func (js *jobs) create(ctx context.Context, w *store.Workspace) error {
	js.mu.Lock()
	defer js.mu.Unlock()
	if err := js.db.CreateWorkspace(context.WithoutCancel(ctx), w); err != nil {
		return err
	}
	js.launch(*w)
	return nil
}

// transition lets edit give a workspace a new state, and starts the job for it.
func (js *jobs) transition(ctx context.Context, id string, edit func(*store.Workspace) error) error {
	js.mu.Lock()
	defer js.mu.Unlock()
	w, err := js.db.UpdateWorkspace(context.WithoutCancel(ctx), id, func(w *store.Workspace) error {
		if w.State == Deleting {
			return errUnchanged // Lifecycle.await reports that it is being deleted.
		}
		return edit(w)
	})
	if err == nil {
		js.launch(w)
	} else if !errors.Is(err, errUnchanged) && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}

// launch replaces a workspace's job with one for its new state. The caller holds js.mu.
func (js *jobs) launch(w store.Workspace) {
	if js.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(js.ctx)
	previous, j := js.latest[w.ID], &job{cancel: cancel, done: make(chan struct{})}
	js.latest[w.ID] = j
	if previous != nil {
		previous.cancel()
	}
	js.work.Go(func() {
		defer close(j.done)
		defer cancel()
		if previous != nil {
			<-previous.done
		}
		panics.Log("the workspace "+w.ID, func() { js.runExclusively(ctx, w) })
		js.mu.Lock()
		defer js.mu.Unlock()
		if js.latest[w.ID] == j {
			delete(js.latest, w.ID)
		}
	})
}

// run does the work that a workspace's state asks for, and records how it went.
func (js *jobs) run(ctx context.Context, w store.Workspace) {
	attempt := func(step func() error) error { return panics.Catch("the workspace "+w.ID, step) }
	cleanUp := func() {
		warnUnlessCanceled(ctx, "clean up a workspace", attempt(func() error { return js.endProcesses(ctx, w) }))
	}
	switch w.State {
	case Starting:
		err := attempt(func() error { return js.start(ctx, &w) })
		if err != nil && ctx.Err() == nil {
			cleanUp()
		}
		js.finish(ctx, w, Running, err)
	case Stopping:
		err := attempt(func() error { return js.stop(ctx, &w) })
		js.finish(ctx, w, Stopped, err)
	case Deleting:
		if err := attempt(func() error { return js.remove(ctx, w) }); err != nil {
			js.finish(ctx, w, Failed, err)
		}
	case Failed:
		cleanUp()
	}
}

// finish gives a workspace the state that its job reached, or fails it if failure is set.
func (js *jobs) finish(ctx context.Context, w store.Workspace, state string, failure error) {
	problem, note := "", "The workspace is "+state
	if failure != nil {
		state, problem = Failed, agent.Plain(failure).Error()
		note = "Failed: " + problem
	}
	js.records.appendLog(ctx, w.ID, note)
	// Callers wait for this, so it has to outlast an outage of the database.
	for {
		err := js.record(ctx, &w, func(w *store.Workspace) {
			setState(w, state, problem)
			if state == Running {
				w.Status.Unpushed = unchecked
			}
		})
		warnUnlessCanceled(ctx, "update a workspace", err)
		if err == nil || errors.Is(err, errOvertaken) || !wake.Sleep(ctx, time.Second) {
			return
		}
	}
}

// record stores what a job has done, unless another job has replaced it.
func (js *jobs) record(ctx context.Context, w *store.Workspace, edit func(*store.Workspace)) error {
	js.mu.Lock()
	defer js.mu.Unlock()
	updated, err := js.db.UpdateWorkspace(ctx, w.ID, func(stored *store.Workspace) error {
		if stored.State != w.State {
			return errOvertaken
		}
		edit(stored)
		return ctx.Err()
	})
	if err == nil {
		*w = updated
	}
	return err
}
