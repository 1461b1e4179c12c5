// Package gatewaytest wires a gateway to a real fleet and database, without a
// daemon or any surface, for the tests of the gateway and its parts.
package gatewaytest

import (
	"context"
	"encoding/json"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/review"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/config"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/activity"
	"github.com/patchbay/patchbay/internal/gateway/credentials"
	"github.com/patchbay/patchbay/internal/gateway/fleet"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/upstream"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// A Rig is a gateway and all that is behind it.
type Rig struct {
	*gateway.Gateway
	DB       *store.DB
	Registry *servers.Registry
	Reviews  *servers.Reviews
	Accounts *servers.Accounts
	// Admin is a user who exists.
	Admin *auth.Identity

	t    *testing.T
	home string
}

// Start returns a rig with a configuration in force, which runs until the test ends.
func Start(t *testing.T, configuration string) *Rig {
	t.Helper()
	r := &Rig{DB: storetest.Open(t), t: t, home: t.TempDir()}
	secrets, err := vault.Open(t.Context(), vault.Options{DB: r.DB, KeyFile: filepath.Join(r.home, "master.key")})
	if err != nil {
		t.Fatal(err)
	}
	transport, ledger := upstream.NewTransport(), review.NewLedger(r.DB)
	keys := credentials.New(r.DB, secrets, "http://patchbay.test", transport)
	instances := fleet.New(fleet.Options{DB: r.DB, Credentials: keys, Ledger: ledger, Secrets: secrets.Secrets(), Transport: transport})
	log := activity.New(r.DB, config.Default().Activity)
	log.Secrets = secrets.Secrets()

	r.Gateway = gateway.New(gateway.Options{Fleet: instances, Approvals: access.NewApprovals(r.DB, secrets), Activity: log, Secrets: secrets.Secrets()})
	r.Registry = servers.NewRegistry(servers.Options{DB: r.DB, Vault: secrets, Fleet: instances, Credentials: keys, Home: r.home})
	r.Reviews = &servers.Reviews{Registry: r.Registry, Ledger: ledger, Activity: log}
	r.Accounts = &servers.Accounts{Registry: r.Registry}
	r.Admin = r.User("ada", store.RoleAdmin)
	r.Configure(configuration)

	var running sync.WaitGroup
	running.Go(func() { r.Registry.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return r
}

// Configure puts a configuration in force, as if it stood in the home.
func (r *Rig) Configure(configuration string) {
	r.t.Helper()
	r.ConfigureFrom(filepath.Join(r.home, "config.json"), configuration)
}

// ConfigureFrom puts a configuration in force, as if it stood in a file.
func (r *Rig) ConfigureFrom(file, configuration string) {
	r.t.Helper()
	cfg, err := config.Parse(file, []byte(configuration))
	if err == nil {
		err = r.Registry.Configure(r.t.Context(), cfg)
	}
	if err != nil {
		r.t.Fatal(err)
	}
}

// User adds a user, and returns who they are in person.
func (r *Rig) User(name string, role store.Role) *auth.Identity {
	user := storetest.User(r.t, r.DB, name, role)
	return &auth.Identity{UserID: user.ID, UserName: user.Name, Role: user.Role}
}

// Call calls a tool of a fake server, and returns the result's text and whether it failed.
func (r *Rig) Call(caller *gateway.Caller, tool string, do fake.Do) (text string, failed bool) {
	arguments, _ := json.Marshal(do) // Every field encodes.
	result, err := r.CallTool(r.t.Context(), caller, tool, arguments)
	if err != nil {
		return err.Error(), true
	}
	return wire.ResultText(result), wire.IsTrue(result.Get("isError"))
}

// Report makes a call that must succeed, and returns what the server knew of it.
func (r *Rig) Report(caller *gateway.Caller, tool string) (report fake.Report) {
	r.t.Helper()
	text, failed := r.Call(caller, tool, fake.Do{})
	if failed || json.Unmarshal([]byte(text), &report) != nil {
		r.t.Errorf("%s: %s", tool, text)
	}
	return report
}

// Await waits until a condition on the servers holds.
func (r *Rig) Await(what string, holds func() bool) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), 45*time.Second)
	defer cancel()
	for range r.Changed().Changes(ctx, 0) {
		if holds() {
			return
		}
	}
	r.t.Fatalf("gave up waiting until %s", what)
}
