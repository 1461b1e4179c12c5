package api

import (
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/budget"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

// A UsageReport is the body of GET /usage.
type UsageReport struct {
	Rows []store.UsageRow `json:"rows"`
}

// A BudgetList is the body of GET /budgets.
type BudgetList struct {
	Budgets []budget.Standing `json:"budgets"`
}

// TimeRange is the parameters that limit a list to a stretch of time.
type TimeRange struct {
	Since string `query:"since" doc:"A date in UTC, an RFC 3339 time, or a duration before now, such as 7d."`
	Until string `query:"until" doc:"The same. A date includes its whole day."`
}

type usageQuery struct {
	By   string `query:"by" enum:"user,organization,server,tool,model,client,day" default:"user"`
	User string `query:"user" doc:"Only this user's usage."`
	TimeRange
}

type budgetQuery struct {
	User         string `query:"user"`
	Organization string `query:"organization"`
	Measure      string `query:"measure" enum:"spend,tokens,calls" required:"true"`
	Per          string `query:"per" enum:"day,week,month" required:"true"`
}

func (a *API) usageRoutes() {
	ops := a.ops.Usage
	routeGiving(a, endpoint{pattern: "GET /usage", summary: "Sum up calls, tokens and spend, in whole days of UTC"}, ops.Report,
		func(q *usageQuery) operation.UsageQuery {
			return operation.UsageQuery{By: q.By, User: q.User, Since: q.Since, Until: q.Until}
		},
		func(rows []store.UsageRow) UsageReport { return UsageReport{Rows: rows} })
	routeGiving(a, endpoint{pattern: "GET /budgets", summary: "List the budgets, with what has been used of each"}, ops.Budgets, noInput,
		func(all []budget.Standing) BudgetList { return BudgetList{Budgets: all} })
	action(a, endpoint{pattern: "PUT /budgets", summary: "Add a budget, or change its amount"}, ops.PutBudget, wholeBody)
	action(a, endpoint{pattern: "DELETE /budgets", summary: "Delete a budget"}, ops.DeleteBudget, func(q *budgetQuery) config.Budget {
		named := config.Budget{User: q.User, Organization: q.Organization, Per: q.Per}
		_ = named.SetLimit(q.Measure, 0) // The parameter's enum has been checked.
		return named
	})
}
