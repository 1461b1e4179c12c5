package operation

import (
	"context"
	"fmt"
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/store"
)

// This file finds the settings that are valid, but do not do what an admin must have meant.
// It passes over a failure of the database, which the daemon's status reports by itself.

// teamWarnings returns them all, for a caller who may read everything.
func (s *Set) teamWarnings(ctx context.Context, c Caller) []string {
	settings, err := s.services.Chats.Models.Settings(ctx, c.Identity)
	if err != nil {
		return nil
	}
	return slices.Concat(s.unknownOrganizations(ctx, settings.Models), s.unknownInBudgets(ctx), s.unpricedModels(settings.Models))
}

// unknownOrganizations warns of servers and models that are limited to an
// organization which does not exist, since a misspelt name hides them from everyone.
func (s *Set) unknownOrganizations(ctx context.Context, models []chat.ModelSetting) (warnings []string) {
	existing, err := s.services.DB.Organizations(ctx)
	if err != nil {
		return nil
	}
	check := func(kind, name string, organizations []string) {
		for _, organization := range organizations {
			if !slices.ContainsFunc(existing, func(o store.Organization) bool { return o.Name == organization }) {
				warnings = append(warnings, fmt.Sprintf("the %s %q is limited to the organization %q, which does not exist yet", kind, name, organization))
			}
		}
	}
	for server := range s.services.Gateway.Fleet.Roster().All() {
		check("server", server.Name, server.Entry.Organizations)
	}
	for _, model := range models {
		check("model", model.ID, model.Organizations)
	}
	return warnings
}

// unknownInBudgets warns of the file's budgets that bind nobody, since a misspelt name limits nothing.
func (s *Set) unknownInBudgets(ctx context.Context) (warnings []string) {
	for i, b := range s.services.Gateway.Config().Budgets {
		if err := s.nameWhoIsBound(ctx, &b); fault.KindOf(err) == fault.NotFound {
			warnings = append(warnings, fmt.Sprintf("budget %d binds nobody yet: %v", i+1, err))
		}
	}
	return warnings
}

// unpricedModels warns of the models that no budget of spend can limit.
func (s *Set) unpricedModels(models []chat.ModelSetting) (warnings []string) {
	if !s.services.Budgets.LimitsSpend() {
		return nil
	}
	for _, model := range models {
		if !model.Disabled && model.InputPrice == 0 && model.OutputPrice == 0 {
			warnings = append(warnings, fmt.Sprintf("the model %q has no prices, so it counts against no budget of spend", model.ID))
		}
	}
	return warnings
}
