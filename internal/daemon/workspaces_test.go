//go:build unix

package daemon_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func startWithWorkspaces(t *testing.T, configuration string) *daemontest.Daemon {
	t.Parallel()
	d := daemontest.Start(t, configuration)
	d.API("PUT /drivers/local/unconfined", `{"allowed": true}`, nil) // for older kernels
	return d
}

func TestWorkspaceTools(t *testing.T) {
	repo := workspacetest.Repository(t, map[string]string{"a.txt": "one\r\n\"two\"\r\n"})
	d := startWithWorkspaces(t, fmt.Sprintf(`{"templates": {"app": {"repo": %q, "setup": "echo jobs $PARAM_JOBS",
		"parameters": {"jobs": {"type": "number"}}}}}`, repo))
	m := d.As("admin", store.RoleAdmin, store.Scope{Agent: true}).Legacy("/mcp/all")
	call := func(tool, arguments string, parts ...string) string {
		t.Helper()
		text, failed := m.Call(tool, `{"workspace": "w"`+arguments+"}")
		if failed {
			t.Fatalf("%s: %s", tool, text)
		}
		contains(t, text, parts...)
		return text
	}
	progress := func() (all string) {
		for _, params := range m.Heard(wire.NotifyProgress) {
			all += wire.String(params.Get("message")) + "\n"
		}
		return all
	}

	fails(t, m, "create_workspace", fmt.Sprintf(`{"template": "git", "parameters": {"repo": %q}}`, repo), "only an admin")
	var w workspace.Workspace
	m.CallInto("create_workspace", `{"name": "w", "template": "app", "parameters": {"jobs": 4}}`, &w)
	equal(t, w.State, workspace.Running)
	contains(t, progress(), "Cloning", "jobs 4")

	call("workspace_exec", `, "command": "echo streamed; exit 3", "timeout_ms": 60000.0`, `"exit_code":3`, `"truncated":false`)
	contains(t, progress(), "streamed")
	call("workspace_edit_file", `, "path": "a.txt", "old_text": "one\n", "new_text": "1\n"`)
	equal(t, call("workspace_read_file", `, "path": "a.txt"`), "1\r\n\"two\"\r\n")
	call("workspace_write_file", `, "path": "d/bin", "content": "AAEC", "encoding": "base64"`, `"size":3`)
	equal(t, call("workspace_read_file", `, "path": "d/bin"`), "[base64]\nAAEC")
	call("workspace_ls", `, "path": "d"`, `"name":"bin"`)
	call("workspace_write_file", `, "path": "e/notes", "content": "b25lCmNhZuk=", "encoding": "base64"`)
	call("workspace_read_file", `, "path": "e/notes", "line_numbers": true`, "     2\tcafé")
	call("workspace_read_file", `, "path": "e/notes", "encoding": "base64"`, "b25lCmNhZuk=")
	call("workspace_grep", `, "pattern": "CAFÉ", "ignore_case": true, "context": 1`, "e/notes-1-one\ne/notes:2:café")
	call("workspace_glob", `, "pattern": "note?"`, "e/notes")
	call("workspace_write_file", `, "path": "e/notes", "content": "plain"`) // Latin-1 would make the diff base64.
	call("workspace_diff", "", "\n+1\r\n", "GIT binary patch")
	fails(t, m, "workspace_read_file", `{"workspace": "w", "path": "../agent.pid"}`, "outside the workspace")
	fails(t, m, "workspace_ls", `{}`, "workspace is required")

	id := wire.String(wire.Get(wire.Raw(call("workspace_exec", `, "command": "sleep 600", "background": true`)), "process_id"))
	d.Restart()
	m = d.Modern("/mcp/all")
	events := d.Events(api.Prefix + "/events")
	call("workspace_process_output", `, "process_id": "`+id+`"`, `"running":true`)
	call("workspace_process_signal", `, "process_id": "`+id+`"`, `"exit_code":143`)

	call("report_task", `, "summary": "Nearly there", "state": "working"`)
	for event := range events {
		if event.Name == "workspaces.changed" && strings.Contains(string(event.Data), "Nearly there") {
			break
		}
	}
	call("stop_workspace", "", `"state":"stopped"`, `"state":"idle"`)
	call("workspace_logs", "", "jobs 4", "stopped")
	fails(t, m, "delete_workspace", `{"workspace": "w"}`, "uncommitted changes", "force")
	call("delete_workspace", `, "force": true`)
	fails(t, m, "get_workspace", `{"workspace": "w"}`, "not found")
}

