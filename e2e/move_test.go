//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/servers"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// A realClient is a coding client with two servers. Of the tools of "q" it calls
// "get" freely, asks about "run" and refuses "drop". "off" is off in the project.
type realClient struct {
	name string
	// program is a pattern below clients/node_modules, where the package for this system has it.
	program string
	args    []string
	env     []string
	// files are by path from the home, in which the project is "app". Their text
	// may use $MODEL, $PROJECT, and a server's $COMMAND, $ARGS or $ARGV.
	files map[string]string
}

var realClients = []realClient{
	{
		name:    "claude-code",
		program: "@anthropic-ai/claude-code-*/claude",
		args:    []string{"--print", "--permission-mode", "default", "Go."},
		env: []string{
			"ANTHROPIC_BASE_URL=$MODEL", "ANTHROPIC_AUTH_TOKEN=scripted", "ANTHROPIC_MODEL=scripted",
			"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "MCP_CONNECTION_NONBLOCKING=0", "ENABLE_TOOL_SEARCH=false",
		},
		files: map[string]string{
			".claude.json": `{
				"mcpServers": {"q": {"command": $COMMAND, "args": $ARGS}, "off": {"command": $COMMAND, "args": $ARGS}},
				"projects": {"$PROJECT": {"hasTrustDialogAccepted": true, "disabledMcpServers": ["off"]}}}`,
			".claude/settings.json": `{"permissions": {
				"allow": ["mcp__q", "mcp__off", "mcp__patchbay__call_tool_destructive"], "ask": ["mcp__q__run"], "deny": ["mcp__q__drop"]}}`,
		},
	},
	{
		name:    "codex",
		program: "@openai/codex-*/vendor/*/bin/codex",
		args:    []string{"exec", "--skip-git-repo-check", "Go."},
		env:     []string{"SCRIPTED_KEY=scripted"},
		files: map[string]string{
			".codex/config.toml": `
				model = "scripted"
				model_provider = "scripted"
				mcp_optional_startup_grace_ms = 0
				check_for_update_on_startup = false
				analytics.enabled = false
				features = { plugins = false, apps = false }
				model_providers.scripted = { name = "Scripted", base_url = "$MODEL/v1", env_key = "SCRIPTED_KEY", wire_api = "responses" }
				projects."$PROJECT".trust_level = "trusted"

				[mcp_servers.q]
				command = $COMMAND
				args = $ARGS
				startup_timeout_sec = 120
				tool_timeout_sec = 7200
				disabled_tools = ["drop"]
				default_tools_approval_mode = "approve"
				tools.run.approval_mode = "prompt"

				[mcp_servers.off]
				command = $COMMAND
				args = $ARGS
				default_tools_approval_mode = "approve"
			`,
			"app/.codex/config.toml": "[mcp_servers.off]\ncommand = $COMMAND\nenabled = false\n",
		},
	},
	{
		name:    "opencode",
		program: "opencode-" + runtime.GOOS + "-*/bin/opencode",
		args:    []string{"run", "--title", "Moving", "Go."},
		env:     []string{"OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1"},
		files: map[string]string{
			".config/opencode/opencode.json": `{
				"$schema": "https://opencode.ai/config.json",
				"model": "scripted/scripted",
				"provider": {"scripted": {
					"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "$MODEL/v1", "apiKey": "scripted"}, "models": {"scripted": {}}}},
				"mcp": {"q": {"type": "local", "command": $ARGV}, "off": {"type": "local", "command": $ARGV}},
				"permission": {"q_*": "deny", "q_get": "allow", "q_run": "ask"}}`,
			"app/opencode.json": `{"$schema": "https://opencode.ai/config.json", "mcp": {"off": {"enabled": false}}}`,
		},
	},
}

// A clientUser has a home with one real client, and nothing else of this machine's.
type clientUser struct {
	*site
	t       testing.TB
	client  realClient
	program string
	model   *clientModel
}

func newClientUser(t testing.TB, client realClient) *clientUser {
	programs, _ := filepath.Glob("clients/node_modules/" + client.program)
	u := &clientUser{t: t, client: client, program: need(t, append(programs, client.program)[0]), model: newClientModel(t), site: newSite(t, "{}")}
	home, err := filepath.EvalSymlinks(filepath.Dir(string(u.home)))
	if err != nil {
		t.Fatal(err)
	}
	u.project = filepath.Join(home, "app")
	argv := fake.Script{Tools: fake.Tools("get", "run", "drop")}.Command()
	fill := strings.NewReplacer(
		"$MODEL", u.model.URL,
		"$PROJECT", u.project,
		"$COMMAND", string(wire.Marshal(argv[0])),
		"$ARGS", string(wire.Marshal(argv[1:])),
		"$ARGV", string(wire.Marshal(argv)),
	).Replace
	writeFile(t, filepath.Join(u.project, "README"), "")
	for path, text := range client.files {
		writeFile(t, filepath.Join(home, path), fill(text))
	}

	// Whatever else a client would fetch ends at this proxy, which refuses it.
	proxy := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(proxy.Close)
	u.env = []string{
		"HOME=" + home, "PATH=" + os.Getenv("PATH"), "PWD=" + u.project,
		"HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL, "NO_PROXY=127.0.0.1,localhost", "npm_config_offline=true",
	}
	for _, variable := range client.env {
		u.env = append(u.env, fill(variable))
	}
	return u
}

