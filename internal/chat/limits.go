package chat

import (
	"cmp"
	"context"
	"fmt"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/store"
)

const defaultMaxSteps = 200

func (s *Service) limits(c store.Chat) store.ChatLimits {
	configured := orLimits(store.ChatLimits(s.Models.Config().Chats), store.ChatLimits{MaxSteps: defaultMaxSteps})
	return orLimits(c.Limits, configured)
}

// orLimits returns a, with the value from b for each limit that a leaves at zero.
func orLimits(a, b store.ChatLimits) store.ChatLimits {
	return store.ChatLimits{
		MaxSteps:  cmp.Or(a.MaxSteps, b.MaxSteps),
		MaxTokens: cmp.Or(a.MaxTokens, b.MaxTokens),
		MaxSpend:  cmp.Or(a.MaxSpend, b.MaxSpend),
	}
}

// overLimit says which limit keeps a chat from another step, if one does.
func (s *Service) overLimit(c store.Chat) string {
	if steps := s.limits(c).MaxSteps; c.TurnSteps >= steps {
		return fmt.Sprintf("The turn reached its limit of %d steps. To go on, send a message or run `patchbay chats limit %s --steps N`.", steps, c.ID)
	}
	return s.overLifetimeLimit(c)
}

// overLifetimeLimit is overLimit for the limits on the whole chat, which a new turn does not reset.
func (s *Service) overLifetimeLimit(c store.Chat) string {
	switch l := s.limits(c); {
	case l.MaxTokens > 0 && c.Usage.InputTokens+c.Usage.OutputTokens >= l.MaxTokens:
		return fmt.Sprintf("The chat reached its limit of %d tokens. To go on, run `patchbay chats limit %s --tokens N`.", l.MaxTokens, c.ID)
	case l.MaxSpend > 0 && c.Usage.Spend >= l.MaxSpend:
		return fmt.Sprintf("The chat reached its spend limit of %g. To go on, run `patchbay chats limit %s --spend N`.", l.MaxSpend, c.ID)
	}
	return ""
}

// SetLimits changes those of a chat's limits that are not zero. A chat that a
// limit had stopped goes on.
func (s *Service) SetLimits(ctx context.Context, who *auth.Identity, id string, l store.ChatLimits) (Chat, error) {
	if l.MaxSteps < 0 || l.MaxTokens < 0 || l.MaxSpend < 0 {
		return Chat{}, fault.Invalid.Errorf("max_steps, max_tokens and max_spend must be above zero")
	}
	return s.edit(ctx, who, id, func(e *store.ChatEdit) error {
		e.Limits = orLimits(l, e.Limits)
		if e.Limited && !e.Archived && s.overLimit(e.Chat) == "" {
			e.Append(RoleNotice, "The limit was raised, so the agent goes on.", nil)
			e.Status, e.LastError, e.Limited = store.ChatRunning, "", false
		}
		return nil
	})
}
