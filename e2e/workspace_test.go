//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// workspaceSite is a running site whose local workspaces go when the test ends.
func workspaceSite(t testing.TB, configuration string) *site {
	t.Helper()
	s := newSite(t, configuration).serve()
	workspacetest.Cleanup(t, s.home.Path("workspaces"))
	s.run("workspaces", "allow-unconfined") // for older kernels
	return s
}

// An sdkClient is the official Go client, on a command's stdio.
type sdkClient struct {
	*mcp.ClientSession
	t        *testing.T
	outputs  map[string]*jsonschema.Schema
	progress chan string
}

func connectMCP(t *testing.T, cmd *exec.Cmd) *sdkClient {
	t.Helper()
	c := &sdkClient{t: t, outputs: map[string]*jsonschema.Schema{}, progress: make(chan string, 1000)}
	cmd.Stderr = os.Stderr
	var err error
	c.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) { c.progress <- req.Params.Message },
	}).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	succeed(t, err)
	t.Cleanup(func() { c.Close() })
	for tool, err := range c.Tools(t.Context(), nil) {
		succeed(t, err)
		data, err := json.Marshal(tool.OutputSchema)
		succeed(t, err)
		schema := new(jsonschema.Schema)
		succeed(t, json.Unmarshal(data, schema))
		c.outputs[tool.Name] = schema
	}
	return c
}

func (c *sdkClient) try(ctx context.Context, tool, arguments string) (*mcp.CallToolResult, error) {
	return c.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments), Meta: mcp.Meta{"progressToken": tool}})
}

// call returns the structured result of a tool, which must succeed and fit its schema.
func (c *sdkClient) call(tool, arguments string) string {
	c.t.Helper()
	result, err := c.try(c.t.Context(), tool, arguments)
	succeed(c.t, err)
	if result.IsError {
		c.t.Fatalf("%s: %s", tool, result.Content[0].(*mcp.TextContent).Text)
	}
	schema, err := c.outputs[tool].Resolve(nil)
	succeed(c.t, err)
	content, err := json.Marshal(result.StructuredContent)
	succeed(c.t, err)
	var instance any // The client's own has json.Number, which the validator takes for text.
	succeed(c.t, json.Unmarshal(content, &instance))
	succeed(c.t, schema.Validate(instance))
	return string(content)
}

// refuses returns the text of a tool's error.
func (c *sdkClient) refuses(tool, arguments string) string {
	c.t.Helper()
	result, err := c.try(c.t.Context(), tool, arguments)
	succeed(c.t, err)
	if !result.IsError {
		c.t.Errorf("%s %s succeeded", tool, arguments)
	}
	return result.Content[0].(*mcp.TextContent).Text
}

