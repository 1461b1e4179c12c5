//go:build unix

package workspace_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/patchbay/patchbay/internal/workspace"
)

func TestReplicasTakeTurnsAtAWorkspace(t *testing.T) {
	// Only the third run of the script ends.
	f := setup(t, `"slow": {"setup": "echo run >>runs; echo \"began $(grep -c . runs)\"; [ $(grep -c . runs) = 3 ] || sleep 600"}`)
	if !f.opts.DB.Shared() {
		t.Skip("replicas need PostgreSQL, which `make e2e` provides")
	}
	ctx, opts := t.Context(), f.opts
	opts.Staging = t.TempDir()
	began := func(run string) {
		for range f.Records.Logged().Changes(ctx, 0) {
			w, _ := f.Records.Get(ctx, f.alice, "w") // It may not exist yet.
			for _, line := range must(opts.DB.WorkspaceLog(ctx, w.ID, 0, 100))(t) {
				if strings.Contains(line.Text, "began "+run) {
					return
				}
			}
		}
	}
	var callers sync.WaitGroup
	defer callers.Wait()

	// A stop on one replica cuts short a start on the other.
	callers.Go(func() { _, _ = f.create(f.alice, "w", "slow", nil) })
	began("1")
	other := must(workspace.Open(ctx, opts))(t)
	defer other.Close()
	must(other.Lifecycle.Stop(ctx, f.alice, "w"))(t)

	// One finishes a start that the other leaves, and not before.
	callers.Go(func() { _, _ = other.Lifecycle.Start(ctx, f.alice, "w", nil) })
	began("2")
	other.Close()
	f.reach("w", workspace.Running)
	if runs := f.sh(f.alice, "w", "grep -c . runs"); runs != "3" {
		t.Errorf("the script ran %s times", runs)
	}
}
