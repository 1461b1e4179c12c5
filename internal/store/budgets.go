package store

import (
	"context"
)

// TopicBudgets changes with the stored budgets.
const TopicBudgets Topic = "budgets"

// A BudgetKey tells a budget from every other.
type BudgetKey struct {
	// Subject is ByUser or ByOrganization. Name is one of those, or "*" for each user.
	Subject Dimension
	Name    string
	// Measure is spend, tokens or calls, and Per is day, week or month.
	Measure, Per string
}

// A Budget is the most that may be used in a period.
type Budget struct {
	BudgetKey
	Amount float64
}

func (b *Budget) fields() []any { return []any{&b.Subject, &b.Name, &b.Measure, &b.Per, &b.Amount} }

// Budgets lists the stored budgets.
func (db *DB) Budgets(ctx context.Context) ([]Budget, error) {
	return queryAll[Budget](ctx, db.read, `SELECT subject, name, measure, per, amount FROM budgets ORDER BY subject, name, measure, per`)
}

// PutBudget adds a budget, or changes the amount of the one with its key.
func (db *DB) PutBudget(ctx context.Context, b Budget) error {
	return db.execAndNotify(ctx, TopicBudgets, `INSERT INTO budgets (subject, name, measure, per, amount) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (subject, name, measure, per) DO UPDATE SET amount = excluded.amount`, string(b.Subject), b.Name, b.Measure, b.Per, b.Amount)
}

// DeleteBudget deletes a budget, or returns ErrNotFound.
func (db *DB) DeleteBudget(ctx context.Context, k BudgetKey) error {
	return db.execAndNotify(ctx, TopicBudgets, `DELETE FROM budgets WHERE subject = $1 AND name = $2 AND measure = $3 AND per = $4`,
		string(k.Subject), k.Name, k.Measure, k.Per)
}
