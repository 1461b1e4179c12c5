package budget

import (
	"strings"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
)

func TestBudgetsResetWithTheirPeriods(t *testing.T) {
	db := storetest.Open(t)
	ada := storetest.User(t, db, "ada", store.RoleMember)
	// In 2027, 29 March is a Monday, and 1 April the Thursday after.
	march := func(day int) time.Time { return time.Date(2027, time.March, day, 12, 0, 0, 0, time.UTC) }
	use := store.Use{Labels: store.Labels{UserID: ada.ID, Model: "m"}, At: march(29), Totals: store.Totals{InputTokens: 60, OutputTokens: 30}}
	if err := db.AddUsage(t.Context(), []store.Use{use}); err != nil {
		t.Fatal(err)
	}
	for per, c := range map[string]struct{ amount, lastDay int }{"day": {10, 30}, "month": {100, 31}, "week": {100, 35}} {
		keeper, now := New(db, activity.New(db, config.Default().Activity)), march(30)
		keeper.now = func() time.Time { return now }
		keeper.Configure(t.Context(), []config.Budget{{User: "ada", Tokens: new(float64(c.amount)), Per: per}})
		if reached := keeper.Reached(ada); reached != "" {
			t.Errorf("%s, with 10 tokens left: %s", per, reached)
		}
		keeper.ChargeModel(ada, "m", store.Totals{OutputTokens: 10})
		now = march(c.lastDay)
		if reached := keeper.Reached(ada); !strings.Contains(reached, "resets on "+march(c.lastDay+1).Format(time.DateOnly)) {
			t.Errorf("%s, on the last day: %q", per, reached)
		}
		now = march(c.lastDay + 1)
		if reached := keeper.Reached(ada); reached != "" {
			t.Errorf("%s, on the day after: %s", per, reached)
		}
	}
}

func BenchmarkAdmitCall(b *testing.B) {
	db := storetest.Open(b)
	ada := auth.Delegate(storetest.User(b, db, "ada", store.RoleMember), store.Scope{})
	keeper := New(db, activity.New(db, config.Default().Activity))
	keeper.Configure(b.Context(), []config.Budget{{User: "*", Calls: new(1e15), Per: "day"}, {Organization: "default", Calls: new(1e15), Per: "month"}})
	b.ReportAllocs()
	for b.Loop() {
		if err := keeper.AdmitCall(ada); err != nil {
			b.Fatal(err)
		}
	}
}
