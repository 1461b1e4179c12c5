package workspace

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// Lifecycle creates, starts, stops and deletes workspaces. Each method records
// the state that is wanted, lets a job bring it about, and waits for that.
type Lifecycle struct {
	db     *store.DB
	config func() *config.Config
	// home is the id of this daemon's home.
	home       string
	records    *Records
	templates  *Templates
	drivers    *Drivers
	git        *Git
	jobs       *jobs
	supervisor *supervisor
}

// heartbeat is how often silent work reports progress, which keeps a call alive.
const heartbeat = 15 * time.Second

// errUnchanged ends a transition that is not needed.
var errUnchanged = errors.New("unchanged")

func inTransition(state string) bool {
	return state == Starting || state == Stopping || state == Deleting
}

// setState keeps the rule that only a running workspace is working.
func setState(w *store.Workspace, state, problem string) {
	w.State, w.Status.Error = state, problem
	if task := w.Status.Task; state != Running && task != nil && task.State == "working" {
		task.State = "idle"
	}
}

// Start starts a stopped or failed workspace, and waits until it is running.
func (l *Lifecycle) Start(ctx context.Context, c *auth.Identity, name string, progress Progress) (Workspace, error) {
	w, err := l.records.find(ctx, c, name)
	if err != nil {
		return Workspace{}, err
	}
	unconfined, err := l.drivers.checkConfinement(ctx, specOf(w).Template.Driver)
	if err != nil {
		return Workspace{}, err
	}
	if w.State == Running {
		l.supervisor.inspect(ctx, w, false)
	}
	var seen int64
	if last, _ := l.db.WorkspaceLog(ctx, w.ID, 0, 1); len(last) > 0 {
		seen = last[0].ID
	}
	if err := l.jobs.transition(ctx, w.ID, func(w *store.Workspace) error {
		if w.State == Starting || w.State == Running {
			return errUnchanged
		}
		w.Status.Unconfined = unconfined
		setState(w, Starting, "")
		return nil
	}); err != nil {
		return Workspace{}, err
	}
	return l.await(ctx, w, Running, seen, progress)
}

// Stop ends a workspace's processes, keeps its files, and waits until it is stopped.
func (l *Lifecycle) Stop(ctx context.Context, c *auth.Identity, name string) (Workspace, error) {
	w, err := l.records.find(ctx, c, name)
	if err != nil {
		return Workspace{}, err
	}
	if err := l.jobs.transition(ctx, w.ID, func(w *store.Workspace) error {
		if w.State == Stopping || w.State == Stopped {
			return errUnchanged
		}
		setState(w, Stopping, "")
		return nil
	}); err != nil {
		return Workspace{}, err
	}
	return l.await(ctx, w, Stopped, 0, nil)
}

// Delete removes a workspace, and waits until it is gone. Without force it
// refuses to lose work that is nowhere else.
func (l *Lifecycle) Delete(ctx context.Context, c *auth.Identity, name string, force bool) error {
	w, err := l.records.find(ctx, c, name)
	if err != nil {
		return err
	}
	if w.State != Deleting {
		if !force && w.State == Running {
			w.Status.Unpushed = l.git.describeUnpushed(ctx, w)
		}
		if !force && w.Status.Unpushed != "" {
			return fault.Conflict.Errorf("workspace %q has unpushed work (%s): push it or save its diff, or delete with force to lose it",
				w.Name, w.Status.Unpushed)
		}
		if err := l.jobs.transition(ctx, w.ID, func(w *store.Workspace) error {
			setState(w, Deleting, "")
			return nil
		}); err != nil {
			return err
		}
	}
	_, err = l.await(ctx, w, Deleting, 0, nil)
	return err
}

// await waits until a workspace has settled, and reports whether that is in the
// state wanted, or gone for Deleting. Log lines after seen go to progress.
func (l *Lifecycle) await(ctx context.Context, w store.Workspace, want string, seen int64, progress Progress) (Workspace, error) {
	for id, name := w.ID, w.Name; ; {
		changed, logged := l.records.Changed().Wait(), l.records.Logged().Wait()
		w, err := l.db.Workspace(ctx, id)
		if progress != nil {
			lines, _ := l.db.WorkspaceLog(ctx, id, seen, 100) // Progress may have gaps.
			for _, line := range lines {
				progress(line.Text)
				seen = line.ID
			}
		}
		switch {
		case errors.Is(err, store.ErrNotFound) && want == Deleting:
			return Workspace{}, nil
		case errors.Is(err, store.ErrNotFound):
			return Workspace{}, fault.Conflict.Errorf("workspace %q was deleted meanwhile", name)
		case err != nil:
			return Workspace{}, err
		case inTransition(w.State):
		case w.State == want:
			return view(w), nil
		default:
			return view(w), notRunning(w)
		}
		select {
		case <-changed:
		case <-logged:
		case <-time.After(heartbeat):
			if progress != nil {
				progress("Still " + w.State)
			}
		case <-ctx.Done():
			return Workspace{}, ctx.Err()
		case <-l.jobs.ctx.Done():
			return Workspace{}, fault.Unavailable.Errorf("the daemon is stopping; workspace %q will go on %s when it is back", name, w.State)
		}
	}
}

// notRunning tells a caller that a workspace is not in the state that it needs.
func notRunning(w store.Workspace) error {
	switch w.State {
	case Failed:
		return fault.Conflict.Errorf("workspace %q failed: %s\nRead its logs, then start it again or delete it", w.Name, strings.TrimSpace(w.Status.Error))
	case Stopped, Stopping:
		return fault.Conflict.Errorf("workspace %q is %s: start it with start_workspace or `patchbay workspaces start %[1]s`", w.Name, w.State)
	case Starting:
		return fault.Conflict.Errorf("workspace %q is starting: start_workspace waits until it is ready", w.Name)
	}
	return fault.Conflict.Errorf("workspace %q is %s", w.Name, w.State)
}
