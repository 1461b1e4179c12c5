package workspace

import (
	"context"
	"errors"
	"log/slog"
	"time"

	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"

	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/store"
)

// A supervisor notices running workspaces whose agent has died, and stops idle ones.
type supervisor struct {
	db       *store.DB
	records  *Records
	agents   *Agents
	jobs     *jobs
	interval time.Duration
}

// run checks the workspaces until ctx ends: at each interval, and whenever a call loses contact with an agent.
func (s *supervisor) run(ctx context.Context) {
	ticker := time.NewTicker(s.interval)
	defer ticker.Stop()
	for {
		err := panics.Catch("the supervisor of workspaces", func() error { return s.checkAll(ctx) })
		warnUnlessCanceled(ctx, "check the workspaces", err)
		select {
		case <-ticker.C:
		case <-s.agents.lostContact:
		case <-ctx.Done():
			return
		}
	}
}

func (s *supervisor) checkAll(ctx context.Context) error {
	all, err := s.db.Workspaces(ctx, "")
	if err != nil {
		return err
	}
	if s.db.Shared() {
		s.jobs.followReplicas(all)
	}
	for _, w := range all {
		if w.State == Running {
			s.records.logRefusals(ctx, w)
			panics.Log("the check of the workspace "+w.ID, func() { s.inspect(ctx, w, true) })
		}
	}
	return nil
}

// inspect fails a running workspace whose agent is gone, and may stop an idle
// one. An agent that is merely slow is left alone.
func (s *supervisor) inspect(ctx context.Context, seen store.Workspace, stopIdle bool) {
	asking, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	info, err := s.agents.of(seen).GetInfo(asking, &agentv1.GetInfoRequest{})
	limit := time.Duration(specOf(seen).Template.IdleStop)
	var state, problem, note string
	switch {
	case err != nil && s.agentIsGone(asking, seen):
		state, problem = Failed, "its agent is gone, because it was killed or the machine restarted; the files are kept"
		note = "Failed: " + problem
	case err == nil && stopIdle && limit > 0 && info.IdleMs >= limit.Milliseconds():
		state, note = Stopping, "Unused for "+limit.String()
	default:
		return
	}
	warnUnlessCanceled(ctx, "update a workspace", s.jobs.transition(ctx, seen.ID, func(w *store.Workspace) error {
		if !w.UpdatedAt.Equal(seen.UpdatedAt) {
			return errUnchanged
		}
		s.records.appendLog(ctx, w.ID, note)
		setState(w, state, problem)
		return nil
	}))
}

func (s *supervisor) agentIsGone(ctx context.Context, w store.Workspace) bool {
	conn, err := s.agents.dial(ctx, specOf(w))
	if err == nil {
		conn.Close()
	}
	return err != nil && ctx.Err() == nil && !errors.Is(err, ErrOutOfReach)
}

// warnUnlessCanceled logs an error of background work, unless that work was cancelled.
func warnUnlessCanceled(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		slog.Warn("could not "+what, "error", err)
	}
}
