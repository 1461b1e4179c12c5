package chat

import (
	"context"

	"github.com/patchbay/patchbay/internal/store"
)

// readOwner keeps the turn's idea of its user current, since budgets follow
// their organizations.
func (t *Turn) readOwner(ctx context.Context) error {
	owner, err := t.service.DB.User(ctx, t.chat.OwnerID)
	if err == nil {
		t.owner = owner
	}
	return err
}

// chargeOwner counts what a commit added to the chat's usage for the chat's owner.
// Every runner records usage by committing it, so none can get round a budget.
func (t *Turn) chargeOwner(ctx context.Context, before, after store.ChatUsage) {
	used := store.Totals{
		InputTokens:  after.InputTokens - before.InputTokens,
		OutputTokens: after.OutputTokens - before.OutputTokens,
		Spend:        after.Spend - before.Spend,
	}
	if t.service.Budgets == nil || used == (store.Totals{}) {
		return
	}
	_ = t.readOwner(ctx) // If this fails, the organizations that the owner last had are charged.
	t.service.Budgets.ChargeModel(t.owner, t.chat.Model, used)
}

// budgetReached says which of its owner's budgets keeps the chat from another step, if one does.
func (t *Turn) budgetReached() string {
	message := t.service.Budgets.Reached(t.owner)
	if message == "" {
		return ""
	}
	return "The chat is paused. " + message + " Send a message then to go on."
}
