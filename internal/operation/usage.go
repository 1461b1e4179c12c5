package operation

import (
	"cmp"
	"context"
	"slices"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/budget"
	"github.com/patchbay/patchbay/internal/store"
)

// A UsageQuery asks for a report of usage.
type UsageQuery struct {
	// By is one of store.Dimensions, or empty for the user.
	By string
	// User is a name or an id. If it is empty, the report has all that the caller may see.
	User string
	// Since and Until are as [config.ParseTimeRange] reads them.
	Since, Until string
}

// Usage has the operations on what people have used, and may use. Admins and
// auditors see everyone's, and anyone else only their own.
type Usage struct {
	Report  Op[UsageQuery, []store.UsageRow]
	Budgets Op[None, []budget.Standing]
	// PutBudget and DeleteBudget tell budgets apart by everything but the amount.
	PutBudget    Op[config.Budget, None]
	DeleteBudget Op[config.Budget, None]
}

func declareUsage(s *Set) (ops Usage) {
	budgets := s.services.Budgets
	ops.Report = declare(s, Spec{Name: "report on usage", Right: access.Read}, s.reportUsage)
	ops.Budgets = declare(s, Spec{Name: "list budgets", Right: access.Read},
		func(ctx context.Context, c Caller, _ None) ([]budget.Standing, error) {
			return budgets.Standings(ctx, c.Identity)
		})
	ops.PutBudget = declareAction(s, Spec{Name: "set a budget", Right: access.Administer},
		func(ctx context.Context, _ Caller, in config.Budget) error {
			if err := s.nameWhoIsBound(ctx, &in); err != nil {
				return err
			}
			return budgets.Put(ctx, in)
		})
	ops.DeleteBudget = declareAction(s, Spec{Name: "delete a budget", Right: access.Administer},
		func(ctx context.Context, _ Caller, in config.Budget) error { return budgets.Delete(ctx, in) })
	return ops
}

func (s *Set) reportUsage(ctx context.Context, c Caller, in UsageQuery) (_ []store.UsageRow, err error) {
	query := store.UsageQuery{By: cmp.Or(store.Dimension(in.By), store.ByUser)}
	if !slices.Contains(store.Dimensions, query.By) {
		return nil, fault.Invalid.Errorf("usage is by user, organization, server, tool, model, client or day, and not by %.40q", in.By)
	}
	if query.Since, query.Until, err = config.ParseTimeRange(in.Since, in.Until); err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	if !access.Can(c.Identity, access.Read, access.UserRecords{User: in.User}) {
		return []store.UsageRow{}, nil // The activity log answers so too.
	}
	if in.User != "" {
		person, err := s.services.Directory.Person(ctx, in.User)
		if err != nil {
			return nil, err
		}
		query.UserID = person.ID
	}
	return s.services.Activity.Usage(ctx, c.Identity, query)
}

// nameWhoIsBound refuses a budget for someone who does not exist, and gives a name in place of an id.
func (s *Set) nameWhoIsBound(ctx context.Context, b *config.Budget) error {
	switch {
	case b.Check() != nil, b.User == config.EachUser:
		return nil
	case b.User != "":
		person, err := s.services.Directory.Person(ctx, b.User)
		b.User = person.Name
		return err
	}
	organization, err := s.services.Directory.Organization(ctx, b.Organization)
	b.Organization = organization.Name
	return err
}
