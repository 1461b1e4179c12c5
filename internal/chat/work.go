package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/panics"
	"github.com/patchbay/patchbay/internal/base/patch"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

const (
	// diffFile is the name under which the changes in a chat's workspace are attached.
	diffFile = "changes.diff"
	// startFile has the uncommitted changes that the workspace had been given when the chat began.
	startFile = "start.diff"
)

// errDiffNotAllowed says that a chat may not use workspace_diff, and so gets no diff.
var errDiffNotAllowed = errors.New("the chat may not read its workspace's diff")

// attachStart attaches startFile at the beginning of a chat whose workspace was created with uncommitted
// changes. The checkout that they came from has them already, and applying the work must not conflict with them.
func (t *Turn) attachStart(ctx context.Context) error {
	if t.chat.WorkspaceID == "" || t.chat.Agent != nil || len(t.history) > 1 || hasFile(t.chat, startFile) {
		return nil
	}
	w, err := t.service.DB.Workspace(ctx, t.chat.WorkspaceID)
	if err != nil || w.Plan.Parameters["dirty"] != "true" {
		return nil // The runner deals with a workspace that is gone.
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	diff, err := t.service.Workspaces.Diff(ctx, t.chat, maxFileBytes)
	if err != nil || len(diff) == 0 {
		return nil // Without the file, those changes are merged like any others.
	}
	return t.Commit(ctx, func(e *store.ChatEdit) { e.Attach(startFile, diff) })
}

// readDiff reads the changes in the chat's workspace, and returns the edit that
// brings the attached diff up to date. A diff is replaced only by a newer one of
// the same workspace, because it may be all that is left of the work.
func (t *Turn) readDiff(ctx context.Context) func(*store.ChatEdit) {
	if t.chat.WorkspaceID == "" || shuttingDown(ctx) {
		return func(*store.ChatEdit) {}
	}
	reading, cancel := outlastInterrupt(ctx, time.Minute)
	defer cancel()
	var diff, earlier []byte
	err := panics.Catch("reading a chat's diff", func() (err error) {
		diff, err = t.service.Workspaces.Diff(reading, t.chat, maxFileBytes)
		if err == nil && len(diff) > 0 && t.chat.DiffIsOnlyCopy {
			earlier, err = t.service.DB.ChatFileContent(reading, t.chat.ID, diffFile)
		}
		return err
	})
	stats := patch.Sum(patch.Parse(string(diff)))
	return func(e *store.ChatEdit) {
		switch {
		case errors.Is(err, errDiffNotAllowed):
		case err != nil:
			e.DiffIsStale = true
			e.Append(RoleNotice, "The workspace's diff could not be attached: "+strings.TrimSpace(err.Error()), nil)
		case len(diff) > 0:
			setAside(e, earlier)
			e.Attach(diffFile, diff)
			e.Changes, e.DiffIsStale, e.DiffIsOnlyCopy = stats, false, false
		case !e.DiffIsOnlyCopy:
			e.Attach(diffFile, nil)
			e.Changes, e.DiffIsStale = patch.Stats{}, false
		}
	}
}

// outlastInterrupt returns a context for the last work of a turn. An interrupt may come
// before that work or during it, and leaves it only shutdownGrace, since somebody then waits.
func outlastInterrupt(turn context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(turn), timeout)
	stop := context.AfterFunc(turn, func() {
		if !shuttingDown(turn) {
			wake.Sleep(ctx, shutdownGrace)
		}
		cancel()
	})
	return ctx, func() {
		stop()
		cancel()
	}
}

// setAside attaches the diff of a deleted workspace under a name of its own, unless it is nil.
func setAside(e *store.ChatEdit, diff []byte) {
	for n := 1; diff != nil; n++ {
		if name := fmt.Sprintf("changes-%d.diff", n); !hasFile(e.Chat, name) {
			e.Attach(name, diff)
			e.Append(RoleNotice, fmt.Sprintf("The changes that were made in the deleted workspace are kept as %s.", name), nil)
			return
		}
	}
}

// Work is all that a chat has changed, as a patch.
type Work struct {
	workspace.Diff
	Changes patch.Stats `json:"changes"`
	// Start is the part of the work that was there before the chat began, as a patch from the same commit.
	Start workspace.Diff `json:"start,omitzero"`
	// Warning says why the patch may lack the latest changes.
	Warning string `json:"warning,omitempty"`
}

// Work returns a chat's changes. While its workspace runs, live reads them from there. If it does not
// run, or the caller may not read it, they are those that were attached at the end of the last turn.
func (s *Service) Work(ctx context.Context, who *auth.Identity, id string, live func(workspaceID string) (workspace.Diff, error)) (Work, error) {
	c, err := s.load(ctx, who, id)
	if err != nil {
		return Work{}, err
	}
	var work Work
	if hasFile(c, startFile) {
		start, err := s.DB.ChatFileContent(ctx, id, startFile)
		if err != nil {
			return Work{}, err
		}
		work.Start = workspace.NewDiff(string(start), "")
	}
	if w, err := s.DB.Workspace(ctx, c.WorkspaceID); err == nil && w.State == workspace.Running {
		work.Diff, err = live(w.ID)
		if err != nil && fault.KindOf(err) != fault.Forbidden {
			return Work{}, err
		} else if err == nil && (work.Diff.Diff != "" || !c.DiffIsOnlyCopy) {
			work.Changes = patch.Sum(patch.Parse(work.Patch()))
			return work, nil
		}
	}
	saved, err := s.DB.ChatFileContent(ctx, id, diffFile)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return Work{}, err
	}
	work.Diff, work.Changes = workspace.NewDiff(string(saved), ""), patch.Sum(patch.Parse(string(saved)))
	if c.DiffIsStale {
		work.Warning = "The workspace could not be read when the last turn ended, so this may lack that turn's changes."
	}
	return work, nil
}

// Push commits a chat's work, under its title unless push has a message, and pushes it.
func (s *Service) Push(ctx context.Context, who *auth.Identity, id string, push workspace.Push) (workspace.Pushed, error) {
	c, err := s.load(ctx, who, id)
	if err != nil {
		return workspace.Pushed{}, err
	} else if c.Status.Busy() {
		return workspace.Pushed{}, fault.Conflict.Errorf("the chat is still at work; wait for its turn to end, or interrupt it")
	}
	if _, err := s.DB.Workspace(ctx, c.WorkspaceID); errors.Is(err, store.ErrNotFound) {
		return workspace.Pushed{}, fault.Conflict.Errorf(
			"the chat has no workspace to push from; `patchbay chats apply %s` applies any work that it left", id)
	}
	push.Message = cmp.Or(push.Message, c.Title)
	return s.Workspaces.Push(ctx, who, c.WorkspaceID, push)
}

// stopOwnWorkspace stops the workspace that an archived chat created, unless a chat is still at work there.
func (s *Service) stopOwnWorkspace(ctx context.Context, c store.Chat) {
	if !c.Archived || c.WorkspaceID == "" || c.WorkspaceID != c.CreatedWorkspace {
		return
	}
	there, err := s.DB.Chats(ctx, store.ChatFilter{OwnerID: c.OwnerID, WorkspaceID: c.WorkspaceID, Archived: true, Limit: 1000})
	if err == nil && !slices.ContainsFunc(there, func(other store.Chat) bool { return other.Status.Busy() }) {
		err = s.Workspaces.Stop(ctx, c)
	}
	if err != nil && ctx.Err() == nil && fault.KindOf(err) != fault.NotFound {
		slog.Warn("could not stop the workspace of an archived chat", "chat", c.ID, "error", err)
	}
}
