package store_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
)

// TestUsageAgreesWithItsUses compares reports over random ranges, which cut the
// blocks of days at every point, with sums over the uses themselves.
func TestUsageAgreesWithItsUses(t *testing.T) {
	db, random := storetest.Open(t), rand.New(rand.NewPCG(1, 2))
	users := []store.User{storetest.User(t, db, "ada", store.RoleMember), storetest.User(t, db, "bob", store.RoleMember)}
	const firstDay, days = store.Day(20_000), 120
	var uses []store.Use
	for i := range 600 {
		labels := store.Labels{UserID: users[i%2].ID, Organizations: "a b", Server: "s", Tool: fmt.Sprint("t", random.IntN(3)), Client: "editor"}
		at := (firstDay + store.Day(random.IntN(days))).Start().Add(time.Duration(random.IntN(24)) * time.Hour)
		uses = append(uses, store.Use{Labels: labels, At: at, Totals: store.Totals{Calls: 1, Errors: int64(i % 2), Spend: 0.25}})
	}
	for batch := range slices.Chunk(uses, 200) {
		if err := db.AddUsage(t.Context(), batch); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 140 {
		first := firstDay + store.Day(random.IntN(days))
		query := store.UsageQuery{By: store.Dimensions[i%7], Since: first.Start(), Until: (first + 1 + store.Day(random.IntN(days))).Start()}
		query.UserID = []string{"", users[0].ID}[i%2]
		want := map[string]store.Totals{}
		for n, use := range uses {
			if use.At.Before(query.Since) || !use.At.Before(query.Until) || query.UserID != "" && use.UserID != query.UserID {
				continue
			}
			for _, key := range map[store.Dimension][]string{
				store.ByUser: {users[n%2].Name}, store.ByOrganization: {"a", "b"}, store.ByServer: {"s"}, store.ByTool: {"s/" + use.Tool},
				store.ByClient: {"editor"}, store.ByDay: {use.At.Format(time.DateOnly)},
			}[query.By] {
				sum := want[key]
				sum.Add(use.Totals)
				want[key] = sum
			}
		}
		rows, err := db.Usage(t.Context(), query)
		got := map[string]store.Totals{}
		for _, row := range rows {
			got[row.Key] = row.Totals
		}
		if err != nil || !maps.Equal(got, want) {
			t.Fatalf("%+v: got %v, %v; want %v", query, got, err, want)
		}
	}
}

// BenchmarkUsage reports on over ten million calls: a year of 1,000 users who each day call three
// of 1,000 tools ten times, and ask a model. The range cuts a block at both ends, at the worst point.
func BenchmarkUsage(b *testing.B) {
	db, random := storetest.Open(b), rand.New(rand.NewPCG(1, 2))
	const firstDay, days, people, toolsADay = store.Day(20_000), 365, 1000, 3
	var users []store.User
	for i := range people {
		users = append(users, storetest.User(b, db, fmt.Sprint("user", i), store.RoleMember))
	}
	for day := range store.Day(days) {
		var uses []store.Use
		for i := range people * toolsADay {
			user, tool := i%people, random.IntN(1000)
			labels := store.Labels{UserID: users[user].ID, Organizations: store.OrganizationSet(fmt.Sprint("default team", user%20)),
				Server: fmt.Sprint("server", tool/20), Tool: fmt.Sprint("tool", tool), Client: fmt.Sprint("client", user%5)}
			uses = append(uses, store.Use{Labels: labels, At: (firstDay + day).Start(), Totals: store.Totals{Calls: 10}})
		}
		for i, user := range users {
			labels := store.Labels{UserID: user.ID, Organizations: "default", Model: fmt.Sprint("model", i%5), Client: "chat"}
			uses = append(uses, store.Use{Labels: labels, At: (firstDay + day).Start(), Totals: store.Totals{Calls: 1, InputTokens: 1000, Spend: 0.01}})
		}
		if err := db.AddUsage(b.Context(), uses); err != nil {
			b.Fatal(err)
		}
	}
	for whose, userID := range map[string]string{"everyone": "", "member": users[0].ID} {
		for _, by := range store.Dimensions {
			b.Run(whose+"/"+string(by), func(b *testing.B) {
				query := store.UsageQuery{By: by, UserID: userID, Since: (firstDay + 1).Start(), Until: (firstDay + 351).Start()}
				for b.Loop() {
					if rows, err := db.Usage(b.Context(), query); err != nil || len(rows) == 0 {
						b.Fatal(len(rows), err)
					}
				}
			})
		}
	}
}
