package budget

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// A rule is one budget that is in force.
type rule struct {
	store.Budget
	inFile bool
}

// rules are the budgets in force, by the name of their user or organization. They never change.
type rules struct {
	all                  []rule
	users, organizations map[string][]rule
}

// newRules returns nil if there is no budget.
func newRules(configured []config.Budget, stored []store.Budget) *rules {
	if len(configured)+len(stored) == 0 {
		return nil
	}
	r := &rules{users: map[string][]rule{}, organizations: map[string][]rule{}}
	for _, budget := range configured {
		r.all = append(r.all, rule{Budget: fromConfig(budget), inFile: true})
	}
	for _, budget := range stored {
		r.all = append(r.all, rule{Budget: budget})
	}
	for _, one := range r.all {
		byName := r.users
		if one.Subject == store.ByOrganization {
			byName = r.organizations
		}
		byName[one.Name] = append(byName[one.Name], one)
	}
	return r
}

func fromConfig(budget config.Budget) store.Budget {
	converted := store.Budget{BudgetKey: store.BudgetKey{Subject: store.ByUser, Name: budget.User, Per: budget.Per}}
	if budget.Organization != "" {
		converted.Subject, converted.Name = store.ByOrganization, budget.Organization
	}
	converted.Measure, converted.Amount = budget.Limit()
	return converted
}

// binding yields each budget that binds a spender, with the account that it
// limits. A budget that names a user takes the place of the one for each user
// that has the same measure and period.
func (r *rules) binding(s spender) iter.Seq2[rule, accountKey] {
	return func(yield func(rule, accountKey) bool) {
		if r == nil {
			return
		}
		own, account := r.users[s.name], accountKey{subject: store.ByUser, id: s.id}
		for _, named := range own {
			if !yield(named, account) {
				return
			}
		}
		for _, general := range r.users[config.EachUser] {
			isReplaced := slices.ContainsFunc(own, func(named rule) bool { return named.Measure == general.Measure && named.Per == general.Per })
			if !isReplaced && !yield(general, account) {
				return
			}
		}
		for name := range s.organizations.All() {
			for _, shared := range r.organizations[name] {
				if !yield(shared, accountKey{subject: store.ByOrganization, id: name}) {
					return
				}
			}
		}
	}
}

// Put stores a budget in place of the one for the same people, measure and period.
func (k *Keeper) Put(ctx context.Context, budget config.Budget) error {
	if err := budget.Check(); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	stored := fromConfig(budget)
	if err := k.checkNotInFile(stored.BudgetKey); err != nil {
		return err
	}
	if err := k.db.PutBudget(ctx, stored); err != nil {
		return err
	}
	return k.Reload(ctx)
}

// Delete removes the stored budget for the same people, measure and period, whatever its amount.
func (k *Keeper) Delete(ctx context.Context, budget config.Budget) error {
	if err := budget.Check(); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	key := fromConfig(budget).BudgetKey
	err := k.db.DeleteBudget(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return cmp.Or(k.checkNotInFile(key), fault.NotFound.Errorf(`there is no such budget; "patchbay budgets list" shows them`))
	} else if err != nil {
		return err
	}
	return k.Reload(ctx)
}

func (k *Keeper) checkNotInFile(key store.BudgetKey) error {
	if slices.ContainsFunc(*k.configured.Load(), func(b config.Budget) bool { return fromConfig(b).BudgetKey == key }) {
		return fault.Conflict.Errorf("this budget is in the configuration file, which Patchbay never writes; change it there")
	}
	return nil
}
