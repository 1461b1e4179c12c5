package daemon_test

import (
	"database/sql"
	"errors"
	"sync"
	"testing"

	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// lockDatabase holds SQLite's write lock, as a slow writer would, until the
// function that it returns is called.
func lockDatabase(t *testing.T, d *daemontest.Daemon) (unlock func()) {
	db, err := sql.Open("sqlite", "file:"+d.Options.Home.Path("patchbay.db")+"?_pragma=busy_timeout(10000)&_txlock=immediate")
	if err != nil {
		t.Fatal(err)
	}
	tx, err := db.BeginTx(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	unlock = sync.OnceFunc(func() { equal(t, errors.Join(tx.Rollback(), db.Close()), nil) })
	t.Cleanup(unlock)
	return unlock
}

func TestAStalledWriteOfPinsHoldsUpNoOtherServer(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Servers(
		"stalled", fake.Script{}.Entry(),
		"other", fake.Script{Tools: fake.Tools("do", "spare")}.Entry(),
	))
	m := d.Modern("/mcp/all")
	unlock := lockDatabase(t, d)
	m.Call("stalled__do", fake.Do{SetTools: fake.Tools("do", "added"), Announce: 1})
	daemontest.Eventually(t, "the new tool's pin is being written", func() bool {
		return len(d.Gateway.Fleet.Roster().Get("stalled").LatestListing().Tools) == 2
	})

	// The other server answers, is listed, and has a new list of its own checked.
	m.Report("other__do", fake.Do{SetTools: fake.Tools("do"), Announce: 1})
	daemontest.Eventually(t, "the other server's list has changed", func() bool { return len(m.Tools("other__")) == 1 })
	m.Report("other__do", fake.Do{})
	equal(t, d.Server("other").State, catalog.Ready)
	equal(t, m.Tools("stalled__"), []string{"stalled__do"})

	// Had any of that waited for the write to give up, the new tool would now be held.
	unlock()
	daemontest.Eventually(t, "the write has ended", func() bool {
		return len(m.Tools("stalled__")) == 2 || d.Server("stalled").Health.Level != catalog.Healthy
	})
	equal(t, m.Tools("stalled__"), []string{"stalled__do", "stalled__added"})
}
