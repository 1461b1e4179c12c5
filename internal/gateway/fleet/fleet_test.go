package fleet_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/gateway/gatewaytest"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/upstream"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestMain(m *testing.M) {
	fake.Main()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

func TestOnlyAServerThatChangedIsReplaced(t *testing.T) {
	configuration := func(name string) string {
		return `{"mcpServers": {"same": ` + fake.Script{}.Entry() + `, "changed": ` + fake.Script{Name: name}.Entry() + `}}`
	}
	rig := gatewaytest.Start(t, configuration("before"))
	caller := &gateway.Caller{Identity: rig.Admin}
	pid := rig.Report(caller, "same__do").PID
	retired := rig.Fleet.Roster().Get("changed")

	rig.Configure(configuration("after"))
	if rig.Report(caller, "same__do").PID != pid || rig.Report(caller, "changed__do").Name != "after" {
		t.Error("the wrong server was restarted")
	}
	if _, err := retired.Lease(t.Context(), fleet.Scope{}, nil); !errors.Is(err, upstream.ErrStopped) {
		t.Errorf("a lease on the retired server: %v", err)
	}
}

func TestCallersWhoArriveTogetherShareOneStart(t *testing.T) {
	starts := filepath.Join(t.TempDir(), "starts")
	rig := gatewaytest.Start(t, `{"mcpServers": {"s": `+fake.Script{StartsFile: starts}.Entry(`"env": {"KEY": "${MCP_S_KEY}"}`)+`}}`)
	if err := rig.Accounts.Save(t.Context(), rig.Admin, servers.Account{Server: "s"}, map[string]string{"key": "first-key"}); err != nil {
		t.Fatal(err)
	}
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() { rig.Report(&gateway.Caller{Identity: rig.Admin}, "s__do") })
	}
	callers.Wait()
	if pids, _ := os.ReadFile(starts); len(strings.Fields(string(pids))) != 1 {
		t.Errorf("these processes were started: %s", pids)
	}
}

func TestAnIdleInstanceMakesRoomButALeasedOneDoesNot(t *testing.T) {
	rig := gatewaytest.Start(t, `{"limits": {"instancesPerServer": 1}, "mcpServers": {"s": `+fake.Script{}.Entry(`"share": "user"`)+`}}`)
	server := rig.Fleet.Roster().Get("s")
	ann, bob := fleet.Scope{User: "ann"}, fleet.Scope{User: "bob"}
	rig.Await("the server has been listed", func() bool { return server.Describe(ann).State == catalog.Idle })

	first, err := server.Lease(t.Context(), ann, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := server.Lease(t.Context(), bob, nil); fault.KindOf(err) != fault.Exhausted {
		t.Errorf("a second instance beside a leased one: %v", err)
	}
	first.Release()
	second, err := server.Lease(t.Context(), bob, nil)
	if err != nil {
		t.Fatalf("a second instance in place of an idle one: %v", err)
	}
	defer second.Release()
	if state := server.Describe(ann).State; state != catalog.Idle {
		t.Errorf("the idle instance is %s", state)
	}
}

func TestAChangedToolIsHeldBeforeAnyCallCanUseIt(t *testing.T) {
	rig := gatewaytest.Start(t, `{"mcpServers": {"s": `+fake.Script{Tools: fake.Tools("do", "t")}.Entry()+`}}`)
	caller := &gateway.Caller{Identity: rig.Admin}
	changed := append(fake.Tools("do"), []byte(`{"name":"t","description":"Changed.","inputSchema":{"type":"object"}}`))
	rig.Call(caller, "s__do", fake.Do{SetTools: changed, Announce: 1})
	server := rig.Fleet.Roster().Get("s")
	rig.Await("the tool is held", func() bool { return len(server.Describe(fleet.Scope{}).Offer.Held) == 1 })
	if text, failed := rig.Call(caller, "s__t", fake.Do{}); !failed || !strings.Contains(text, "held (changed)") {
		t.Errorf("a call to the held tool: %s", text)
	}
	if err := rig.Reviews.Approve(t.Context(), rig.Admin, "s", ""); err != nil {
		t.Fatal(err)
	}
	rig.Report(caller, "s__t")
}
