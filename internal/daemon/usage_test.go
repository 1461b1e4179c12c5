package daemon_test

import (
	"encoding/json"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/budget"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func usageOf(c daemontest.Client, query string) map[string]store.Totals {
	var report api.UsageReport
	c.API("GET /usage?"+query, "", &report)
	byKey := map[string]store.Totals{}
	for _, row := range report.Rows {
		byKey[row.Key] = row.Totals
	}
	return byKey
}

func TestUsageSumsCallsUp(t *testing.T) {
	t.Parallel()
	denyMallory := `{"rules": [{"tool": "*", "when": "user.name == 'mallory'", "action": "deny"}], `
	d := daemontest.Start(t, denyMallory+daemontest.Servers("s", fake.Script{}.Entry())[1:])
	d.API("POST /orgs", `{"name": "research"}`, nil)
	alice, bob := teammate(d, "alice"), teammate(d, "bob")
	d.API("PUT /orgs/research/members/alice", "", nil)
	m := alice.Legacy("/mcp")
	m.Report("s__do", fake.Do{})
	m.Call("s__do", fake.Do{Result: json.RawMessage(`{"content": [], "isError": true}`)})
	m.Call("s__misspelt", "{}")
	bob.Modern("/mcp").Call("call_tool_destructive", `{"name": "s__do"}`)
	fails(t, teammate(d, "mallory").Modern("/mcp"), "s__do", "{}", "denied")

	hers, his, both := store.Totals{Calls: 3, Errors: 2}, store.Totals{Calls: 1}, store.Totals{Calls: 4, Errors: 2}
	equal(t, usageOf(d.Client, ""), map[string]store.Totals{"alice": hers, "bob": his})
	equal(t, usageOf(d.Client, "by=organization"), map[string]store.Totals{"default": both, "research": hers})
	equal(t, usageOf(d.Client, "by=server&since=1d"), map[string]store.Totals{"s": both})
	equal(t, usageOf(d.Client, "by=tool"), map[string]store.Totals{"s/do": {Calls: 3, Errors: 1}})
	equal(t, usageOf(d.Client, "by=client"), map[string]store.Totals{"test": hers, "(unknown)": his})
	equal(t, usageOf(d.Client, "by=server&user=bob"), map[string]store.Totals{"s": his})
	equal(t, usageOf(d.Client, "until=2020-01-01"), map[string]store.Totals{})

	equal(t, usageOf(bob, ""), map[string]store.Totals{"bob": his})
	equal(t, usageOf(bob, "by=organization"), map[string]store.Totals{"default": his})
	equal(t, usageOf(bob, "user=alice"), map[string]store.Totals{})
	equal(t, usageOf(d.As("admin", "", store.Scope{Agent: true}), ""), map[string]store.Totals{})
	for _, query := range []string{"by=colour", "since=yesterday", "since=2026", "since=2026-02-01&until=2026-01-01"} {
		status, _ := d.Do(http.MethodGet, api.Prefix+"/usage?"+query, "")
		equal(t, status, http.StatusBadRequest)
	}

	var calls api.CallList
	d.API("GET /activity?user=alice&tool=do&since=1h", "", &calls)
	equal(t, []any{len(calls.Calls), calls.Calls[0].Client}, []any{2, "test"})
	d.API("GET /activity?until=1h", "", &calls)
	equal(t, len(calls.Calls), 0)

	// The totals outlive the log, and a restart.
	if _, err := d.DB.PruneCalls(t.Context(), time.Now().Add(time.Hour), 0); err != nil {
		t.Fatal(err)
	}
	d.Restart()
	equal(t, usageOf(d.Client, "by=server"), map[string]store.Totals{"s": both})
}

func budgetsOf(c daemontest.Client) []budget.Standing {
	var list api.BudgetList
	c.API("GET /budgets", "", &list)
	return list.Budgets
}

// avoidMidnight waits out the end of a day in UTC, at which every budget of a test could reset.
func avoidMidnight() {
	if left := time.Until((store.DayOf(time.Now()) + 1).Start()); left < time.Minute {
		time.Sleep(left)
	}
}

func TestABudgetOfCallsHoldsUnderLoadAndAcrossARestart(t *testing.T) {
	t.Parallel()
	avoidMidnight()
	d := daemontest.Start(t, `{"budgets": [{"user": "*", "calls": 5, "per": "day"}], `+daemontest.Servers("s", fake.Script{}.Entry())[1:])
	bob := teammate(d, "bob")
	var ran atomic.Int64
	var callers sync.WaitGroup
	for range 12 {
		callers.Go(func() {
			if _, failed := bob.Modern("/mcp").Call("s__do", "{}"); !failed {
				ran.Add(1)
			}
		})
	}
	callers.Wait()
	equal(t, ran.Load(), 5)
	teammate(d, "eve").Modern("/mcp").Report("s__do", fake.Do{})

	d.Restart()
	tomorrow := time.Now().UTC().AddDate(0, 0, 1).Format(time.DateOnly)
	fails(t, bob.Modern("/mcp"), "s__do", "{}", "5 calls a day for bob", "resets on "+tomorrow)
	fails(t, bob.Modern("/mcp"), "call_tool_destructive", `{"name": "s__do"}`, "5 calls a day")
	equal(t, budgetsOf(d.Client)[0].UsedBy, "bob")
	equal(t, budgetsOf(teammate(d, "eve"))[0].Used, 1)

	for body, want := range map[string]int{
		`{"user": "*", "calls": 9, "per": "day"}`:               http.StatusConflict,
		`{"user": "nobody", "calls": 9, "per": "day"}`:          http.StatusNotFound,
		`{"user": "bob", "calls": 9, "spend": 1, "per": "day"}`: http.StatusBadRequest,
		`{"user": "bob", "calls": -1, "per": "day"}`:            http.StatusBadRequest,
		`{"calls": 9, "per": "day"}`:                            http.StatusBadRequest,
		`{"user": "bob", "calls": 6, "per": "day"}`:             http.StatusNoContent,
	} {
		status, _ := d.Do(http.MethodPut, api.Prefix+"/budgets", body)
		equal(t, status, want)
	}
	bob.Modern("/mcp").Report("s__do", fake.Do{})
	fails(t, bob.Modern("/mcp"), "s__do", "{}", "6 calls a day")
	bob.Modern("/mcp").CallInto("get_authenticated_user", "{}", new(auth.Person))
}

func TestAnOrganizationsMembersShareItsBudget(t *testing.T) {
	t.Parallel()
	avoidMidnight()
	d := daemontest.Start(t, daemontest.Servers("s", fake.Script{}.Entry()))
	teammate(d, "alice").Modern("/mcp").Report("s__do", fake.Do{})
	d.API("PUT /budgets", `{"organization": "default", "calls": 2, "per": "month"}`, nil)
	m := teammate(d, "bob").Modern("/mcp")
	m.Report("s__do", fake.Do{})
	fails(t, m, "s__do", "{}", "2 calls a month for the organization default")
	d.API("DELETE /budgets?organization=default&measure=calls&per=month", "", nil)
	m.Report("s__do", fake.Do{})

	// A budget goes with its organization.
	d.API("POST /orgs", `{"name": "gone"}`, nil)
	d.API("PUT /budgets", `{"organization": "gone", "calls": 2, "per": "month"}`, nil)
	d.API("DELETE /orgs/gone", "", nil)
	equal(t, len(budgetsOf(d.Client)), 0)
}
