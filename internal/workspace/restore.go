package workspace

import (
	"context"
	"errors"
	"slices"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// A workspace has processes and files that no backup holds. If a restore
// dropped its record, they would stay, with nothing to find or delete them by.

// KeepAcrossRestore adds to a backup the workspaces that it lacks, and then calls
// restore. Their tokens are not in the backup, so they are stopped, as is one
// that the backup knows only as stopped.
func (s *Service) KeepAcrossRestore(ctx context.Context, backup *store.DB, restore func() error) error {
	// No workspace may change between being read here and the restore.
	s.jobs.mu.Lock()
	defer s.jobs.mu.Unlock()
	present, err := s.jobs.db.Workspaces(ctx, "")
	if err != nil {
		return err
	}
	var kept []store.Workspace
	for _, w := range present {
		w, isChanged, err := carryInto(ctx, backup, w)
		if err != nil {
			return err
		}
		if isChanged && inTransition(w.State) {
			kept = append(kept, w)
		}
	}
	if err := restore(); err != nil {
		return err
	}
	for _, w := range kept {
		s.jobs.launch(w)
	}
	return nil
}

// carryInto makes a backup agree with a workspace that exists, and reports whether that changed it.
func carryInto(ctx context.Context, backup *store.DB, w store.Workspace) (_ store.Workspace, isChanged bool, err error) {
	saved, err := backup.Workspace(ctx, w.ID)
	if err == nil && saved.State == w.State && !inTransition(w.State) {
		return saved, false, nil
	}
	if w.State == Running || w.State == Starting {
		setState(&w, Stopping, "")
	}
	if err == nil {
		w, err = backup.UpdateWorkspace(ctx, w.ID, func(saved *store.Workspace) error {
			saved.State, saved.Status = w.State, w.Status
			return nil
		})
		return w, true, err
	} else if !errors.Is(err, store.ErrNotFound) {
		return w, false, err
	}

	if w.OwnerID, err = ownerIn(ctx, backup, w.OwnerID); err != nil {
		return w, false, err
	}
	if _, err := backup.WorkspaceOf(ctx, w.OwnerID, w.Name); err == nil {
		const suffixLength = 4
		w.Name += "-" + w.ID[len(w.ID)-suffixLength:]
	}
	return w, true, backup.CreateWorkspace(ctx, &w)
}

// ownerIn returns the backup's user who takes a workspace: the same one, or else an admin.
func ownerIn(ctx context.Context, backup *store.DB, ownerID string) (string, error) {
	users, err := backup.Users(ctx)
	if err != nil {
		return "", err
	}
	for _, isHeir := range []func(store.User) bool{
		func(u store.User) bool { return u.ID == ownerID },
		func(u store.User) bool { return u.Role == store.RoleAdmin && u.Name == auth.AdminUser },
		func(u store.User) bool { return u.Role == store.RoleAdmin },
	} {
		if i := slices.IndexFunc(users, isHeir); i >= 0 {
			return users[i].ID, nil
		}
	}
	return "", fault.Invalid.Errorf("this is not a backup of Patchbay: it has no admin")
}
