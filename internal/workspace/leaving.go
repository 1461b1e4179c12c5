package workspace

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/store"
)

// This file deals with all the workspaces of a user who leaves. Whoever calls it
// has been authorized to end that user's work, which gives no way to look into it.

// forEachOf runs f on all of a user's workspaces at once, as that user.
func (l *Lifecycle) forEachOf(ctx context.Context, owner store.User, f func(*auth.Identity, store.Workspace) error) error {
	all, err := l.db.Workspaces(ctx, owner.ID)
	if err != nil {
		return err
	}
	failures := make([]error, len(all))
	var work sync.WaitGroup
	for i, w := range all {
		work.Go(func() {
			if err := f(auth.Delegate(owner, store.Scope{}), w); err != nil && fault.KindOf(err) != fault.NotFound {
				failures[i] = fmt.Errorf("workspace %q: %w", w.Name, err)
			}
		})
	}
	work.Wait()
	return errors.Join(failures...)
}

// StopAllOf stops a user's workspaces, and waits until they have stopped.
func (l *Lifecycle) StopAllOf(ctx context.Context, owner store.User) error {
	return l.forEachOf(ctx, owner, func(as *auth.Identity, w store.Workspace) error {
		if w.State == Deleting {
			return l.Delete(ctx, as, w.ID, true)
		}
		_, err := l.Stop(ctx, as, w.ID)
		return err
	})
}

// DeleteAllOf deletes a user's workspaces, with any work that was not pushed.
func (l *Lifecycle) DeleteAllOf(ctx context.Context, owner store.User) error {
	return l.forEachOf(ctx, owner, func(as *auth.Identity, w store.Workspace) error { return l.Delete(ctx, as, w.ID, true) })
}

// TransferAll gives one user's workspaces, which must have been stopped, to
// another. One whose name the new owner has already gets a number after it.
func (l *Lifecycle) TransferAll(ctx context.Context, from, to store.User) error {
	return l.forEachOf(ctx, from, func(_ *auth.Identity, w store.Workspace) error {
		const maxStem = 56 // This leaves room for a number within the 63 bytes of a name.
		stem := strings.TrimRight(textfile.Clip(w.Name, maxStem), "-")
		w.Plan.Branch = branchOf(w) // It has the old name in it.
		w.OwnerID = to.ID
		w.Plan.Scope.Chat, w.Plan.Author = "", store.Author{}
		for number := 2; ; number++ {
			if err := l.db.TransferWorkspace(ctx, w); !errors.Is(err, store.ErrExists) {
				return err
			}
			w.Name = fmt.Sprintf("%s-%d", stem, number)
		}
	})
}
