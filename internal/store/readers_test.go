package store

import (
	"context"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func TestOneUsersSlowQueriesLeaveReadersForOthers(t *testing.T) {
	db, err := Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	greedy, cancel := context.WithCancel(ForUser(t.Context(), "greedy"))
	var queries sync.WaitGroup
	defer queries.Wait()
	defer cancel()
	const endless = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT MAX(i) FROM n`
	for range 2 * poolSize {
		queries.Go(func() { _, _ = queryAll[textRow](greedy, db.read, endless) }) // It ends by being cancelled.
	}
	for !db.read.turns.IsContended() {
		time.Sleep(time.Millisecond)
	}
	for _, ctx := range []context.Context{ForUser(t.Context(), "modest"), t.Context()} {
		if _, err := db.Users(ctx); err != nil {
			t.Error(err)
		}
	}
}
