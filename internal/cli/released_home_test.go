//go:build unix

package cli

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/daemon"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// Each folder here is a home as the version with that schema left it, and what
// that version answered about it. Its keys and tokens are only for this test.
const releasedHomes = "testdata/released/homes"

func TestReleasedHomesOpenWhole(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	if *release {
		saveHome(t)
	}
	homes, _ := filepath.Glob(filepath.Join(releasedHomes, "*"))
	if len(homes) == 0 {
		t.Fatal("there is no home to open")
	}
	for _, saved := range homes {
		d := daemontest.Start(t, "", func(o *daemon.Options) {
			o.Home = daemon.Home(t.TempDir())
			if os.CopyFS(string(o.Home), os.DirFS(saved)) != nil {
				t.Fatal("cannot copy", saved)
			}
		})
		answered, _ := os.ReadFile(filepath.Join(saved, "answers.json"))
		if token, _ := os.ReadFile(filepath.Join(saved, "admin.token")); len(answered) == 0 || d.Token != strings.TrimSpace(string(token)) {
			t.Errorf("%s: the admin's token was not accepted", saved)
		}
		for _, problem := range breakingChanges(answered, answers(d)) {
			t.Errorf("%s: %s", saved, problem)
		}
		if _, usage := d.Do(http.MethodGet, "/api/v1/usage?by=tool", ""); !strings.Contains(usage, `"key":"docs/do","calls":1,`) {
			t.Errorf("%s: the logged call is not in the usage: %s", saved, usage)
		}
		row, _ := d.DB.EnsureServer(t.Context(), "docs")
		admin, _ := d.DB.User(t.Context(), "admin")
		if record, err := d.Vault.Get(t.Context(), vault.Key{Subject: row.ID, UserID: admin.ID}); record.Fields["key"] != "only-for-tests" {
			t.Errorf("%s: the stored key reads %q, %v", saved, record.Fields, err)
		}
		if notes, _ := os.ReadFile(filepath.Join(d.Options.Home.Path("workspaces"), workspaceID(d), "work", "notes.txt")); string(notes) != "kept" {
			t.Errorf("%s: the workspace's file reads %q", saved, notes)
		}
	}
}

func workspaceID(d *daemontest.Daemon) string {
	var w json.RawMessage
	d.API("GET /workspaces/notes", "", &w)
	return wire.String(wire.Get(wire.Raw(w), "id"))
}

// answers reads all that is stored, less what depends on where the daemon runs.
func answers(d *daemontest.Daemon) wire.Raw {
	var all wire.Object
	get := func(path string) wire.Raw {
		var body json.RawMessage
		d.API("GET "+path, "", &body)
		all = all.With(path, wire.Raw(strings.NewReplacer(d.Base, "", string(d.Options.Home), "").Replace(string(body))))
		return wire.Raw(body)
	}
	for _, path := range strings.Fields(`/activity?server=docs /users /orgs /tokens /servers /servers/docs/tools /servers/proposed/diff
		/templates/app /workspaces/notes/logs /models /auth/mcp/docs/status`) {
		get(path)
	}
	var w json.RawMessage
	d.API("GET /workspaces/notes", "", &w)
	all = all.With("workspace", wire.Split(wire.Raw(w)).Without("directory", "unconfined").Raw())
	for c := range wire.Elements(wire.Get(get("/chats"), "chats")) {
		get("/chats/" + wire.String(wire.Get(c, "id")) + "/messages")
	}
	return all.Raw()
}

// saveHome uses one of everything that is stored, and saves the home.
func saveHome(t *testing.T) {
	docs, model := fake.Script{}.Serve(t), llmtest.New(t, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "Done."} })
	d := daemontest.Start(t, `{"mcpServers": {"off": {"command": "true", "lazy": true, "disabled": true}}, "activity": {"maxAge": "36500d"}}`)
	d.As("ann", store.RoleMember, store.Scope{}).API("POST /servers", `{"name": "proposed", "entry": {"command": "true"}}`, nil)
	for _, step := range [][2]string{
		{"POST /orgs", `{"name": "second"}`},
		{"POST /servers", `{"name": "docs", "entry": ` + docs.Entry(`"headers": {"Key": "${MCP_DOCS_KEY}"}`) + "}"},
		{"POST /auth/mcp/docs/connect", `{"fields": {"key": "only-for-tests"}}`},
		{"POST /tools/docs__do/call", `{"arguments": {"text": "héllo"}}`},
		{"PUT /drivers/local/unconfined", `{"allowed": true}`},
		{"PUT /templates/app", `{"setup": "printf kept >notes.txt", "parameters": {"on": {"type": "boolean", "default": true}}}`},
		{"POST /workspaces", `{"name": "notes", "template": "app"}`},
		{"PUT /workspaces/notes/task", `{"summary": "Wrote notes", "state": "complete"}`},
		{"POST /workspaces/notes/stop", ""},
		{"PUT /providers/p", fmt.Sprintf(`{"type": "openai", "base_url": %q}`, model.URL)},
		{"PUT /providers/p/key", fmt.Sprintf(`{"key": %q}`, llmtest.Key)},
		{"PUT /models/m", `{"provider": "p", "model": "scripted"}`},
	} {
		d.API(step[0], step[1], nil)
	}
	var c chat.Chat
	m := d.Modern("/mcp/all")
	m.CallInto("create_chat", `{"prompt": "Say done.", "labels": {"kind": "sample"}}`, &c)
	m.CallInto("await_chat", `{"chat_id": "`+c.ID+`", "wait_secs": 60}`, &c)
	d.Restart()
	d.Await("docs", catalog.Idle)
	answered, notes := answers(d), filepath.Join("workspaces", workspaceID(d), "work")
	d.Shutdown()

	home := d.Options.Home
	db, _ := sql.Open("sqlite", home.Path("patchbay.db"))
	defer db.Close()
	var schema int
	if err := db.QueryRow(`SELECT MAX(version_id) FROM goose_db_version`).Scan(&schema); err != nil {
		t.Fatal(err)
	}
	saved := filepath.Join(releasedHomes, fmt.Sprint("schema-", schema))
	if _, err := os.Stat(saved); err == nil {
		return // A released home never changes.
	}
	errs := []error{os.CopyFS(filepath.Join(saved, notes), os.DirFS(home.Path(notes)))}
	for _, name := range []string{"config.json", "master.key", "admin.token"} {
		data, err := os.ReadFile(home.Path(name))
		errs = append(errs, err, os.WriteFile(filepath.Join(saved, name), data, 0o600))
	}
	// The path of this run's home means nothing later.
	_, moved := db.Exec(`UPDATE workspaces SET status = replace(status, $1, ''); UPDATE provider_pins SET path = replace(path, $1, '')`, string(home))
	_, copied := db.Exec(`VACUUM INTO $1`, filepath.Join(saved, "patchbay.db"))
	if err := errors.Join(append(errs, moved, copied,
		os.WriteFile(filepath.Join(saved, "answers.json"), []byte(indented(answered)+"\n"), 0o600))...); err != nil {
		t.Fatal(err)
	}
}
