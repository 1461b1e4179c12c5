//go:build unix

package daemon_test

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

func TestDamagedOrDeletedStorageIsNotReady(t *testing.T) {
	t.Parallel()
	for want, harm := range map[string]func(home, database string) error{
		"is damaged": func(_, database string) error {
			// Another process writes, since closing the file here would drop SQLite's locks.
			overwrite := exec.Command("dd", "of="+database, "bs=4096", "seek=1", "conv=notrunc")
			overwrite.Stdin = bytes.NewReader(bytes.Repeat([]byte{0xfe}, 100*4096))
			return overwrite.Run()
		},
		"patchbay.db has been deleted": func(_, database string) error { return os.Remove(database) },
		"the home":                     func(home, _ string) error { return os.RemoveAll(home) },
	} {
		d := daemontest.Start(t, "{}")
		equal(t, d.Status().StorageError, "")
		if err := harm(string(d.Options.Home), d.Options.Home.Path("patchbay.db")); err != nil {
			t.Fatal(err)
		}
		daemontest.Eventually(t, "it is not ready", func() bool {
			status, _ := d.Do(http.MethodGet, "/readyz", "")
			return status == http.StatusServiceUnavailable
		})
		contains(t, d.Status().StorageError, want)
		if want != "is damaged" {
			status, _ := d.Do(http.MethodGet, "/api/v1/backup", "")
			equal(t, status, http.StatusOK)
		}
	}
}

func TestTheCopyOfAnInterruptedBackupIsRemovedAtTheNextStart(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	d.Do(http.MethodGet, "/api/v1/backup", "")
	left := d.Options.Home.Path("scratch", "left-by-a-kill")
	touch(t, left)
	d.Restart()
	if _, err := os.Stat(left); !os.IsNotExist(err) {
		t.Errorf("the copy is still there: %v", err)
	}
}

func TestARestoreKeepsAndStopsTheWorkspacesThatTheBackupLacks(t *testing.T) {
	d := startWithWorkspaces(t, "{}")
	create := func(c daemontest.Client, name string) (w workspace.Workspace) {
		c.Modern("/mcp/all").CallInto("create_workspace", `{"name": "`+name+`", "template": "scratch"}`, &w)
		c.Modern("/mcp/all").Call("workspace_write_file", `{"workspace": "`+name+`", "path": "note", "content": "of `+name+`"}`)
		return w
	}
	create(d.Client, "both")
	replaced := create(d.Client, "reused")
	_, backup := d.Do(http.MethodGet, "/api/v1/backup", "")
	d.API("DELETE /workspaces/reused?force=true", "", nil)
	later := []workspace.Workspace{create(d.Client, "reused"), create(d.As("newcomer", store.RoleAdmin, store.Scope{}), "theirs")}

	d.API("POST /restore?force=true", backup, nil)
	d.SignIn(d.Options.Home)
	for _, w := range later {
		daemontest.Eventually(t, w.Name+" is stopped", func() bool {
			var now workspace.Workspace
			d.API("GET /workspaces/"+w.ID, "", &now)
			return now.State == workspace.Stopped
		})
		m := d.Modern("/mcp/all")
		m.Call("start_workspace", `{"workspace": "`+w.ID+`"}`)
		text, _ := m.Call("workspace_read_file", `{"workspace": "`+w.ID+`", "path": "note"}`)
		equal(t, text, "of "+w.Name)
	}
	_, list := d.Do(http.MethodGet, "/api/v1/workspaces", "")
	contains(t, list, replaced.ID, `"name":"reused-`)
	if text, _ := d.Modern("/mcp/all").Call("workspace_read_file", `{"workspace": "both", "path": "note"}`); !strings.Contains(text, "of both") {
		t.Errorf("the workspace that the backup has gives %s", text)
	}
}

func TestARestoredDatabaseLearnsOfTheDaemonsConfigurationFile(t *testing.T) {
	other := daemontest.Start(t, "{}")
	_, backup := other.Do(http.MethodGet, "/api/v1/backup", "")
	key, _ := os.ReadFile(other.Options.Home.Path("master.key"))
	file := filepath.Join(t.TempDir(), ".mcp.json")
	replaceFile(t, file, `{"templates": {"app": {}}, "providers": {"p": {"type": "openai", "baseURL": "http://127.0.0.1:9/v1"}},
		"models": {"m": {"provider": "p", "model": "any"}}}`)
	d := daemontest.Start(t, "{}", func(o *daemon.Options) { o.Config = file })

	if status, text := d.Do(http.MethodPost, "/api/v1/restore", backup, "Patchbay-Master-Key", strings.TrimSpace(string(key))); status >= 300 {
		t.Fatal(status, text)
	}
	d.SignIn(d.Options.Home)
	held, err := d.Chats.Models.FileProviders().HeldNames(t.Context())
	heldTemplates, templatesErr := d.Workspaces.Templates.FromFile().HeldNames(t.Context())
	equal(t, errors.Join(err, templatesErr), nil)
	equal(t, len(held)+len(heldTemplates), 0)
	d.API("GET /models", "", nil)
}
