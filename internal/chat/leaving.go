package chat

import (
	"context"
	"errors"

	"github.com/patchbay/patchbay/internal/store"
)

// InterruptAllOf ends the turns of all of a user's chats, on whichever replica they run.
func (s *Service) InterruptAllOf(ctx context.Context, ownerID string) error {
	ids, err := s.DB.BusyChatsOf(ctx, ownerID)
	for _, id := range ids {
		_, failure := s.DB.EditChat(ctx, id, func(e *store.ChatEdit) error {
			interrupt(e)
			return nil
		})
		err = errors.Join(err, failure)
	}
	return err
}
