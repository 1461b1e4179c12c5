package activity

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/redact"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stored returns the entries in the database, oldest first.
func stored(t *testing.T, db *store.DB) []store.Call {
	t.Helper()
	calls, err := db.Calls(t.Context(), store.CallFilter{After: new(int64), Limit: 2 * maxBacklog})
	must(t, err)
	return calls
}

func TestEveryEntryIsWrittenOnceByTheTimeRunReturns(t *testing.T) {
	db := storetest.Open(t)
	log := New(db, config.Default().Activity)
	reported := 0
	log.OnWritten = func(batch []store.Call) { reported += len(batch) }
	ctx, stop := context.WithCancel(t.Context())
	var running, callers sync.WaitGroup
	running.Go(func() { log.Run(ctx) })
	for caller := range 8 {
		callers.Go(func() {
			for i := range 100 {
				log.Record(store.Call{At: time.Now(), Tool: fmt.Sprint(caller, "-", i)})
			}
		})
	}
	callers.Wait()
	stop()
	running.Wait()

	calls, distinct := stored(t, db), map[string]bool{}
	for _, c := range calls {
		distinct[c.Tool] = true
	}
	if len(calls) != 800 || len(distinct) != 800 || reported != 800 {
		t.Errorf("%d entries were stored, %d of them distinct, and %d were reported", len(calls), len(distinct), reported)
	}
}

func TestSecretsAndUnstorableBytesAreReplaced(t *testing.T) {
	const secret = "marker-secret-value"
	db, settings := storetest.Open(t), config.Default().Activity
	settings.ExcerptSize = 40
	log := New(db, settings)
	log.Secrets = redact.Of(secret)
	padding := strings.Repeat("x", 30)
	log.Record(store.Call{At: time.Now(), Tool: "a\x00\xff", Arguments: "key=" + secret, Result: (padding + secret)[:40]})
	must(t, log.Flush(t.Context()))

	got := stored(t, db)[0]
	if got.Tool != "a\uFFFD\uFFFD" || got.Arguments != "key="+redact.Mark || got.Result != padding+redact.Mark {
		t.Errorf("stored %+v", got)
	}
}

func TestCallsPauseOnlyWhenTheBacklogIsFullAndNothingIsDropped(t *testing.T) {
	broken, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "patchbay.db"))
	must(t, err)
	must(t, broken.Close())
	log := New(broken, config.Default().Activity)
	for range maxBacklog {
		must(t, log.WaitForRoom(t.Context()))
		log.Record(store.Call{At: time.Now()})
	}
	if err := log.WaitForRoom(t.Context()); fault.KindOf(err) != fault.Unavailable {
		t.Fatalf("with a full backlog: got %v", err)
	}

	log.db = storetest.Open(t)
	must(t, log.WaitForRoom(t.Context()))
	if n := len(stored(t, log.db)); n != maxBacklog {
		t.Errorf("%d entries were stored once the database was back", n)
	}
}

func TestPruningDropsTheOldestByAgeAndBySize(t *testing.T) {
	db, settings := storetest.Open(t), config.Default().Activity
	settings.MaxAge = config.Duration(time.Hour)
	log := New(db, settings)
	log.Record(store.Call{At: time.Now().Add(-2 * time.Hour), Tool: "expired"})
	for i := range 100 {
		log.Record(store.Call{At: time.Now(), Tool: fmt.Sprint(i), Result: strings.Repeat("x", 100)})
	}
	must(t, log.Flush(t.Context()))
	must(t, log.prune(t.Context(), true))
	if calls := stored(t, db); len(calls) != 100 || calls[0].Tool != "0" {
		t.Fatalf("by age: %d entries are left, from %q", len(calls), calls[0].Tool)
	}

	settings.MaxSize = 5000
	log.Configure(settings)
	must(t, log.prune(t.Context(), false))
	size, err := db.ActivitySize(t.Context())
	must(t, err)
	if calls := stored(t, db); size > 5000 || size < 4000 || calls[len(calls)-1].Tool != "99" {
		t.Errorf("by size: %d bytes are left, up to %q", size, calls[len(calls)-1].Tool)
	}
}
