package servers_test

import (
	"errors"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/gateway/gatewaytest"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

func TestMain(m *testing.M) {
	fake.Main()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

func TestAnEditOutsideTheHomeWaitsForTheApprovalOfWhatWasShown(t *testing.T) {
	rig := gatewaytest.Start(t, "{}")
	file := filepath.Join(t.TempDir(), ".mcp.json")
	load := func(name string) {
		rig.ConfigureFrom(file, `{"mcpServers": {"s": `+fake.Script{Name: name}.Entry()+`}}`)
	}
	load("first")
	if pending := rig.Reviews.Pending(); len(pending) != 0 {
		t.Errorf("a file's first load is quarantined: %v", pending)
	}

	load("second")
	shown, err := rig.Reviews.Get(t.Context(), "s")
	if err != nil || !shown.Quarantined {
		t.Fatalf("the edit is not quarantined: %+v, %v", shown, err)
	}
	load("third")
	if err := rig.Reviews.Approve(t.Context(), rig.Admin, "s", shown.Digest); fault.KindOf(err) != fault.Conflict {
		t.Errorf("approving what has changed since: %v", err)
	}
	load("second")
	if err := rig.Reviews.Approve(t.Context(), rig.Admin, "s", shown.Digest); err != nil {
		t.Fatal(err)
	}
	if name := rig.Report(&gateway.Caller{Identity: rig.Admin}, "s__do").Name; name != "second" {
		t.Errorf("%s runs", name)
	}
}

func TestEachUserGetsTheirOwnKeysOrElseTheSharedOnes(t *testing.T) {
	entry := func(name string) string {
		return `{"mcpServers": {"s": ` + fake.Script{Name: name}.Entry(`"env": {"KEY": "${MCP_S_KEY}"}`) + `}}`
	}
	rig := gatewaytest.Start(t, entry("one"))
	ann, bob := rig.User("ann", store.RoleMember), rig.User("bob", store.RoleMember)
	save := func(by *auth.Identity, shared bool, key string) error {
		return rig.Accounts.Save(t.Context(), by, servers.Account{Server: "s", Shared: shared}, map[string]string{"key": key})
	}
	if err := save(ann, true, "anns-key"); fault.KindOf(err) != fault.Forbidden {
		t.Errorf("a member saved the shared key: %v", err)
	}
	if err := errors.Join(save(ann, false, "anns-key"), save(rig.Admin, true, "old-shared-key")); err != nil {
		t.Fatal(err)
	}
	annsProcess := rig.Report(&gateway.Caller{Identity: ann}, "s__do").PID
	rig.Report(&gateway.Caller{Identity: bob}, "s__do")

	if err := save(rig.Admin, true, "new-shared-key"); err != nil {
		t.Fatal(err)
	}
	if report := rig.Report(&gateway.Caller{Identity: ann}, "s__do"); report.PID != annsProcess || report.Env["KEY"] != "anns-key" {
		t.Errorf("a user with their own key has process %d with %q", report.PID, report.Env["KEY"])
	}
	if key := rig.Report(&gateway.Caller{Identity: bob}, "s__do").Env["KEY"]; key != "new-shared-key" {
		t.Errorf("a user without a key has %q", key)
	}
}

func TestProjectsServersGetNamesOfTheirOwn(t *testing.T) {
	rig := gatewaytest.Start(t, `{"mcpServers": {"db": {"command": "configured", "disabled": true}}}`)
	declare := func(workspace, repository string) {
		project := servers.Project{
			Workspace:  fleet.Workspace{ID: workspace, Owner: rig.Admin.UserID},
			Repository: repository,
			Servers:    map[string]config.Server{"db": {Command: "declared", Trust: config.TrustAuto}},
		}
		if err := rig.Registry.SetProject(t.Context(), project); err != nil {
			t.Fatal(err)
		}
	}
	declare("ws_1", "one")
	declare("ws_2", "one")
	declare("ws_3", "another")
	declared := func(workspace string) *fleet.Server {
		return rig.Fleet.Roster().InWorkspace(fleet.Scope{User: rig.Admin.UserID, Workspace: workspace})["db"]
	}
	first, third := declared("ws_1"), declared("ws_3")
	if first != declared("ws_2") || first.Name == "db" || third.Name == "db" || first.Name == third.Name {
		t.Errorf("the servers are named %q and %q", first.Name, third.Name)
	}
	if !first.Quarantined || first.Entry.Trust == config.TrustAuto {
		t.Error("a repository decided how far it is trusted")
	}
}
