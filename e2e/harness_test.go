//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

// plantedKey is the provider's key, which no workspace may ever hold.
const plantedKey = "sk-planted-7c1e09b4a2f35d68"

// A realHarness is one of the coding agents, with how its model is spoken to.
type realHarness struct {
	name, providerType string
	// shell is its tool for commands, and shellArgument that tool's argument.
	shell, shellArgument string
	// modelSuffix is an ending of the model's name that is meant for the agent, and not for the provider.
	modelSuffix string
}

var realHarnesses = []realHarness{
	{name: "claude-code", providerType: "anthropic", shell: "Bash", shellArgument: "command", modelSuffix: "[1m]"},
	{name: "codex", providerType: "openai", shell: "exec_command", shellArgument: "cmd"},
	{name: "opencode", providerType: "openai", shell: "bash", shellArgument: "command"},
}

// A cue has the model make a call, once the conversation holds a text.
type cue struct {
	after string
	call  modelCall
}

// harnessModel follows cues. It goes by what a request holds, since the agents
// make requests of their own, and ask again after a restart.
type harnessModel struct {
	t    *testing.T
	cues []cue
	// latest is the body of the last request that had tools.
	latest atomic.Pointer[string]
}

func (m *harnessModel) handler(answer func(w io.Writer, id string, call *modelCall)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if key := r.Header.Get("X-Api-Key") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); key != plantedKey {
			m.t.Errorf("the provider was sent the key %q", key)
		}
		data, _ := io.ReadAll(r.Body)
		var request modelRequest
		if err := json.Unmarshal(data, &request); err != nil {
			return // The agent has been killed.
		}
		w.Header().Set("Content-Type", "text/event-stream")
		body := string(data)
		if len(request.Tools) > 0 {
			m.latest.Store(&body)
			for i, cue := range m.cues {
				if id := fmt.Sprintf("call_cue%d", i); strings.Contains(body, cue.after) && !strings.Contains(body, id) {
					answer(w, id, &cue.call)
					return
				}
			}
		}
		answer(w, fmt.Sprint("reply_", len(body)), nil)
	}
}

// harnessPath returns a PATH that has the three agents, and the folders that they need to read.
func harnessPath(t *testing.T) (path string, folders []string) {
	modules, _ := filepath.Abs("clients/node_modules")
	need(t, filepath.Join(modules, ".bin/claude-agent-acp"))
	node, _ := filepath.EvalSymlinks(need(t, "node"))
	// npm's own link to OpenCode is made by an install script, and those are not run.
	pattern := filepath.Join(modules, "opencode-"+runtime.GOOS+"-*/bin/opencode")
	programs, _ := filepath.Glob(pattern)
	opencode := need(t, append(programs, pattern)[0])
	dirs := []string{filepath.Dir(opencode), filepath.Join(modules, ".bin"), filepath.Dir(node), os.Getenv("PATH")}
	return strings.Join(dirs, string(os.PathListSeparator)), []string{modules, filepath.Dir(filepath.Dir(node))}
}

// A harnessRun is one chat of one agent.
type harnessRun struct {
	*site
	id string
}

// awaitPause waits until the chat stops running.
func (r harnessRun) awaitPause() (c chat.Chat) {
	r.T.Helper()
	r.Modern("/mcp/all").CallInto("await_chat", fmt.Sprintf(`{"chat_id": %q, "wait_secs": 120}`, r.id), &c)
	return c
}

// await waits until the chat has finished its turn.
func (r harnessRun) await() (c chat.Chat, transcript string) {
	r.T.Helper()
	c = r.awaitPause()
	r.T.Logf("the turn ended %v after the chat began", time.Since(c.CreatedAt).Round(time.Second))
	transcript = r.run("chats", "show", r.id, "--tools")
	if c.Status != store.ChatWaiting {
		r.T.Fatalf("the chat did not finish:\n%s", transcript)
	}
	return c, transcript
}

// inside runs a shell line in the workspace.
func (r harnessRun) inside(line string) string { return r.run("workspaces", "exec", "w", "--", line) }

// begin sends a message, and waits until the command that it leads to has written a file.
func (r harnessRun) begin(message, file string) {
	r.T.Helper()
	r.run("chats", "send", r.id, message, "--detach")
	r.inside("timeout 120 sh -c 'until [ -s " + file + " ]; do sleep 0.2; done'")
}

