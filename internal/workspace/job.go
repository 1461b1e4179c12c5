package workspace

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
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

// launch replaces a workspace's job with one for its new state. s.mu is held.
func (s *Service) launch(w store.Workspace) {
	if s.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(s.ctx)
	previous, j := s.jobs[w.ID], &job{cancel, make(chan struct{})}
	s.jobs[w.ID] = j
	if previous != nil {
		previous.cancel()
	}
	s.work.Go(func() {
		defer close(j.done)
		defer cancel()
		if previous != nil {
			<-previous.done
		}
		s.runAlone(ctx, w)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.jobs[w.ID] == j {
			delete(s.jobs, w.ID)
		}
	})
}

func (s *Service) run(ctx context.Context, w store.Workspace) {
	var state string
	var err error
	switch w.State {
	case Starting:
		if state, err = Running, s.start(ctx, &w); err != nil && ctx.Err() == nil {
			s.warn(ctx, "clean up a workspace", s.halt(ctx, w))
		}
	case Stopping:
		state, err = Stopped, s.stop(ctx, &w)
	case Deleting:
		if err = s.remove(ctx, w); err == nil {
			return
		}
	case Failed:
		s.warn(ctx, "clean up a workspace", s.halt(ctx, w))
		return
	}
	problem, note := "", "The workspace is "+state
	if err != nil {
		state, problem = Failed, agent.Plain(err).Error()
		note = "Failed: " + problem
	}
	s.log(ctx, w.ID, note)
	// Callers wait for this, so it has to outlast an outage of the database.
	for {
		err := s.record(ctx, &w, func(w *store.Workspace) {
			if setState(w, state, problem); state == Running {
				w.Status.Unpushed = unchecked
			}
		})
		s.warn(ctx, "update a workspace", err)
		if err == nil || errors.Is(err, errOvertaken) || !wake.Sleep(ctx, time.Second) {
			return
		}
	}
}

// record stores what a job has done, unless another job has replaced it.
func (s *Service) record(ctx context.Context, w *store.Workspace, edit func(*store.Workspace)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	updated, err := s.db.UpdateWorkspace(ctx, w.ID, func(stored *store.Workspace) error {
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

func (s *Service) start(ctx context.Context, w *store.Workspace) error {
	spec := specOf(*w)
	d, err := s.driverOf(spec)
	if err != nil {
		return err
	}
	s.log(ctx, w.ID, "Starting with the "+spec.Template.Driver+" driver")
	if err := s.halt(ctx, *w); err != nil {
		return err
	}
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := d.Start(starting, spec); err != nil {
		return err
	}
	if err := s.configure(ctx, w); err != nil {
		return err
	}
	if w.Plan.Repo != "" && !w.Status.Cloned {
		base, err := s.clone(ctx, *w)
		if err != nil {
			return err
		}
		if err := s.record(ctx, w, func(w *store.Workspace) { w.Status.Cloned, w.Status.Base = true, base }); err != nil {
			return err
		}
	}
	if strings.TrimSpace(spec.Template.Setup) != "" && !w.Status.SetUp {
		if err := s.setUp(ctx, *w, spec.Template.Setup); err != nil {
			return err
		}
		return s.record(ctx, w, func(w *store.Workspace) { w.Status.SetUp = true })
	}
	return nil
}

// configure gives a new agent the workspace's environment, with a new token.
func (s *Service) configure(ctx context.Context, w *store.Workspace) error {
	client := s.client(*w)
	info, err := client.GetInfo(ctx, &agentv1.GetInfoRequest{})
	if err != nil {
		return err
	}
	secret, token, err := s.opts.Auth.Issue(ctx, store.Token{UserID: w.OwnerID, Name: "workspace " + w.Name, Scope: w.Plan.Scope})
	if err != nil {
		return err
	}
	// EMAIL lets git commit where no identity is configured.
	env := map[string]string{"EMAIL": token.UserName + "@patchbay.invalid"}
	for name, value := range specOf(*w).Template.Env {
		env[name] = string(value)
	}
	for name, value := range w.Plan.Parameters {
		env["PARAM_"+strings.ToUpper(name)] = value
	}
	env[tokenVariable] = secret
	if _, err := client.SetEnvironment(ctx, &agentv1.SetEnvironmentRequest{Env: env}); err != nil {
		return err
	}
	return s.record(ctx, w, func(w *store.Workspace) { w.Status.Directory = info.Directory })
}

func (s *Service) setUp(ctx context.Context, w store.Workspace, script string) error {
	s.log(ctx, w.ID, "Running the setup script")
	var partial string
	command := &agentv1.Command{Argv: []string{"sh", "-ec", strings.ReplaceAll(script, "\r\n", "\n")}}
	result, err := execute(ctx, s.client(w), command, setupTimeout, func(text string) {
		text = partial + text
		end := strings.LastIndexAny(text, "\r\n") + 1
		if len(text)-end > maxLogLine {
			end = len(text)
		}
		s.log(ctx, w.ID, text[:end])
		partial = text[end:]
	})
	s.log(ctx, w.ID, partial)
	switch {
	case err != nil:
		return err
	case result.TimedOut:
		return fmt.Errorf("the setup script was still running after %s", setupTimeout)
	case *result.ExitCode != 0:
		tail := result.Output[max(0, len(result.Output)-1000):]
		return fmt.Errorf("the setup script exited with code %d\n%s", *result.ExitCode, strings.ToValidUTF8(tail, ""))
	}
	return nil
}

func (s *Service) stop(ctx context.Context, w *store.Workspace) error {
	s.log(ctx, w.ID, "Stopping")
	unpushed := w.Status.Unpushed
	if unpushed == unchecked {
		unpushed = s.unpushed(ctx, *w)
	}
	if err := s.halt(ctx, *w); err != nil {
		return err
	}
	return s.record(ctx, w, func(w *store.Workspace) { w.Status.Unpushed = unpushed })
}

// halt revokes a workspace's token and ends its processes, if it has any.
func (s *Service) halt(ctx context.Context, w store.Workspace) error {
	defer s.disconnect(w.ID)
	spec := specOf(w)
	d, err := s.driverOf(spec)
	if err != nil {
		return err
	}
	return errors.Join(s.revoke(ctx, w), d.Stop(ctx, spec))
}

// revoke deletes every token that is bound to a workspace.
func (s *Service) revoke(ctx context.Context, w store.Workspace) error {
	tokens, err := s.db.Tokens(ctx, w.OwnerID)
	for _, t := range tokens {
		if t.Scope.Workspace == w.ID {
			err = errors.Join(err, s.db.DeleteToken(ctx, t.ID, w.OwnerID))
		}
	}
	return err
}

func (s *Service) remove(ctx context.Context, w store.Workspace) error {
	spec := specOf(w)
	d, err := s.driverOf(spec)
	if err != nil {
		return err
	}
	if err = s.halt(ctx, w); err == nil {
		err = d.Delete(ctx, spec)
	}
	if errors.Is(err, errHomeAway) { // It may never come back.
		slog.Warn("a deleted workspace's files stay in the home of a replica that is not running", "workspace", w.ID, "home", spec.Home)
	} else if err != nil {
		return err
	}
	return s.db.DeleteWorkspace(ctx, w.ID)
}