func TestWorkspaceFromAnEditor(t *testing.T) {
	s := workspaceSite(t, "{}")
	repo := workspacetest.Repository(t, map[string]string{
		"add.sh":   "add() { echo $(($1 - $2)); }\n",
		"test.sh":  ". ./add.sh\n[ \"$(add 2 3)\" = 5 ] || { echo 'FAIL: 2 + 3'; exit 7; }\necho PASS\n",
		"Makefile": "test:\n\t@sh test.sh\n",
	})
	editor := s.command("mcp")
	editor.Dir = repo
	c := connectMCP(t, editor)

	contains(t, c.call("list_templates", "{}"), `"git"`, `"scratch"`)
	contains(t, c.call("get_template", `{"template": "git"}`), `"required":true`)
	contains(t, c.refuses("create_workspace", fmt.Sprintf(`{"template": "git", "parameters": {"repo": %q}}`, workspacetest.Repository(t, nil))),
		"only an admin")
	contains(t, c.call("create_workspace", `{"name": "fix", "template": "git", "parameters": {"repo": "."}}`), `"state":"running"`)
	contains(t, <-c.progress, "Starting")

	contains(t, c.call("workspace_exec", `{"workspace": "fix", "command": "sh test.sh"}`), `"exit_code":7`, "FAIL")
	contains(t, c.call("workspace_read_file", `{"workspace": "fix", "path": "add.sh"}`), "$1 - $2")
	c.call("workspace_edit_file", `{"workspace": "fix", "path": "add.sh", "old_text": "$1 - $2", "new_text": "$1 + $2"}`)
	c.call("workspace_write_file", `{"workspace": "fix", "path": "docs/NEWS", "content": "add adds\n"}`)
	contains(t, c.call("workspace_exec", `{"workspace": "fix", "command": "make test"}`), `"exit_code":0`, "PASS")
	patch := wire.String(wire.Get(wire.Raw(c.call("workspace_diff", `{"workspace": "fix"}`)), "diff"))
	c.call("report_task", `{"workspace": "fix", "summary": "Fixed add", "state": "complete"}`)

	// A client that cancels ends the command.
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for !strings.Contains(<-c.progress, "sleeping") && ctx.Err() == nil {
			continue
		}
	}()
	_, _ = c.try(ctx, "workspace_exec", `{"workspace": "fix", "command": "echo $$ >$TMPDIR/pid; echo sleeping; exec sleep 600"}`)
	daemontest.Eventually(t, "the command ends", func() bool {
		return s.command("workspaces", "exec", "fix", "! kill -0 $(cat $TMPDIR/pid)").Run() == nil
	})

	contains(t, c.call("stop_workspace", `{"workspace": "fix"}`), `"state":"stopped"`)
	s.signal(syscall.SIGTERM)
	s.serve()
	daemontest.Eventually(t, "the editor is connected again", func() bool {
		result, err := c.try(t.Context(), "list_workspaces", "{}")
		return err == nil && !result.IsError
	})
	contains(t, c.call("list_workspaces", "{}"), `"state":"stopped"`, "Fixed add")
	c.call("start_workspace", `{"workspace": "fix"}`)
	contains(t, c.call("workspace_ls", `{"workspace": "fix", "path": "docs"}`), "NEWS")

	id := wire.Get(wire.Raw(c.call("workspace_exec", `{"workspace": "fix", "command": "sleep 600", "background": true}`)), "process_id")
	s.signal(syscall.SIGKILL)
	s.serve()
	c = connectMCP(t, s.command("mcp"))
	contains(t, c.call("workspace_process_output", fmt.Sprintf(`{"workspace": "fix", "process_id": %s}`, id)), `"running":true`)
	c.call("workspace_process_signal", fmt.Sprintf(`{"workspace": "fix", "process_id": %s}`, id))
	contains(t, c.call("workspace_logs", `{"workspace": "fix"}`), "Cloning")
	contains(t, c.refuses("delete_workspace", `{"workspace": "fix"}`), "force")
	c.call("delete_workspace", `{"workspace": "fix", "force": true}`)

	if changes := workspacetest.Git(t, repo, "status", "--short") + workspacetest.Git(t, repo, "branch"); changes != "* main" {
		t.Errorf("the source repository changed: %s", changes)
	}
	apply := exec.Command("sh", "-c", "git apply && make test && cat docs/NEWS")
	apply.Dir, apply.Stdin = repo, strings.NewReader(patch)
	output, _ := apply.CombinedOutput()
	contains(t, string(output), "PASS", "add adds")
}

func TestAMembersEditorClonesItsProjectOnlyAsTheDaemonsUser(t *testing.T) {
	s := workspaceSite(t, "{}")
	s.run("users", "create", "ann")
	token, repo := strings.TrimSpace(s.run("tokens", "create", "--user", "ann")), workspacetest.Repository(t, nil)
	editor := func(env ...string) *sdkClient {
		cmd := s.command("mcp")
		cmd.Dir, cmd.Env = repo, append(append(cmd.Env, "PATCHBAY_URL="+s.Base, "PATCHBAY_TOKEN="+token), env...)
		return connectMCP(t, cmd)
	}
	const here = `{"template": "git", "parameters": {"repo": "."}}`
	contains(t, editor().call("create_workspace", here), `"state":"running"`)
	contains(t, editor("PATCHBAY_HOME="+t.TempDir()).refuses("create_workspace", fmt.Sprintf(`{"parameters": {"repo": %q}}`, repo)), "only an admin")
}

