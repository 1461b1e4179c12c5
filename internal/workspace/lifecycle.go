package workspace

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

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
func (s *Service) Start(ctx context.Context, c *auth.Identity, name string, progress Progress) (Workspace, error) {
	w, err := s.find(ctx, c, name)
	if err != nil {
		return Workspace{}, err
	}
	unconfined, err := s.admit(ctx, specOf(w).Template.Driver)
	if err != nil {
		return Workspace{}, err
	}
	if w.State == Running {
		s.inspect(ctx, w, false)
	}
	var seen int64
	if last, _ := s.db.WorkspaceLog(ctx, w.ID, 0, 1); len(last) > 0 {
		seen = last[0].ID
	}
	if err := s.transition(ctx, w.ID, func(w *store.Workspace) error {
		if w.State == Starting || w.State == Running {
			return errUnchanged
		}
		w.Status.Unconfined = unconfined
		setState(w, Starting, "")
		return nil
	}); err != nil {
		return Workspace{}, err
	}
	return s.await(ctx, w, Running, seen, progress)
}

// Stop ends a workspace's processes, keeps its files, and waits until it is stopped.
func (s *Service) Stop(ctx context.Context, c *auth.Identity, name string) (Workspace, error) {
	w, err := s.find(ctx, c, name)
	if err != nil {
		return Workspace{}, err
	}
	if err := s.transition(ctx, w.ID, func(w *store.Workspace) error {
		if w.State == Stopping || w.State == Stopped {
			return errUnchanged
		}
		setState(w, Stopping, "")
		return nil
	}); err != nil {
		return Workspace{}, err
	}
	return s.await(ctx, w, Stopped, 0, nil)
}

// Delete removes a workspace, and waits until it is gone. Without force it
// refuses to lose work that is nowhere else.
func (s *Service) Delete(ctx context.Context, c *auth.Identity, name string, force bool) error {
	w, err := s.find(ctx, c, name)
	if err != nil {
		return err
	}
	if w.State != Deleting {
		if !force && w.State == Running {
			w.Status.Unpushed = s.unpushed(ctx, w)
		}
		if !force && w.Status.Unpushed != "" {
			return fault.Conflict.Errorf("workspace %q has unpushed work (%s): push it or save its diff, or delete with force to lose it", w.Name, w.Status.Unpushed)
		}
		if err := s.transition(ctx, w.ID, func(w *store.Workspace) error {
			setState(w, Deleting, "")
			return nil
		}); err != nil {
			return err
		}
	}
	_, err = s.await(ctx, w, Deleting, 0, nil)
	return err
}

// transition lets edit give a workspace a new state, and starts the job for it.
func (s *Service) transition(ctx context.Context, id string, edit func(*store.Workspace) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	w, err := s.db.UpdateWorkspace(context.WithoutCancel(ctx), id, func(w *store.Workspace) error {
		if w.State == Deleting {
			return errUnchanged // await reports it
		}
		return edit(w)
	})
	if err == nil {
		s.launch(w)
	} else if !errors.Is(err, errUnchanged) && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}

// await waits until a workspace has settled, and reports whether that is in the
// state wanted, or gone for Deleting. Log lines after seen go to progress.
func (s *Service) await(ctx context.Context, w store.Workspace, want string, seen int64, progress Progress) (Workspace, error) {
	for id, name := w.ID, w.Name; ; {
		changed, logged := s.Changed().Wait(), s.Logged().Wait()
		w, err := s.db.Workspace(ctx, id)
		if progress != nil {
			lines, _ := s.db.WorkspaceLog(ctx, id, seen, 100) // progress may have gaps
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
		case <-s.ctx.Done():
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

// supervise looks after running workspaces until the Service closes.
func (s *Service) supervise() {
	ticker := time.NewTicker(cmp.Or(s.opts.CheckEvery, 15*time.Second))
	defer ticker.Stop()
	for {
		records, err := s.db.Workspaces(s.ctx, "")
		s.warn(s.ctx, "list workspaces", err)
		if err == nil && s.db.Shared() {
			s.standBy(records)
		}
		for _, w := range records {
			if w.State == Running {
				s.inspect(s.ctx, w, true)
			}
		}
		select {
		case <-ticker.C:
		case <-s.check:
		case <-s.ctx.Done():
			return
		}
	}
}

// inspect fails a running workspace whose agent is gone, and may stop an idle
// one. An agent that is merely slow is left alone.
func (s *Service) inspect(ctx context.Context, seen store.Workspace, stopIdle bool) {
	asking, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	info, err := s.client(seen).GetInfo(asking, &agentv1.GetInfoRequest{})
	limit := time.Duration(specOf(seen).Template.IdleStop)
	var state, problem, note string
	switch {
	case err != nil && s.unreachable(asking, seen):
		state, problem = Failed, "its agent is gone, because it was killed or the machine restarted; the files are kept"
		note = "Failed: " + problem
	case err == nil && stopIdle && limit > 0 && info.IdleMs >= limit.Milliseconds():
		state, note = Stopping, "Unused for "+limit.String()
	default:
		return
	}
	s.warn(ctx, "update a workspace", s.transition(ctx, seen.ID, func(w *store.Workspace) error {
		if !w.UpdatedAt.Equal(seen.UpdatedAt) {
			return errUnchanged
		}
		s.log(ctx, w.ID, note)
		setState(w, state, problem)
		return nil
	}))
}

func (s *Service) unreachable(ctx context.Context, w store.Workspace) bool {
	conn, err := s.dial(ctx, specOf(w))
	if err == nil {
		conn.Close()
	}
	return err != nil && ctx.Err() == nil && !errors.Is(err, ErrOutOfReach)
}

// warn logs an error of background work, unless that work was cancelled.
func (s *Service) warn(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		slog.Warn("could not "+what, "error", err)
	}
}