func writeFile(t testing.TB, path, text string) {
	t.Helper()
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(path, []byte(text), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// An experience is what a model had of the servers in one conversation.
type experience struct {
	// Offered are the tools that it was shown, and Ran those that ran in the project's directory.
	Offered, Ran []string
}

// converse has the model try every tool. The one that is asked about comes last,
// since without a person the question is a refusal that may end the turn.
func (u *clientUser) converse(throughPatchbay bool) experience {
	u.t.Helper()
	var calls []modelCall
	tools := []string{"q__get", "q__drop", "off__get", "q__run"}
	for _, name := range tools {
		// The mark's path is relative, so it lands in the directory that the server runs in.
		arguments := fmt.Sprintf(`{"mark":"ran","markAs":%q,"text":"ok"}`, name)
		server, tool, _ := strings.Cut(name, "__")
		if throughPatchbay {
			server, tool = "patchbay", name
		}
		if throughPatchbay && name != "q__get" {
			relayed := fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, arguments)
			calls = append(calls, modelCall{server: server, tool: "call_tool_destructive", arguments: relayed})
		}
		calls = append(calls, modelCall{server: server, tool: tool, arguments: arguments})
	}
	u.model.script(calls)

	ctx, cancel := context.WithTimeout(u.t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, u.program, u.client.args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = u.project, u.env, time.Second
	output, err := cmd.CombinedOutput()
	offered, results := u.model.seen()
	u.t.Logf("%s: %v\n%s\nThe calls gave:\n%s", u.client.name, err, output, strings.Join(results, "\n"))
	if len(results) < len(calls)-1 {
		u.t.Fatalf("the model made only %d of its %d calls", len(results), len(calls))
	}

	var had experience
	for _, name := range tools {
		isIt := func(offer string) bool {
			return strings.HasSuffix(strings.ReplaceAll(offer, "__", "_"), strings.ReplaceAll(name, "__", "_"))
		}
		for range slices.DeleteFunc(slices.Clone(offered), func(offer string) bool { return !isIt(offer) }) {
			had.Offered = append(had.Offered, name)
		}
	}
	marks := filepath.Join(u.project, "ran")
	ran, _ := os.ReadFile(marks) // Without the file nothing ran there.
	had.Ran = strings.Fields(string(ran))
	_ = os.Remove(marks)
	return had
}

func TestMovingInChangesNothing(t *testing.T) {
	for _, client := range realClients {
		t.Run(client.name, func(t *testing.T) {
			u := newClientUser(t, client)
			want := experience{Offered: []string{"q__get", "q__run"}, Ran: []string{"q__get"}}
			expect := func(when string, throughPatchbay bool) {
				if diff := cmp.Diff(want, u.converse(throughPatchbay)); diff != "" {
					t.Fatalf("%s (-want +got):\n%s", when, diff)
				}
			}
			expect("before the move", false)

			u.start("--listen", strings.TrimPrefix(u.Base, "http://"))
			contains(t, u.run("import", "--yes"), "+ q", "+ off")
			contains(t, u.run("configure", client.name, "--prune"), "Took out: off, q")
			if t.Failed() {
				t.FailNow()
			}
			expect("after the move", true)

			contains(t, u.run("configure", client.name, "--remove"), "Put back: off, q")
			expect("after moving back", false)
		})
	}
}

func TestAKilledImportLeavesNoServerWithoutItsKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, "{}").serve()
	var pairs []string
	for i := range 500 {
		pairs = append(pairs, fmt.Sprint("s", i), fmt.Sprintf(`{"command": "server-%d", "env": {"API_KEY": "key-%[1]d"}, "disabled": true}`, i))
	}
	file := filepath.Join(t.TempDir(), "servers.json")
	writeFile(t, file, daemontest.Servers(pairs...))
	journalSize := func() int64 {
		info, err := os.Stat(s.home.Path("patchbay.db-wal"))
		succeed(t, err)
		return info.Size()
	}
	before := journalSize()
	killed := s.command("import", file)
	succeed(t, killed.Start())
	daemontest.Eventually(t, "some servers are written", func() bool { return journalSize() > before+256<<10 })
	s.signal(syscall.SIGKILL)
	_ = killed.Wait() // It has lost its daemon.

	var again struct{ Servers []servers.Imported }
	succeed(t, json.Unmarshal([]byte(s.serve().run("import", "--json", file)), &again))
	outcomes := map[string]int{}
	for _, server := range again.Servers {
		outcomes[server.Outcome]++
		if server.IsUpdate() || strings.Contains(server.Name, "-") {
			t.Errorf("a server was left half done: %+v", server)
		}
	}
	if outcomes["present"] == 0 || outcomes["present"]+outcomes["added"] != 500 {
		t.Errorf("the second import gave %v", outcomes)
	}
	t.Log(outcomes)
}

func TestAnEditorCanNameItsProject(t *testing.T) {
	t.Parallel()
	s := newSite(t, daemontest.Servers("q", fake.Script{}.Entry(`"share": "project"`))).serve()
	folder := t.TempDir()
	for value, dir := range map[string]string{folder: folder, "${workspaceFolder}": s.project} {
		bridge := s.command("mcp")
		bridge.Env = append(slices.Clone(bridge.Env), "PATCHBAY_PROJECT="+value)
		session, err := mcp.NewClient(&mcp.Implementation{Name: "editor"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: bridge}, nil)
		succeed(t, err)
		_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "q__do", Arguments: fake.Do{Mark: "ran"}})
		succeed(t, errors.Join(err, session.Close()))
		succeed(t, os.Remove(filepath.Join(dir, "ran")))
	}
}