func TestRealHarnesses(t *testing.T) {
	for _, h := range realHarnesses {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			driveHarness(t, h)
		})
	}
}

// harnessSite starts a daemon with some rules, whose only model has an agent, and whose workspace "w" has no network.
func harnessSite(t *testing.T, h realHarness, model *harnessModel, rules string) *site {
	if reason := sandbox.Detect().Unconfined; reason != "" && os.Getenv("CI") == "" {
		t.Skip(reason)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/messages", model.handler(answerMessages))
	mux.HandleFunc("POST /v1/responses", model.handler(answerResponses))
	mux.HandleFunc("POST /v1/chat/completions", model.handler(answerChat))
	provider := httptest.NewServer(mux)
	t.Cleanup(provider.Close)

	repo := workspacetest.Repository(t, map[string]string{"add.sh": "echo $(($1 - $2))\n", "test.sh": `test "$(sh add.sh 2 3)" = 5` + "\n"})
	path, folders := harnessPath(t)
	s := newSite(t, fmt.Sprintf(`{"mcpServers": {"tracker": %s}, "rules": %s, 
		"templates": {"closed": {"repo": %q, "egress": [], "read": %s, "env": {"npm_config_offline": "true"}}}}`,
		fake.Script{}.Entry(), rules, repo, wire.Marshal(folders)))
	s.env = append(s.env, "PATH="+path, "ANTHROPIC_API_KEY="+plantedKey, "OPENAI_API_KEY="+plantedKey)
	s.serve()
	workspacetest.Cleanup(t, s.home.Path("workspaces"))
	s.run("models", "add", "coder", "--type", h.providerType, "--base-url", provider.URL+"/v1", "--model", "scripted"+h.modelSuffix,
		"--harness", h.name, "--effort", "low", "--input-price", "1000")
	s.API("PUT /providers/coder/key", fmt.Sprintf(`{"key": %q}`, plantedKey), nil)
	s.run("workspaces", "create", "w", "--template", "closed")
	return s
}

// noteAgent writes down the id of the agent's process, which is the shell's oldest ancestor that knows of the model proxy.
// In Claude Code's shell, grep is a function that skips binary files.
const noteAgent = `p=$$; while command grep -qs PATCHBAY_MODEL_URL= /proc/$p/environ; do echo $p >~/agent.pid; ` +
	`p=$(command grep PPid /proc/$p/status | cut -f2); done`

func driveHarness(t *testing.T, h realHarness) {
	shell := func(line string) modelCall {
		return modelCall{tool: h.shell, arguments: fmt.Sprintf(`{%q: %q, "description": "A step"}`, h.shellArgument, line)}
	}
	model := &harnessModel{t: t, cues: []cue{
		{"Task-fix", shell("sh test.sh; echo status-$?; exit 3")},
		{"status-1", modelCall{server: "patchbay", tool: "tracker__do", arguments: `{"text": "The ticket says to add."}`}},
		{"Task-fix", shell("sed -i 's/ - / + /' add.sh && sh test.sh && echo passes-$((6*7))")},
		{"Task-interrupt", shell("echo once >>interrupted; sleep 300")},
		{"Task-daemon", shell("echo once >>daemon-killed; sleep 300")},
		{"Task-agent", shell(noteAgent + "; echo once >>agent-killed; sleep 300")},
	}}
	s := harnessSite(t, h, model, "[]")

	r := harnessRun{site: s, id: strings.TrimSpace(s.run("chats", "new", "--workspace", "w", "--detach", "Task-fix"))}
	c, transcript := r.await()
	contains(t, transcript, "status-1", "tool: The ticket says to add.", "passes-42", "assistant: Done.")
	contains(t, s.run("chats", "show", r.id, "--tools", "--json"), `"command": "sh test.sh; echo status-$?; exit 3"`, `"exit_code": 3`)
	contains(t, s.run("chats", "file", r.id, "changes.diff"), "+echo $(($1 + $2))")
	_, logged := s.Do(http.MethodGet, api.Prefix+"/activity?server=tracker", "")
	contains(t, logged, "The ticket says to add.")
	contains(t, *model.latest.Load(), `effort":"low"`)
	if c.Usage.Steps < 4 || c.Usage.Spend == 0 {
		t.Errorf("usage = %+v", c.Usage)
	}

	r.begin("Task-interrupt", "interrupted")
	// While the agent runs, neither a file nor any process's environment or arguments has the key.
	exposed := r.inside(`cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; true`)
	contains(t, exposed, "PATCHBAY_MODEL_TOKEN=")
	if strings.Contains(exposed, plantedKey) {
		t.Error("a process in the workspace has the key")
	}
	s.run("chats", "interrupt", r.id)
	_, transcript = r.await()
	contains(t, transcript, "notice: The turn was interrupted.")

	r.begin("Task-daemon", "daemon-killed")
	s.signal(syscall.SIGKILL)
	s.serve()
	r.await()
	contains(t, *model.latest.Load(), "Your work was stopped from outside")

	r.begin("Task-agent", "agent-killed")
	r.inside("kill -9 $(cat ~/agent.pid)")
	c, transcript = r.await()
	contains(t, transcript, "It is started again, and goes on from its session.")
	if c.LastTurnSummary != "Done." {
		t.Errorf("the chat ended with %q", c.LastTurnSummary)
	}
	for _, task := range []string{"Task-fix", "Task-interrupt", "Task-daemon", "Task-agent"} {
		if n := strings.Count(*model.latest.Load(), task); n != 1 {
			t.Errorf("the agent's conversation has %s %d times", task, n)
		}
	}
	if runs := r.inside("cat interrupted daemon-killed agent-killed"); runs != "once\nonce\nonce\n" {
		t.Errorf("the commands ran like this: %q", runs)
	}
	if found, _ := exec.Command("grep", "-rlF", "-D", "skip", plantedKey, s.home.Path("workspaces")).Output(); len(found) > 0 {
		t.Errorf("the key is in:\n%s", found)
	}
}

// TestRealHarnessesAsk has each agent write a file where it must ask first.
func TestRealHarnessesAsk(t *testing.T) {
	for h, call := range map[realHarness]modelCall{
		{name: "claude-code", providerType: "anthropic"}: {tool: "Bash", arguments: `{"command": "echo approved >asked"}`},
		{name: "opencode", providerType: "anthropic"}:    {tool: "write", arguments: `{"filePath": "asked", "content": "approved\n"}`},
		{name: "codex", providerType: "openai"}: {
			tool:      "exec_command",
			arguments: `{"cmd": "echo approved >asked", "sandbox_permissions": "require_escalated", "justification": "To write it."}`,
		},
	} {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			model := &harnessModel{t: t, cues: []cue{{"Task-ask", call}}}
			s := harnessSite(t, h, model, `[{"tool": "patchbay/workspace_exec", "when": "user.agent", "action": "ask"}]`)
			r := harnessRun{site: s, id: strings.TrimSpace(s.run("chats", "new", "--workspace", "w", "--detach", "Task-ask"))}
			c := r.awaitPause()
			if c.Status != store.ChatRequiresAction || r.inside("ls") != "add.sh\ntest.sh\n" {
				t.Fatalf("the agent did not wait for permission:\n%s", s.run("chats", "show", r.id, "--tools"))
			}
			contains(t, s.run("approvals", "list"), "approved", "a chat's agent asks")
			s.run("approvals", "approve", c.ApprovalID)
			s.run("chats", "follow", r.id)
			contains(t, s.run("chats", "diff", r.id), "+approved")
		})
	}
}

func TestAMissingHarnessIsNamedWithItsInstallCommand(t *testing.T) {
	s := newSite(t, "{}")
	bin := t.TempDir()
	for _, program := range []string{"sh", "git"} {
		if err := os.Symlink(need(t, program), filepath.Join(bin, program)); err != nil {
			t.Fatal(err)
		}
	}
	s.env = append(s.env, "PATH="+bin)
	s.serve()
	workspacetest.Cleanup(t, s.home.Path("workspaces"))
	s.run("workspaces", "allow-unconfined") // for older kernels
	s.run("models", "add", "coder", "--type", "openai", "--base-url", "http://"+freeAddress(t), "--harness", "codex")
	for _, args := range [][]string{{"doctor"}, {"chats", "new", "go"}} {
		output, _ := s.command(args...).CombinedOutput()
		contains(t, string(output), "codex-acp is not on the", "npm install -g @agentclientprotocol/codex-acp")
	}
}
