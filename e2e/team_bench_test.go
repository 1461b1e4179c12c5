//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// metric reads one of a daemon's own metrics.
func metric(s *site, name string) float64 {
	_, text := s.Do(http.MethodGet, "/metrics", "")
	value, _ := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (.*)$`).FindStringSubmatch(text)[1], 64)
	return value
}

// cpuSeconds adds up the processor time of the server's processes.
func (p *postgres) cpuSeconds() (seconds float64) {
	pid := p.server.Process.Pid
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for child := range strings.FieldsSeq(string(children)) {
		var nanoseconds float64
		stat, _ := os.ReadFile("/proc/" + child + "/schedstat")
		_, _ = fmt.Sscan(string(stat), &nanoseconds) // It may have exited.
		seconds += nanoseconds / 1e9
	}
	return seconds
}

// BenchmarkTeam measures what users cost one replica and its database. Each
// has a token and an open session with its GET stream.
func BenchmarkTeam(b *testing.B) {
	const users, callsEach, callers = 10_000, 3, 16
	database := startPostgres(b)
	configuration := daemontest.Servers("s", fake.Script{}.Entry())
	loaded, other := newReplica(b, database.URL, configuration), newReplica(b, database.URL, configuration)
	join([]*site{loaded, other})
	storetest.Exec(b, database.URL, fmt.Sprintf(`
		INSERT INTO users (id, name, role, created_at) SELECT 'usr_' || n, 'user' || n, 'member', 1 FROM generate_series(0, %d) n;
		INSERT INTO tokens (id, hash, user_id, name, scope, created_at, expires_at)
			SELECT 'tok_' || name, encode(sha256(name::bytea), 'hex'), id, '', '{}', 1, 0 FROM users WHERE name <> 'admin';
		ANALYZE`, users-1))
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = callers
	sessions := make([]*daemontest.MCP, users)
	everyone := func(do func(int)) {
		var wg sync.WaitGroup
		for first := range callers {
			wg.Go(func() {
				for i := first; i < users; i += callers {
					do(i)
				}
			})
		}
		wg.Wait()
	}

	ctx, hangUp := context.WithCancel(b.Context())
	var streams sync.WaitGroup
	defer streams.Wait()
	defer hangUp()
	ended := make(chan struct{}, users)
	idle := metric(loaded, "process_resident_memory_bytes")
	everyone(func(i int) {
		m := &daemontest.MCP{Client: daemontest.Client{T: b, Base: loaded.Base, Token: fmt.Sprint("user", i)}, Route: "/mcp"}
		m.Result(wire.Initialize, `{"protocolVersion":"2025-11-25","capabilities":{}}`)
		m.Result(wire.ListTools, "{}")
		stream, err := m.Open(ctx, http.MethodGet, m.Route, "", wire.HeaderSession, m.Session)
		sessions[i] = m
		if err != nil {
			b.Error(err)
			return
		}
		streams.Go(func() {
			defer stream.Body.Close()
			_, _ = io.Copy(io.Discard, stream.Body) // However it ends.
			ended <- struct{}{}
		})
	})

	arguments := fake.Do{Text: strings.Repeat("some text ", 50)}
	const cpu = "process_cpu_seconds_total"
	ours, theirs := metric(loaded, cpu), database.cpuSeconds()
	everyone(func(i int) {
		for range callsEach {
			if text, failed := sessions[i].Call("s__do", arguments); failed {
				b.Error(text)
			}
		}
	})
	loaded.API("GET /activity", "", nil) // which writes the last batch
	b.ReportMetric((metric(loaded, cpu)-ours)*1e6/(users*callsEach), "replica-µs/call")
	b.ReportMetric((database.cpuSeconds()-theirs)*1e6/(users*callsEach), "database-µs/call")
	b.ReportMetric(idle/(1<<20), "idle-MiB")
	b.ReportMetric((metric(loaded, "process_resident_memory_bytes")-idle)/1024/users, "KiB/user")

	conn, err := pgx.Connect(ctx, database.URL)
	var size float64
	if err == nil {
		defer conn.Close(ctx)
		err = conn.QueryRow(ctx, `SELECT pg_total_relation_size('activity')`).Scan(&size)
	}
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(size/(users*callsEach), "stored-B/call")

	ours, began := metric(loaded, cpu), time.Now()
	other.API("DELETE /tokens/tok_user0", "", nil)
	<-ended
	b.ReportMetric(float64(time.Since(began).Milliseconds()), "revocation-ms")
	time.Sleep(time.Second)
	b.ReportMetric((metric(loaded, cpu)-ours)*1e3, "revocation-cpu-ms")
}
