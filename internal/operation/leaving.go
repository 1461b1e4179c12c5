package operation

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

// leavingTimeout bounds the wait for a leaver's workspaces, which go on stopping afterwards.
const leavingTimeout = 2 * time.Minute

// A UserDeletion is a user to delete.
type UserDeletion struct {
	User string
	// Workspaces is "delete" or "transfer:USER". It may be empty if the user has none.
	Workspaces string
}

// disableUser locks a user out, and then ends all that runs for them. It is
// repeatable, which is how an admin finishes what a failure left undone.
func (s *Set) disableUser(ctx context.Context, c Caller, in UserRef) (auth.Person, error) {
	leaver, err := s.services.Directory.Changeable(ctx, in.User)
	if err != nil {
		return auth.Person{}, err
	}
	if leaver.ID == c.UserID {
		return auth.Person{}, fault.Conflict.Errorf("you cannot disable yourself; ask another admin")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavingTimeout)
	defer cancel()
	if err := s.lockOut(ctx, leaver); err != nil {
		return auth.Person{}, err
	}
	if err := s.services.Workspaces.Lifecycle.StopAllOf(ctx, leaver); err != nil {
		s.recordChange(c, "users/disable", change{detail: leaver.Name})
		return auth.Person{}, fault.Conflict.Errorf("%s is disabled, but not all of their workspaces have stopped: %w", leaver.Name, err)
	}
	return s.services.Directory.Person(ctx, leaver.ID)
}

// lockOut disables a user, and ends their sessions, chats and servers. Other
// replicas end theirs as they hear of it.
func (s *Set) lockOut(ctx context.Context, leaver store.User) error {
	if err := s.services.DB.SetDisabled(ctx, leaver.ID, true); err != nil {
		return err
	}
	s.services.Auth.Refresh(ctx)
	return errors.Join(s.services.Chats.InterruptAllOf(ctx, leaver.ID), s.services.Gateway.StopUnwanted(ctx, s.services.DB))
}

func (s *Set) enableUser(ctx context.Context, _ Caller, in UserRef) (auth.Person, error) {
	person, err := s.services.Directory.Person(ctx, in.User)
	if err != nil {
		return person, err
	}
	person.Disabled = false
	return person, s.services.DB.SetDisabled(ctx, person.ID, false)
}

// deleteUser checks everything first, so that a refusal changes nothing. It
// returns the user as they were.
func (s *Set) deleteUser(ctx context.Context, _ Caller, in UserDeletion) (store.User, error) {
	leaver, err := s.services.Directory.Changeable(ctx, in.User)
	if err != nil {
		return leaver, err
	}
	dispose, err := s.planForWorkspaces(ctx, leaver, in.Workspaces)
	if err != nil {
		return leaver, err
	}
	// An admin who deletes themselves loses their token on the way.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavingTimeout)
	defer cancel()
	if err := s.lockOut(ctx, leaver); err != nil {
		return leaver, err
	}
	if err := dispose(ctx); err != nil {
		return leaver, fault.Conflict.Errorf("%s is disabled, and was not deleted: %w", leaver.Name, err)
	}
	// Their last entries have to be stored while the name is still theirs.
	if err := s.services.Activity.Flush(ctx); err != nil {
		return leaver, err
	}
	return leaver, errors.Join(s.services.Directory.DeleteUser(ctx, leaver.ID), s.services.Budgets.Reload(ctx))
}

// planForWorkspaces returns the step that does with a leaver's workspaces what was asked.
func (s *Set) planForWorkspaces(ctx context.Context, leaver store.User, asked string) (func(context.Context) error, error) {
	lifecycle := s.services.Workspaces.Lifecycle
	switch heirName, isTransfer := strings.CutPrefix(asked, "transfer:"); {
	case isTransfer:
		heir, err := s.services.Directory.Person(ctx, heirName)
		mayWork := !heir.Disabled && access.Can(auth.Delegate(heir.User, store.Scope{}), access.Use, access.NewWorkspace{})
		if err == nil && (heir.ID == leaver.ID || !mayWork) {
			err = fault.Conflict.Errorf("%s could not use the workspaces; name a member or an admin who stays", heir.Name)
		}
		return func(ctx context.Context) error {
			if err := lifecycle.StopAllOf(ctx, leaver); err != nil {
				return err
			}
			return lifecycle.TransferAll(ctx, leaver, heir.User)
		}, err
	case asked == "delete":
		return func(ctx context.Context) error { return lifecycle.DeleteAllOf(ctx, leaver) }, nil
	case asked != "":
		return nil, fault.Invalid.Errorf(`workspaces must be "delete" or "transfer:USER", and not %.60q`, asked)
	}
	owned, err := s.services.DB.Workspaces(ctx, leaver.ID)
	if err == nil && len(owned) > 0 {
		var names []string
		for _, w := range owned {
			names = append(names, w.Name)
		}
		err = fault.Conflict.Errorf("%q still has workspaces (%s); say what becomes of them, with --workspaces delete or --workspaces transfer:USER",
			leaver.Name, strings.Join(names, ", "))
	}
	return func(context.Context) error { return nil }, err
}
