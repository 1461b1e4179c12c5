// Package budget holds users and organizations to their budgets.
//
// The totals of usage in the database are the truth. A [Keeper] has a copy of
// those that budgets need, so that a check does no I/O. It adds this replica's
// usage to the copy as that happens, and catches up with the others' in the background.
package budget

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/store"
)

// WarnAt is the share of a budget from which people are warned.
const WarnAt = 0.8

// A Keeper checks usage against the budgets of the file and of the database.
type Keeper struct {
	db  *store.DB
	log *activity.Log
	now func() time.Time

	// configured are the file's budgets, and rules is all that are in force. It is
	// nil while there is none, and a check then costs nothing.
	configured atomic.Pointer[[]config.Budget]
	rules      atomic.Pointer[rules]
	changed    wake.Signal

	// loading lets one reading of the database run at a time. No call takes it.
	loading sync.Mutex

	// mu guards ledger. No I/O runs under it.
	mu     sync.Mutex
	ledger ledger
}

// New returns a keeper without budgets. Run must be running for it to follow other replicas.
func New(db *store.DB, log *activity.Log) *Keeper {
	k := &Keeper{db: db, log: log, now: time.Now}
	k.configured.Store(new([]config.Budget))
	return k
}

// Changed wakes readers when a budget, or what has been used of one, may have changed.
func (k *Keeper) Changed() *wake.Signal { return &k.changed }

// A spender is someone whose usage counts against budgets.
type spender struct {
	id, name      string
	organizations store.OrganizationSet
}

func spenderOf(who *auth.Identity) spender {
	return spender{id: who.UserID, name: who.UserName, organizations: who.Organizations()}
}

// IsSet reports whether there is any budget. A nil keeper has none.
func (k *Keeper) IsSet() bool { return k != nil && k.rules.Load() != nil }

// AdmitCall counts a call to a tool, or refuses it if a budget of calls is used
// up. Counting before the call keeps many at once from overshooting.
func (k *Keeper) AdmitCall(who *auth.Identity) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := spenderOf(who)
	if reached, found := k.firstReached(s, config.Calls); found {
		return fault.Forbidden.Errorf("The call did not run. %s", reached.Message())
	}
	k.ledger.add(s, store.Totals{Calls: 1})
	return nil
}

// CallsUsedUp finds the budget for which AdmitCall would refuse a call, and counts nothing.
func (k *Keeper) CallsUsedUp(who *auth.Identity) (reached Standing, found bool) {
	if !k.IsSet() {
		return Standing{}, false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.firstReached(spenderOf(who), config.Calls)
}

// LimitsSpend reports whether any budget is one of spend.
func (k *Keeper) LimitsSpend() bool {
	inForce := k.rules.Load()
	return inForce != nil && slices.ContainsFunc(inForce.all, func(r rule) bool { return r.Measure == config.Spend })
}

// RefundCall undoes AdmitCall, for a call that was then denied.
func (k *Keeper) RefundCall(who *auth.Identity) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.ledger.add(spenderOf(who), store.Totals{Calls: -1})
}

// Reached returns the message of a budget that keeps a user's chats from going
// on, or "" if there is none.
func (k *Keeper) Reached(user store.User) string {
	if !k.IsSet() {
		return ""
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if reached, found := k.firstReached(spender{id: user.ID, name: user.Name, organizations: user.Memberships}, ""); found {
		return reached.Message()
	}
	return ""
}

// ChargeModel counts one request to a model, in the budgets and in the totals of usage.
func (k *Keeper) ChargeModel(user store.User, model string, used store.Totals) {
	if k.IsSet() {
		k.mu.Lock()
		k.ledger.turnTo(store.DayOf(k.now()))
		k.ledger.add(spender{id: user.ID, organizations: user.Memberships},
			store.Totals{InputTokens: used.InputTokens, OutputTokens: used.OutputTokens, Spend: used.Spend})
		k.mu.Unlock()
	}
	used.Calls = 1
	k.log.RecordModelUse(user, model, used)
}

// firstReached finds a budget that is used up, of one measure or of any if that
// is "". The caller holds k.mu.
func (k *Keeper) firstReached(s spender, measure string) (Standing, bool) {
	k.ledger.turnTo(store.DayOf(k.now()))
	for rule, account := range k.rules.Load().binding(s) {
		if (measure == "" || rule.Measure == measure) && k.ledger.used(account, rule.BudgetKey) >= rule.Amount {
			return k.standing(rule, account, s.name), true
		}
	}
	return Standing{}, false
}