func TestGatewayFromInsideAWorkspace(t *testing.T) {
	self, err := os.Executable()
	succeed(t, err)
	s := workspaceSite(t, daemontest.Servers("tools", fmt.Sprintf(`{"command": %q, "args": [%q, "2025-11-25"]}`, self, sdkMarker)))
	s.run("workspaces", "create", "mine")
	s.run("workspaces", "create", "other")

	c := connectMCP(t, s.command("workspaces", "exec", "mine", "--", "patchbay", "mcp"))
	result, err := c.try(t.Context(), "tools__echo", `{"from":"inside"}`)
	succeed(t, err)
	contains(t, result.Content[0].(*mcp.TextContent).Text, "inside")
	c.call("report_task", `{"summary": "Hello from inside", "state": "working"}`)
	contains(t, s.run("workspaces", "list"), "working: Hello from inside")
	contains(t, c.refuses("workspace_exec", `{"workspace": "other", "command": "true"}`), "not found")
	contains(t, c.refuses("create_workspace", "{}"), "limited to one workspace")
	contains(t, s.run("workspaces", "exec", "mine", "patchbay tokens create 2>&1 || true"), "agent's token cannot")

	inside := s.Client
	inside.Token = s.run("workspaces", "exec", "mine", "printf %s $PATCHBAY_TOKEN")
	inside.API("GET /workspaces/mine", "", nil)
	s.run("workspaces", "stop", "mine")
	if status, _ := inside.Do("GET", "/api/v1/workspaces/mine", ""); status != 401 {
		t.Errorf("the token of a stopped workspace gets %d", status)
	}
}

func TestWorkspaceCommands(t *testing.T) {
	s := workspaceSite(t, "{}")
	workspacetest.Git(t, s.project, "init", "--initial-branch=main")
	workspacetest.Git(t, s.project, "commit", "--allow-empty", "-m", "Start")
	succeed(t, os.WriteFile(filepath.Join(s.project, "app.json"),
		[]byte(`{"repo": ".", "setup": "echo built $PARAM_N", "parameters": {"n": {"type": "number"}}}`), 0o600))
	s.run("templates", "add", "app", "app.json")
	contains(t, s.run("templates", "list"), "app", "api")
	contains(t, s.run("workspaces", "create", "w", "-t", "app", "-p", "n=3"), "running", "patchbay/w-")
	contains(t, s.run("workspaces", "logs", "w"), "built 3")

	var stdout, stderr bytes.Buffer
	cmd := s.command("workspaces", "exec", "w", "--", "sh", "-c", `tee "it's"; echo "$1" >&2; exit 9`, "-", "$HOME")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("a\x00b"), &stdout, &stderr
	_ = cmd.Run()
	if cmd.ProcessState.ExitCode() != 9 || stdout.String() != "a\x00b" || stderr.String() != "$HOME\n" {
		t.Errorf("exec: %v, stdout %q, stderr %q", cmd.ProcessState, &stdout, &stderr)
	}

	cmd = s.command("workspaces", "shell", "w")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 97})
	succeed(t, err)
	defer terminal.Close()
	fmt.Fprintln(terminal, "stty size >size; exit 4")
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() != 4 {
		t.Errorf("shell: %v", cmd.ProcessState)
	}
	contains(t, s.run("workspaces", "diff", "w"), "+31 97", "it's")

	contains(t, s.run("workspaces", "push", "w", "-m", "Measure"), "Pushed")
	contains(t, workspacetest.Git(t, s.project, "log", "--all", "--format=%an: %s"), "admin: Measure")
	s.run("workspaces", "delete", "w")
	s.run("templates", "remove", "app")
}
