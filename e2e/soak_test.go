//go:build e2e && linux

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

const (
	soakClients = 200
	soakUsers   = 4
	// A greedy user asks for twice the call slots of the last server.
	soakCallSlots = 64
	// Of the servers, the first few take personal keys, and the next few are HTTP.
	soakServers, soakPersonal, soakHTTP = 50, 3, 7
)

// A soak runs the daemon in this process, so that its goroutines can be counted.
type soak struct {
	*daemontest.Daemon
	t       *testing.T
	dir     string
	web     []*fake.HTTP
	users   []daemontest.Client
	clients []*daemontest.MCP
	edition [soakServers]int

	mu sync.Mutex
	// ran says of each call whether it must have run, or must not have. One that
	// may have run is only counted.
	ran   map[string]bool
	calls int
	// greedyCalls are only counted.
	greedyCalls int
}

// TestSoak keeps 200 clients calling 50 servers while those are killed, frozen,
// reconfigured and given new keys, and a greedy user fills one, for $SOAK or else a minute.
func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK"), "1m"))
	if err != nil {
		t.Fatal(err)
	}
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	s := &soak{t: t, dir: t.TempDir(), ran: map[string]bool{}}
	for i := range soakHTTP {
		s.web = append(s.web, fake.Script{Modern: i%2 == 0}.Serve(t))
	}
	s.Daemon = daemontest.Start(t, s.configuration())
	for i := range soakUsers {
		s.users = append(s.users, s.As(fmt.Sprint("user", i), store.RoleMember, store.Scope{}))
		for server := range soakPersonal {
			s.rekey(i, server)
		}
	}
	for i := range soakClients {
		connect := []func(daemontest.Client, string) *daemontest.MCP{daemontest.Client.Legacy, daemontest.Client.Modern}[i/soakUsers%2]
		s.clients = append(s.clients, connect(s.users[i%soakUsers], "/mcp/all"))
	}
	before := s.usageAtRest()

	ctx, cancel := context.WithTimeout(t.Context(), length)
	defer cancel()
	var wg sync.WaitGroup
	for i := range s.clients {
		wg.Go(func() {
			for random := rand.New(rand.NewPCG(uint64(i), 1)); wake.Sleep(ctx, time.Duration(random.Int64N(int64(time.Second)))) && !t.Failed(); {
				s.call(i, random.IntN(soakServers))
			}
		})
	}
	wg.Go(func() { s.beGreedy(ctx) })
	faults := 0
	for random := rand.New(rand.NewPCG(0, 2)); wake.Sleep(ctx, 250*time.Millisecond) && !t.Failed(); faults++ {
		s.injectFault(random)
	}
	wg.Wait()
	for _, pid := range s.children() { // Thaw any that has not been replaced yet.
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
	s.checkRuns(faults)
	s.checkActivity()

	var after usage
	defer func() { t.Logf("at rest before: %+v; after: %+v", before, after) }()
	daemontest.Eventually(t, "it uses what it did before", func() bool {
		after = s.usageAtRest()
		return after.processes == before.processes && after.goroutines <= before.goroutines+20 &&
			after.descriptors <= before.descriptors+20 && after.heapMB <= before.heapMB+8
	})
}

func (s *soak) configuration() string {
	var entries []string
	for i, edition := range s.edition {
		script := fake.Script{Name: fmt.Sprint(s.dir, " ", edition), Modern: i%2 == 0}
		entry := script.Entry(`"env": {"EDITION": ` + strconv.Itoa(edition) + `}`)
		script.Name = s.dir
		if i < soakPersonal { // Its command must not change, or its keys are held back.
			entry = script.Entry(fmt.Sprintf(`"env": {"EDITION": %d, "KEY": "${MCP_S%d_KEY}"}`, edition, i))
		} else if i < soakPersonal+soakHTTP {
			entry = s.web[i-soakPersonal].Entry(fmt.Sprintf(`"headers": {"Edition": %d}`, edition))
		}
		entries = append(entries, fmt.Sprint("s", i), entry)
	}
	limits := fmt.Sprintf(`{"callTimeout": "3s", "connectTimeout": "5s", "callsPerServer": %d}`, soakCallSlots)
	return `{"limits": ` + limits + "," + daemontest.Servers(entries...)[1:]
}

func (s *soak) rekey(user, server int) {
	s.users[user].API(fmt.Sprintf("POST /auth/mcp/s%d/connect", server), fmt.Sprintf(`{"fields": {"key": "key-of-user%d-%d"}}`, user, rand.Int()), nil)
}

func (s *soak) children() []int { return pids(s.dir) }

