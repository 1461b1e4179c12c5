package budget

import (
	"context"
	"log/slog"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	// A keeper rests between two readings of today's usage for restFactor times as
	// long as the last one took, and for at least minRest.
	minRest    = 100 * time.Millisecond
	restFactor = 20
	// rereadEvery is how often the earlier days are read too, since a replica may have written them late.
	rereadEvery = 10 * time.Minute
)

// Configure puts the file's budgets in force. If the database does not answer, Run does so as soon as it can.
func (k *Keeper) Configure(ctx context.Context, budgets []config.Budget) {
	k.configured.Store(&budgets)
	_ = k.Reload(ctx) // Run meets the same failure, and reports it.
	k.db.Signal(store.TopicBudgets).Broadcast()
}

// Reload reads the stored budgets, and all the usage that counts against any budget.
func (k *Keeper) Reload(ctx context.Context) error {
	k.loading.Lock()
	defer k.loading.Unlock()
	defer k.changed.Broadcast()
	stored, err := k.db.Budgets(ctx)
	if err != nil {
		return err
	}
	next := newRules(*k.configured.Load(), stored)
	if next == nil {
		k.rules.Store(nil)
		k.mu.Lock()
		defer k.mu.Unlock()
		k.ledger = ledger{}
		return nil
	}
	if !k.IsSet() {
		_ = k.log.Flush(ctx) // The ledger has counted nothing so far. The log reports its own failure.
	}
	if err := k.catchUp(ctx, config.BudgetPeriods); err != nil {
		return err
	}
	k.rules.Store(next)
	return nil
}

// catchUp reads the usage in some periods into the ledger. For a week or a month
// that is of the days before today.
func (k *Keeper) catchUp(ctx context.Context, periods []string) error {
	read := ledger{day: store.DayOf(k.now())}
	for _, per := range periods {
		first, _ := bounds(per, read.day)
		query := store.UsageQuery{Since: first.Start(), Until: read.day.Start()}
		if per == "day" {
			query.Until = (read.day + 1).Start()
		}
		for _, query.By = range []store.Dimension{store.ByUser, store.ByOrganization} {
			rows, err := k.db.UsageSums(ctx, query)
			if err != nil {
				return err
			}
			for _, row := range rows {
				switch account := read.account(accountKey{subject: query.By, id: row.Key}); per {
				case "week":
					account.earlierInWeek = row.Totals
				case "month":
					account.earlierInMonth = row.Totals
				default:
					account.today = row.Totals
				}
			}
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ledger.catchUp(read)
	return nil
}

// Run follows the stored budgets and, while there is any, everyone's usage, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for ctx.Err() == nil {
		budgetsChanged := k.db.Signal(store.TopicBudgets).Wait()
		err := k.Reload(ctx)
		if err == nil {
			err = k.followUsage(ctx, budgetsChanged)
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("cannot read what has been used of the budgets; will try again", "error", err)
			wake.Sleep(ctx, time.Second)
		}
	}
}

// followUsage reads today's usage whenever it changes, until it is time to reload.
func (k *Keeper) followUsage(ctx context.Context, budgetsChanged <-chan struct{}) error {
	reread := time.After(rereadEvery)
	for {
		var called, charged <-chan struct{}
		if k.IsSet() {
			called, charged = k.db.Signal(store.TopicActivity).Wait(), k.db.Signal(store.TopicUsage).Wait()
			began := time.Now()
			if err := k.catchUp(ctx, []string{"day"}); err != nil {
				return err
			}
			k.changed.Broadcast()
			wake.Sleep(ctx, max(minRest, restFactor*time.Since(began)))
		}
		select {
		case <-called:
		case <-charged:
		case <-budgetsChanged:
			return nil
		case <-reread:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}
