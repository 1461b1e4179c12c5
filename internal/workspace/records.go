package workspace

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
)

// Records reads and annotates what the database holds about workspaces: their
// state, their task and their log.
type Records struct {
	db      *store.DB
	drivers *Drivers
}

// Changed wakes its readers when any workspace's state or task changes.
func (r *Records) Changed() *wake.Signal { return r.db.Signal(store.TopicWorkspaces) }

// Logged wakes its readers when any workspace's log grows.
func (r *Records) Logged() *wake.Signal { return r.db.Signal(store.TopicWorkspaceLogs) }

// List returns the caller's workspaces by name.
func (r *Records) List(ctx context.Context, c *auth.Identity) ([]Workspace, error) {
	records, err := r.db.Workspaces(ctx, c.UserID)
	list := []Workspace{}
	for _, w := range records {
		if mayUse(c, w) {
			list = append(list, view(w))
		}
	}
	return list, err
}

// Get returns one of the caller's workspaces.
func (r *Records) Get(ctx context.Context, c *auth.Identity, name string) (Workspace, error) {
	w, err := r.find(ctx, c, name)
	return view(w), err
}

func mayUse(c *auth.Identity, w store.Workspace) bool {
	return access.Can(c, access.Read, access.Workspace{ID: w.ID, OwnerID: w.OwnerID})
}

func (r *Records) find(ctx context.Context, c *auth.Identity, name string) (store.Workspace, error) {
	name = cmp.Or(name, c.Scope.Workspace)
	if name == "" {
		return store.Workspace{}, fault.Invalid.Errorf("workspace is required: give the name or id of one from list_workspaces")
	}
	w, err := r.db.WorkspaceOf(ctx, c.UserID, name)
	if err == nil && mayUse(c, w) {
		return w, nil
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return store.Workspace{}, err
	}
	var names []string
	list, _ := r.List(ctx, c) // The list is only for the hint.
	for _, w := range list {
		names = append(names, w.Name)
	}
	return store.Workspace{}, fault.NotFound.Errorf("workspace %q not found%s", name,
		cmp.Or(spell.Hint(name, slices.Values(names)), "; list the workspaces to see yours"))
}

func (r *Records) findRunning(ctx context.Context, c *auth.Identity, name string) (store.Workspace, error) {
	w, err := r.find(ctx, c, name)
	if err == nil && w.State != Running {
		err = notRunning(w)
	}
	return w, err
}
