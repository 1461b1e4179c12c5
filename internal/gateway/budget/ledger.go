package budget

import (
	"math"

	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
)

// An accountKey is a user's id or an organization's name.
type accountKey struct {
	subject store.Dimension
	id      string
}

// An account is what has been used today, and before today in this week and this month.
type account struct{ today, earlierInWeek, earlierInMonth store.Totals }

// A ledger has the accounts as of one day. Its zero value is ready to use.
type ledger struct {
	day      store.Day
	accounts map[accountKey]*account
}

// bounds returns the first day of the period that a day is in, and of the next.
// Weeks begin on Monday, and everything is in UTC.
func bounds(per string, day store.Day) (first, next store.Day) {
	switch date := day.Start(); per {
	case "week":
		first = day - store.Day(date.Weekday()+6)%7
		return first, first + 7
	case "month":
		first = day - store.Day(date.Day()-1)
		return first, store.DayOf(first.Start().AddDate(0, 1, 0))
	default:
		return day, day + 1
	}
}

func (l *ledger) account(key accountKey) *account {
	if l.accounts[key] == nil {
		if l.accounts == nil {
			l.accounts = map[accountKey]*account{}
		}
		l.accounts[key] = new(account)
	}
	return l.accounts[key]
}

// add counts usage for a spender and for each of their organizations.
func (l *ledger) add(s spender, used store.Totals) {
	l.account(accountKey{subject: store.ByUser, id: s.id}).today.Add(used)
	for name := range s.organizations.All() {
		l.account(accountKey{subject: store.ByOrganization, id: name}).today.Add(used)
	}
}

// turnTo begins a new day, and with it any new week or month.
func (l *ledger) turnTo(day store.Day) {
	if day <= l.day {
		return
	}
	_, nextWeek := bounds("week", l.day)
	_, nextMonth := bounds("month", l.day)
	for _, before := range l.accounts {
		var after account
		if day < nextWeek {
			after.earlierInWeek = before.since("week")
		}
		if day < nextMonth {
			after.earlierInMonth = before.since("month")
		}
		*before = after
	}
	l.day = day
}

// since returns what has been used since the start of a period.
func (a *account) since(per string) store.Totals {
	sum := a.today
	switch per {
	case "week":
		sum.Add(a.earlierInWeek)
	case "month":
		sum.Add(a.earlierInMonth)
	}
	return sum
}

// used returns how much of a budget an account has used.
func (l *ledger) used(key accountKey, budget store.BudgetKey) float64 {
	found := l.accounts[key]
	if found == nil {
		return 0
	}
	switch sum := found.since(budget.Per); budget.Measure {
	case config.Calls:
		return float64(sum.Calls)
	case config.Tokens:
		return float64(sum.InputTokens + sum.OutputTokens)
	default:
		return math.Round(sum.Spend*1e9) / 1e9 // Ten tenths must reach a budget of one.
	}
}

// catchUp raises the accounts to what was read from the database. It lowers none,
// because the database lacks the usage here that has yet to be written.
func (l *ledger) catchUp(read ledger) {
	l.turnTo(read.day)
	read.turnTo(l.day)
	for key, stored := range read.accounts {
		own := l.account(key)
		own.today = larger(own.today, stored.today)
		own.earlierInWeek = larger(own.earlierInWeek, stored.earlierInWeek)
		own.earlierInMonth = larger(own.earlierInMonth, stored.earlierInMonth)
	}
}

func larger(a, b store.Totals) store.Totals {
	return store.Totals{
		Calls:        max(a.Calls, b.Calls),
		InputTokens:  max(a.InputTokens, b.InputTokens),
		OutputTokens: max(a.OutputTokens, b.OutputTokens),
		Spend:        max(a.Spend, b.Spend),
	}
}