func TestWorkspaceRoutes(t *testing.T) {
	d := startWithWorkspaces(t, "{}")
	d.API("PUT /templates/app", `{"parameters": {"on": {"type": "boolean"}}}`, nil)
	alice := d.As("alice", store.RoleMember, store.Scope{})
	var w workspace.Workspace
	alice.API("POST /workspaces", `{"name": "w", "template": "app", "parameters": {"on": true}}`, &w)
	var started workspace.Result
	alice.API("POST /workspaces/w/exec", `{"command": "echo $PARAM_ON"}`, &started)
	equal(t, started.Output, "true\n")

	bob := d.As("bob", store.RoleMember, store.Scope{})
	limited := d.As("alice", store.RoleMember, store.Scope{Agent: true, Tools: [][]string{{"list_workspaces"}}})
	for _, tt := range []struct{ route, body, want string }{
		{"GET ", "", `"state":"running"`},
		{"PUT /file", `{"path": "f", "content": "a\nb\n"}`, `"size":4`},
		{"PATCH /file", `{"path": "f", "old_text": "b", "new_text": "c"}`, `"replacements":1`},
		{"GET /file?path=f&start_line=2", "", `"content":"c\n"`},
		{"GET /ls", "", `"name":"f"`},
		{"GET /diff?paths=f", "", `+c`},
		{"POST /exec", `{"command": "exit 2"}`, `"exit_code":2`},
		{"GET /processes/" + started.ProcessID + "?offset=1", "", `"output":"rue\n"`},
		{"POST /processes/" + started.ProcessID + "/signal", "", `"exit_code":0`},
		{"PUT /task", `{"summary": "Done", "state": "complete"}`, `"summary":"Done"`},
		{"POST /stop", "", `"state":"stopped"`},
		{"POST /start", "", `"state":"running"`},
		{"GET /logs", "", "Stopping"},
		{"DELETE ?force=true", "", ""},
	} {
		method, rest, _ := strings.Cut(tt.route, " ")
		path := api.Prefix + "/workspaces/" + w.ID + rest
		for want, c := range map[int]daemontest.Client{http.StatusNotFound: bob, http.StatusForbidden: limited} {
			if status, text := c.Do(method, path, tt.body); status != want {
				t.Errorf("%s: %d %s, want %d", tt.route, status, text, want)
			}
		}
		if status, text := alice.Do(method, path, tt.body); status/100 != 2 || !strings.Contains(text, tt.want) {
			t.Errorf("%s: %d %s, want %s", tt.route, status, text, tt.want)
		}
	}
	limited.API("GET /workspaces", "", nil)
}

func TestRulesCoverWorkspaceRoutes(t *testing.T) {
	d := startWithWorkspaces(t, `{"rules": [{"tool": "patchbay/workspace_exec", "when": "args.command.contains('forbidden')", "action": "deny"}]}`)
	d.API("POST /workspaces", `{"name": "w"}`, nil)
	d.API("POST /workspaces/w/exec", `{"command": "touch allowed"}`, nil)
	status, _ := d.Do(http.MethodPost, api.Prefix+"/workspaces/w/exec", `{"command": "touch forbidden"}`)
	equal(t, status, http.StatusForbidden)

	conn, _, err := websocket.Dial(t.Context(), d.Base+api.Prefix+"/workspaces/w/attach", //nolint:bodyclose // Dial does.
		&websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + d.Token}}})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(websocket.StatusNormalClosure, "")
	var out api.AttachOutput
	equal(t, wsjson.Write(t.Context(), conn, api.AttachInput{Argv: []string{"touch", "forbidden"}}), nil)
	equal(t, wsjson.Read(t.Context(), conn, &out), nil)
	contains(t, out.Error, "rule")

	var listing workspace.Listing
	d.API("GET /workspaces/w/ls", "", &listing)
	equal(t, listing.Entries, []workspace.Entry{{Name: "allowed", Type: "file"}})
}

func TestWorkspacesLeftOutOfBuiltins(t *testing.T) {
	d := startWithWorkspaces(t, `{"builtins": ["gateway"]}`)
	d.API("GET /templates", "", nil)
	status, _ := d.As("admin", store.RoleAdmin, store.Scope{Agent: true}).Do(http.MethodPost, api.Prefix+"/workspaces", "{}")
	equal(t, status, http.StatusForbidden)
}