func (s *soak) injectFault(random *rand.Rand) {
	children := s.children()
	switch child := children[random.IntN(len(children))]; random.IntN(8) {
	case 0, 1, 2:
		_ = syscall.Kill(child, syscall.SIGKILL) // It may have just gone.
	case 3:
		_ = syscall.Kill(child, syscall.SIGSTOP)
	case 4:
		s.edition[random.IntN(soakServers)]++
		s.WriteConfig(s.configuration())
	case 5:
		s.rekey(random.IntN(soakUsers), random.IntN(soakPersonal))
	case 6:
		s.web[random.IntN(soakHTTP)].Disconnect()
	case 7:
		passing := &daemontest.MCP{Client: s.users[0], Route: "/mcp/all"}
		passing.Result(wire.Initialize, "{}")
		passing.Do(http.MethodDelete, "/mcp/all", "", wire.HeaderSession, passing.Session)
	}
}

// beGreedy keeps asking for more of one server than it has, with calls that only time out.
func (s *soak) beGreedy(ctx context.Context) {
	greedy := s.As("greedy", store.RoleMember, store.Scope{})
	call := toolCall(fmt.Sprintf("s%d__do", soakServers-1), fmt.Sprintf(`{"waitFor": %q}`, filepath.Join(s.dir, "never")))
	for wake.Sleep(ctx, 100*time.Millisecond) {
		greedy.Do(http.MethodPost, "/mcp/all", "["+strings.Repeat(call+",", 2*soakCallSlots-1)+call+"]")
		s.mu.Lock()
		s.greedyCalls += 2 * soakCallSlots
		s.mu.Unlock()
	}
}

// call makes one call, checks that the answer is its own, and reports success.
func (s *soak) call(client, server int) bool {
	s.mu.Lock()
	s.calls++
	id := fmt.Sprint("call-", s.calls, "-")
	s.mu.Unlock()
	text, failed := s.clients[client].Call(fmt.Sprintf("s%d__do", server), fake.Do{Mark: filepath.Join(s.dir, "runs"), MarkAs: id})
	var report fake.Report
	switch {
	case failed && strings.Contains(text, "may have run"):
		return false
	case failed && strings.Contains(text, "limits.callsPerServer"):
		s.t.Errorf("%s was shut out by the greedy user: %s", id, text)
	case failed && !strings.Contains(text, "did not run"):
		s.t.Errorf("%s failed without saying whether it ran: %s", id, text)
	case failed:
	case json.Unmarshal([]byte(text), &report) != nil || !strings.Contains(string(report.Params), id):
		s.t.Errorf("%s got another's answer: %.300s", id, text)
	case server < soakPersonal && !strings.HasPrefix(report.Env["KEY"], fmt.Sprint("key-of-user", client%soakUsers, "-")):
		s.t.Errorf("%s of user%d ran with %s", id, client%soakUsers, report.Env["KEY"])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ran[id] = !failed
	return !failed
}

func (s *soak) checkRuns(faults int) {
	data, _ := os.ReadFile(filepath.Join(s.dir, "runs"))
	runs := map[string]int{}
	for id := range strings.FieldsSeq(string(data)) {
		runs[id]++
		if runs[id] > 1 {
			s.t.Errorf("%s ran twice", id)
		}
	}
	succeeded := 0
	for id, ran := range s.ran {
		if ran != (runs[id] == 1) {
			s.t.Errorf("%s ran %d times, and its caller was told that it ran: %v", id, runs[id], ran)
		} else if ran {
			succeeded++
		}
	}
	s.t.Logf("%d faults, %d calls: %d succeeded, %d did not run, %d may have", faults, s.calls, succeeded, len(s.ran)-succeeded, s.calls-len(s.ran))
	if succeeded < s.calls/2 {
		s.t.Error("most calls failed")
	}
	s.ran = map[string]bool{}
}

func (s *soak) checkActivity() {
	logged := 0
	for page := (api.CallList{Page: api.Page{NextCursor: "0"}}); page.NextCursor != ""; {
		route := "GET /activity?limit=1000&cursor=" + page.NextCursor
		page = api.CallList{}
		s.API(route, "", &page)
		for _, entry := range page.Calls {
			if entry.Method == wire.CallTool { // The log has the changes to keys and entries too.
				logged++
			}
		}
	}
	if made := s.calls + s.greedyCalls; logged != made {
		s.t.Errorf("the activity log has %d of %d calls", logged, made)
	}
}

type usage struct{ goroutines, descriptors, processes, heapMB int }

// usageAtRest has every instance answer a call, and measures what is then in use.
func (s *soak) usageAtRest() usage {
	for server := range soakServers {
		for user := range soakUsers {
			daemontest.Eventually(s.t, fmt.Sprint("s", server, " answers"), func() bool { return s.call(user, server) })
		}
		s.users[0].Await(fmt.Sprint("s", server), catalog.Ready)
	}
	for _, web := range s.web {
		web.Disconnect() // to close the idle connections that a burst left
	}
	for _, client := range s.clients {
		client.Forget()
	}
	http.DefaultClient.CloseIdleConnections()
	runtime.GC()
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, _ := os.ReadDir("/proc/self/fd")
	return usage{goroutines: runtime.NumGoroutine(), descriptors: len(descriptors), processes: len(s.children()), heapMB: int(memory.HeapAlloc >> 20)}
}
