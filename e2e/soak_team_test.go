//go:build e2e && linux

package e2e

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// A blackHole is a TCP proxy that can stop passing bytes without closing anything.
type blackHole struct {
	address  string
	isSilent atomic.Bool
}

func newBlackHole(t *testing.T, target string) *blackHole {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	h := &blackHole{address: listener.Addr().String()}
	pass := func(to, from net.Conn) {
		defer to.Close()
		buffer := make([]byte, 32<<10)
		for {
			n, err := from.Read(buffer)
			for h.isSilent.Load() && wake.Sleep(t.Context(), 10*time.Millisecond) {
				continue
			}
			if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", target); err == nil {
				go pass(client, server)
				go pass(server, client)
			}
		}
	}()
	return h
}

// A teamSoak is two replicas under load, which reach their database through a black hole.
type teamSoak struct {
	t               *testing.T
	database        *postgres
	network         *blackHole
	healthy, frozen *site
}

// TestSoakOfATeam freezes a replica while it holds the activity log's lock, and
// silences the database, in turn, for $SOAK or else once each.
func TestSoakOfATeam(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK"), "0s"))
	if err != nil {
		t.Fatal(err)
	}
	s := &teamSoak{t: t, database: startPostgres(t)}
	s.network = newBlackHole(t, s.database.address)
	url, configuration := strings.Replace(s.database.URL, s.database.address, s.network.address, 1), daemontest.Servers("s", fake.Script{}.Entry())
	s.healthy, s.frozen = newReplica(t, url, configuration), newReplica(t, url, configuration)
	join([]*site{s.healthy, s.frozen})

	ctx, stopLoad := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stopLoad()
	for _, replica := range []*site{s.healthy, s.frozen} {
		load.Go(func() {
			for wake.Sleep(ctx, 10*time.Millisecond) {
				if resp, err := replica.Open(ctx, http.MethodPost, "/mcp", toolCall("s__do", `{"text":"load"}`)); err == nil {
					_, _ = io.Copy(io.Discard, resp.Body)
					resp.Body.Close()
				}
			}
		})
	}
	for end := time.Now().Add(length); ; {
		s.freezeAWriter()
		s.silenceTheDatabase()
		if t.Failed() || time.Now().After(end) {
			break
		}
		s.network.isSilent.Store(false)
		awaitStatus(s.healthy.Client, "GET /readyz", http.StatusOK)
		awaitStatus(s.frozen.Client, "GET /readyz", http.StatusOK)
	}

	// One replica stops while the database is silent, and the other comes back with it.
	_ = s.frozen.daemon.Process.Signal(syscall.SIGTERM) // The wait below finds a failure.
	daemontest.Eventually(t, "the replica has stopped", func() bool { return !s.frozen.home.Locked() })
	s.network.isSilent.Store(false)
	awaitStatus(s.healthy.Client, "GET "+api.Prefix+"/users", http.StatusOK)
}

// freezeAWriter holds the activity log's lock until both replicas wait for it, so
// that the one which is then frozen is sure to get it.
func (s *teamSoak) freezeAWriter() {
	ctx := s.t.Context()
	conn, err := pgx.Connect(ctx, s.database.URL)
	if err != nil {
		s.t.Fatal(err)
	}
	defer conn.Close(ctx)
	run := func(query string, into any) {
		if err := conn.QueryRow(ctx, query).Scan(into); err != nil {
			s.t.Fatal(err)
		}
	}
	run(`SELECT pg_advisory_lock(hashtextextended('activity', 0))::text`, new(string))
	daemontest.Eventually(s.t, "both replicas wait for the lock", func() bool {
		var waiting int
		run(`SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted`, &waiting)
		return waiting >= 2
	})
	if err := s.frozen.daemon.Process.Signal(syscall.SIGSTOP); err != nil {
		s.t.Fatal(err)
	}
	defer s.frozen.daemon.Process.Signal(syscall.SIGCONT) //nolint:errcheck // A replica that stays frozen fails what follows.
	run(`SELECT pg_advisory_unlock(hashtextextended('activity', 0))`, new(bool))

	for range 2 { // The healthy replica may have been first in the queue, but not twice.
		mark := store.NewID("mark")
		s.healthy.Do(http.MethodPost, "/mcp", toolCall("s__do", `{"text":"`+mark+`"}`))
		daemontest.Eventually(s.t, "the healthy replica has logged its call", func() bool {
			var logged bool
			run(`SELECT EXISTS (SELECT 1 FROM activity WHERE arguments LIKE '%`+mark+`%')`, &logged)
			return logged
		})
	}
}

func (s *teamSoak) silenceTheDatabase() {
	awaitStatus(s.frozen.Client, "GET "+api.Prefix+"/users", http.StatusOK)
	s.network.isSilent.Store(true)
	ctx, cancel := context.WithTimeout(s.t.Context(), daemontest.Patience)
	defer cancel()
	atOnce(40, func() { // More than the pool has connections.
		resp, err := s.healthy.Open(ctx, http.MethodGet, api.Prefix+"/users", "")
		if err != nil {
			s.t.Error(err)
			return
		}
		resp.Body.Close()
		if resp.StatusCode != http.StatusServiceUnavailable {
			s.t.Errorf("a request was answered with %s", resp.Status)
		}
	})
	awaitStatus(s.healthy.Client, "GET /readyz", http.StatusServiceUnavailable)
}
