package web

import (
	"cmp"
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/budget"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	// usageRows is how many rows the page shows. The download has them all.
	usageRows = 100
	// chartDays is the most days that the charts show, up to the end of the range.
	chartDays = 92
	// defaultDays is the range that the page opens with.
	defaultDays = 30
)

// A usageReport is what the page shows.
type usageReport struct {
	query operation.UsageQuery
	rows  []store.UsageRow
	// charts are by day, from first to last.
	charts      []chart
	first, last string
	budgets     []budget.Standing
}

func (d *dashboard) usageRoutes() {
	ops := d.ops.Usage
	d.page("/usage", ops.Report.Declaration, d.usagePage)
	d.signedIn("GET /usage.csv", ops.Report.Declaration, d.exportUsage)

	d.page("/settings/budgets", ops.Budgets.Declaration, func(r request) (page, error) {
		all, err := read(r, ops.Budgets, none)
		return page{title: "Budgets", body: budgetsPage(all), watch: []*wake.Signal{d.ops.Changes.Budgets}}, err
	})
	budgetForm := func(path string, op operation.Op[config.Budget, operation.None], notice string) {
		d.action(path, op.Declaration, func(r request) (outcome, error) {
			named, err := readBudget(r)
			if err == nil {
				_, err = do(r, op, named)
			}
			return outcome{Notice: notice}, err
		})
	}
	budgetForm("/settings/budgets", ops.PutBudget, "Saved the budget")
	budgetForm("/settings/budgets/delete", ops.DeleteBudget, "Deleted the budget")
}

func usageQuery(r request) operation.UsageQuery {
	query := operation.UsageQuery{By: r.field("by"), User: r.field("user"), Since: r.field("since"), Until: r.field("until")}
	query.By = cmp.Or(query.By, string(pick(can(r.Context(), access.Audit), store.ByUser, store.ByServer)))
	if query.Since == "" && query.Until == "" {
		query.Since = time.Now().UTC().AddDate(0, 0, 1-defaultDays).Format(time.DateOnly)
	}
	return query
}

// link returns a path with the report's range, by a dimension.
func (u usageReport) link(path, by string) string {
	return link(path, "by", by, "user", u.query.User, "since", u.query.Since, "until", u.query.Until)
}

// userLink returns the page with one user's tools in the same range, or with everyone's usage if user is empty.
func (u usageReport) userLink(user string) string {
	u.query.User = user
	return u.link("/usage", string(pick(user == "", store.ByUser, store.ByTool)))
}

// namesUser reports whether a row is that of a user who exists. The others' keys end in a remark, such as "(deleted)".
func (u usageReport) namesUser(row store.UsageRow) bool {
	return u.query.By == string(store.ByUser) && !strings.HasSuffix(row.Key, ")")
}

// whose begins the sentence under the heading.
func (u usageReport) whose(seesAll bool) string {
	switch {
	case !seesAll:
		return "Your"
	case u.query.User != "":
		return u.query.User + "'s"
	}
	return "Everyone's"
}

func (d *dashboard) usagePage(r request) (page, error) {
	report := usageReport{query: usageQuery(r)}
	daily := report.query
	daily.By = string(store.ByDay)
	days, err := read(r, d.ops.Usage.Report, daily)
	if err != nil {
		return page{}, err
	}
	report.drawCharts(days)
	if report.rows, err = read(r, d.ops.Usage.Report, report.query); err != nil {
		return page{}, err
	}
	report.budgets, err = read(r, d.ops.Usage.Budgets, none)
	changes := d.ops.Changes
	return page{title: "Usage", body: usagePage(report), watch: []*wake.Signal{changes.Activity, changes.Usage, changes.Budgets}}, err
}

// drawCharts gives each day a bar. The figures are for the whole range, even if that has more days than fit.
func (u *usageReport) drawCharts(days []store.UsageRow) {
	since, until, _ := config.ParseTimeRange(u.query.Since, u.query.Until) // The operation has accepted them.
	last := store.DayOf(cmp.Or(until, time.Now()).Add(-time.Nanosecond))
	first := min(max(store.DayOf(since), last-chartDays+1), last)
	u.first, u.last = first.Start().Format("2 Jan"), last.Start().Format("2 Jan")

	var sum store.Totals
	byDate := map[string]store.Totals{}
	for _, day := range days {
		sum.Add(day.Totals)
		byDate[day.Key] = day.Totals
	}
	calls := chart{title: "Calls", figure: number(sum.Calls), unit: count(sum.Errors, "error"), tone: "busy"}
	tokens := chart{title: "Tokens", figure: number(sum.InputTokens + sum.OutputTokens), unit: number(sum.OutputTokens) + " out", tone: "good"}
	spend := chart{title: "Spend", figure: money(sum.Spend), tone: "warn"}
	for day := first; day <= last; day++ {
		used, on := byDate[day.Start().Format(time.DateOnly)], " on "+day.Start().Format("Mon 2 Jan")
		allTokens, millionths := used.InputTokens+used.OutputTokens, int64(used.Spend*1e6)
		calls.bars = append(calls.bars, bar{value: used.Calls, peak: used.Calls, label: count(used.Calls, "call") + on})
		tokens.bars = append(tokens.bars, bar{value: allTokens, peak: allTokens, label: count(allTokens, "token") + on})
		spend.bars = append(spend.bars, bar{value: millionths, peak: millionths, label: money(used.Spend) + on})
	}
	u.charts = []chart{calls, tokens, spend}
}

