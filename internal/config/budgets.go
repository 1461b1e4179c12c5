package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// EachUser is the "user" of a budget that every user has one of.
const EachUser = "*"

// The measures that a budget can limit, by their keys.
const (
	Spend  = "spend"
	Tokens = "tokens"
	Calls  = "calls"
)

// BudgetPeriods are the values that a budget's Per may have.
var BudgetPeriods = []string{"day", "week", "month"}

// A Budget is the most that a user, or an organization's members together, may
// use of one measure in a period.
type Budget struct {
	User         string   `json:"user,omitempty" doc:"A user's name, or * for each user."`
	Organization string   `json:"organization,omitempty"`
	Spend        *float64 `json:"spend,omitempty" doc:"In the currency of the models' prices."`
	Tokens       *float64 `json:"tokens,omitempty" doc:"Input and output together."`
	Calls        *float64 `json:"calls,omitempty" doc:"Calls to tools."`
	Per          string   `json:"per" enum:"day,week,month"`
}

// amounts returns the field of each measure.
func (b *Budget) amounts() map[string]**float64 {
	return map[string]**float64{Spend: &b.Spend, Tokens: &b.Tokens, Calls: &b.Calls}
}

// SetLimit gives the budget an amount of a measure.
func (b *Budget) SetLimit(measure string, amount float64) error {
	field := b.amounts()[measure]
	if field == nil {
		return fmt.Errorf("a budget limits spend, tokens or calls, and not %.40q", measure)
	}
	*field = &amount
	return nil
}

// Limit returns what a checked budget limits, and to how much.
func (b Budget) Limit() (measure string, amount float64) {
	for measure, field := range b.amounts() {
		if *field != nil {
			return measure, **field
		}
	}
	return "", 0
}

// Check reports what is wrong with a budget.
func (b Budget) Check() error {
	measures := slices.DeleteFunc([]*float64{b.Spend, b.Tokens, b.Calls}, func(amount *float64) bool { return amount == nil })
	measure, amount := b.Limit()
	switch {
	case (b.User == "") == (b.Organization == ""):
		return errors.New(`a budget needs either a "user", which may be "*", or an "organization"`)
	case b.Organization == EachUser:
		return errors.New(`"*" stands for each user, and not for each organization`)
	case len(measures) != 1:
		return errors.New(`a budget needs exactly one of "spend", "tokens" and "calls"; write a budget for each`)
	case amount < 0 || math.IsNaN(amount) || math.IsInf(amount, 0):
		return fmt.Errorf("%q must be a number, and not negative", measure)
	case measure != Spend && amount != math.Trunc(amount):
		return fmt.Errorf("%q must be a whole number", measure)
	case !slices.Contains(BudgetPeriods, b.Per):
		return fmt.Errorf(`"per" is %q; it must be day, week or month`, b.Per)
	}
	return nil
}

func (c *Config) checkBudgets(doc *document) error {
	for i, budget := range c.Budgets {
		if err := budget.Check(); err != nil {
			return doc.errorAt(jsontext.Pointer("/budgets").AppendToken(strconv.Itoa(i)), err)
		}
	}
	return nil
}
