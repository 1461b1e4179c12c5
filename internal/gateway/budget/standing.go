package budget

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// A Standing is a budget with how much of it has been used.
type Standing struct {
	config.Budget
	// UsedBy is, under a budget for each user, the one whom Used is about.
	UsedBy   string    `json:"used_by,omitempty" doc:"For a budget of each user, the one who has used the most of it."`
	Used     float64   `json:"used"`
	ResetsAt time.Time `json:"resets_at"`
	InFile   bool      `json:"in_file"`
}

// standing describes a rule for one account. The caller holds k.mu.
func (k *Keeper) standing(r rule, account accountKey, userName string) Standing {
	_, next := bounds(r.Per, k.ledger.day)
	s := Standing{Budget: config.Budget{Per: r.Per}, Used: k.ledger.used(account, r.BudgetKey), ResetsAt: next.Start(), InFile: r.inFile}
	_ = s.SetLimit(r.Measure, r.Amount) // It was checked on its way in.
	switch {
	case r.Subject == store.ByOrganization:
		s.Organization = r.Name
	case r.Name == config.EachUser:
		s.User, s.UsedBy = r.Name, userName
	default:
		s.User = r.Name
	}
	return s
}

// Share returns the part of the budget that has been used, which is 1 at the limit.
func (s Standing) Share() float64 {
	if _, amount := s.Limit(); amount > 0 {
		return s.Used / amount
	}
	return 1
}

// Whose names who has used it, as in "bob" or "the organization research".
func (s Standing) Whose() string {
	if s.Organization != "" {
		return "the organization " + s.Organization
	}
	return cmp.Or(s.UsedBy, s.User)
}

// Label names whom the budget binds, for a list. Under a budget for each user, it adds the one whom Used is about.
func (s Standing) Label() string {
	switch {
	case s.Organization != "":
		return "Organization " + s.Organization
	case s.User != config.EachUser:
		return s.User
	case s.Used > 0:
		return "Each user: " + s.UsedBy
	}
	return "Each user"
}

// Allowance describes the limit, as in "1,000 calls a day".
func (s Standing) Allowance() string {
	measure, amount := s.Limit()
	if measure == config.Spend {
		return fmt.Sprintf("%s in spend a %s", humanize.Commaf(amount), s.Per)
	}
	if amount == 1 {
		measure = strings.TrimSuffix(measure, "s")
	}
	return fmt.Sprintf("%s %s a %s", humanize.Commaf(amount), measure, s.Per)
}

// Resets says when the next period begins.
func (s Standing) Resets() string { return s.ResetsAt.Format("2006-01-02 at 15:04 UTC") }

// Message tells someone whom the budget has stopped why, and for how long.
func (s Standing) Message() string {
	const message = "The budget of %s for %s is used up. It resets on %s; until then only an admin can raise it."
	return fmt.Sprintf(message, s.Allowance(), s.Whose(), s.Resets())
}

// Standings returns the budgets that bind the caller, or for an admin or an auditor
// all of them. A budget for each user then comes once for the user who has used
// the most of it, and once for everyone else who is past [WarnAt].
func (k *Keeper) Standings(ctx context.Context, who *auth.Identity) ([]Standing, error) {
	inForce, standings := k.rules.Load(), []Standing{}
	if inForce == nil {
		return standings, nil
	}
	seesAll, spenders := access.Can(who, access.Audit, access.Installation{}), []spender{spenderOf(who)}
	if seesAll {
		users, err := k.db.Users(ctx)
		if err != nil {
			return nil, err
		}
		spenders = nil
		for _, user := range users {
			spenders = append(spenders, spender{id: user.ID, name: user.Name})
		}
	}
	byRule := map[rule][]Standing{}
	for _, s := range spenders {
		k.mu.Lock() // It is taken for one user at a time, since calls wait for it.
		k.ledger.turnTo(store.DayOf(k.now()))
		for r, account := range inForce.binding(s) {
			byRule[r] = append(byRule[r], k.standing(r, account, s.name))
		}
		k.mu.Unlock()
	}
	for _, r := range inForce.all {
		found := byRule[r]
		if found == nil && seesAll { // It is an organization's, or binds nobody yet.
			k.mu.Lock()
			found = []Standing{k.standing(r, accountKey{subject: r.Subject, id: r.Name}, "")}
			k.mu.Unlock()
		}
		slices.SortStableFunc(found, func(a, b Standing) int { return cmp.Compare(b.Used, a.Used) })
		for i, s := range found {
			if i == 0 || s.Used > 0 && s.Share() >= WarnAt {
				standings = append(standings, s)
			}
		}
	}
	return standings, nil
}