// money has two decimals, or four for an amount that would otherwise read as nothing.
func money(amount float64) string {
	if amount > 0 && amount < 0.01 {
		return fmt.Sprintf("%.4f", amount)
	}
	return humanize.FormatFloat("#,###.##", amount)
}

func (d *dashboard) exportUsage(w http.ResponseWriter, r request) error {
	query := usageQuery(r)
	rows, err := read(r, d.ops.Usage.Report, query)
	if err != nil {
		return err
	}
	// The byte order mark tells spreadsheets that this is UTF-8.
	records := [][]string{{"\ufeffkey", "calls", "errors", "input_tokens", "output_tokens", "spend"}}
	for _, row := range rows {
		record := []string{spreadsheetText(row.Key)}
		for _, n := range []int64{row.Calls, row.Errors, row.InputTokens, row.OutputTokens} {
			record = append(record, strconv.FormatInt(n, 10))
		}
		records = append(records, append(record, strconv.FormatFloat(row.Spend, 'f', -1, 64)))
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", "attachment; filename=usage-by-"+query.By+".csv")
	abortOn(csv.NewWriter(w).WriteAll(records))
	return nil
}

// readBudget reads the form of a budget, whose field "for" says which kind it is.
func readBudget(r request) (config.Budget, error) {
	named := config.Budget{User: r.field("user"), Organization: r.field("organization"), Per: r.field("per")}
	if r.field("for") == "each" {
		named.User = config.EachUser
	}
	amount, err := strconv.ParseFloat(r.field("amount"), 64)
	if err != nil {
		return named, fault.Invalid.Errorf("the amount must be a number, such as 50000 or 12.5")
	}
	if err := named.SetLimit(r.field("measure"), amount); err != nil {
		return named, fault.Invalid.Errorf("%w", err)
	}
	return named, nil
}

// budgetPath returns a form's path with the fields that name a budget, and any further ones.
func budgetPath(path string, s budget.Standing, pairs ...string) string {
	measure, _ := s.Limit()
	return link(path, append(pairs, "user", s.User, "organization", s.Organization, "measure", measure, "per", s.Per)...)
}

// budgetID names a budget's row by what the budget is, so that an open dialog stays with it when other rows come and go.
func budgetID(s budget.Standing) string {
	return fmt.Sprintf("budget-%.6x", sha256.Sum256([]byte(budgetPath("", s, "used-by", s.UsedBy))))
}

// boundByBudget names all whom a change to a budget concerns.
func boundByBudget(s budget.Standing) string {
	return pick(s.User == config.EachUser, "each user", s.Whose())
}

func budgetTone(s budget.Standing) string {
	switch {
	case s.Share() >= 1:
		return "bad"
	case s.Share() >= budget.WarnAt:
		return "warn"
	}
	return "good"
}

// usedOfBudget says how far a budget has been used, as in "820 of 1,000 calls a day".
func usedOfBudget(s budget.Standing) string {
	return pick(s.Spend != nil, money(s.Used), number(int64(s.Used))) + " of " + s.Allowance()
}

// budgetConcerns are the budgets that are used up, or nearly so.
func (d *dashboard) budgetConcerns(r request) (all []concern, err error) {
	standings, err := read(r, d.ops.Usage.Budgets, none)
	for _, s := range standings {
		if s.Share() < budget.WarnAt {
			continue
		}
		title := fmt.Sprintf("The budget for %s is %s", s.Whose(), pick(s.Share() >= 1, "used up", fmt.Sprintf("at %d%%", int(100*s.Share()))))
		detail := usedOfBudget(s) + ". It resets on " + s.Resets() + "."
		all = append(all, concern{tone: budgetTone(s), title: title, detail: detail, fix: fix{label: "See budgets", path: "/settings/budgets"}})
	}
	return all, err
}
