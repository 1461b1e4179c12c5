//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

// fixer is a model that fixes add.sh. It goes on only while each result is the
// one that it expects.
func fixer(t *testing.T, repo string) func(llmtest.Request) llmtest.Reply {
	steps := []struct {
		expect string
		reply  llmtest.Reply
	}{
		{"Fix add", llmtest.Use("create_workspace", fmt.Sprintf(`{"name": "fix", "parameters": {"repo": %q}}`, repo))},
		{`"running"`, llmtest.Use("workspace_exec", `{"command": "sh test.sh"}`)},
		{`"exit_code":1`, llmtest.Use("workspace_read_file", `{"path": "add.sh"}`)},
		{"$1 - $2", llmtest.Use("workspace_edit_file", `{"path": "add.sh", "old_text": "$1 - $2", "new_text": "$1 + $2"}`)},
		{`"replacements":1`, llmtest.Use("workspace_exec", `{"command": "echo '- Fix add' >>CHANGES; sleep 200"}`)},
		{"outcome is unknown", llmtest.Use("workspace_exec", `{"command": "sh test.sh"}`)},
		{`"exit_code":0`, llmtest.Reply{Text: "Fixed add.sh; the test passes."}},
		{"Thanks", llmtest.Reply{Text: "You are welcome."}},
	}
	return func(r llmtest.Request) llmtest.Reply {
		step := steps[min(r.Step(), len(steps)-1)]
		if !strings.Contains(r.Last().Text, step.expect) || r.Step() > 0 && !strings.Contains(r.System, "Run sh test.sh.") {
			t.Errorf("step %d expected %q and the project's instructions; got %q", r.Step(), step.expect, r.Last().Text)
			return llmtest.Reply{Text: "Lost."}
		}
		return step.reply
	}
}

func TestDelegatedFixSurvivesAKill(t *testing.T) {
	for _, kind := range []string{"anthropic", "openai"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			delegateFix(t, kind)
		})
	}
}

func delegateFix(t *testing.T, kind string) {
	repo := workspacetest.Repository(t, map[string]string{
		"AGENTS.md": "Run sh test.sh.\n", "add.sh": "echo $(($1 - $2))\n", "test.sh": `test "$(sh add.sh 2 3)" = 5` + "\n",
	})
	s := newSite(t, "{}").serve()
	workspacetest.Cleanup(t, s.home.Path("workspaces"))
	s.run("workspaces", "allow-unconfined") // for older kernels
	s.run("models", "add", "fixer", "--type", kind, "--base-url", llmtest.New(t, fixer(t, repo)).URL)
	key := s.command("models", "key", "fixer")
	key.Stdin = strings.NewReader(llmtest.Key + "\n")
	if output, err := key.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	// editor opens the official SDK's client in the repository.
	editor := func() *mcp.ClientSession {
		cmd := s.command("mcp")
		cmd.Dir = repo
		session, err := mcp.NewClient(&mcp.Implementation{Name: "editor"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { session.Close() })
		return session
	}
	session := editor()
	call := func(tool, arguments string, out any) {
		t.Helper()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
		if err != nil {
			t.Fatal(err)
		}
		if text := result.Content[0].(*mcp.TextContent).Text; result.IsError || json.Unmarshal([]byte(text), out) != nil {
			t.Fatalf("%s: %s", tool, text)
		}
	}
	prompt, err := session.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "agents_delegate", Arguments: map[string]string{"task": "Fix add"}})
	if err != nil {
		t.Fatal(err)
	}
	contains(t, prompt.Messages[0].Content.(*mcp.TextContent).Text, "Fix add", "create_chat")
	var c chat.Chat
	call("create_chat", `{"prompt": "Fix add"}`, &c)
	ref := fmt.Sprintf(`{"chat_id": %q`, c.ID)
	call("send_chat_message", ref+`, "text": "Thanks"}`, new(chat.Receipt))
	session.Close()

	daemontest.Eventually(t, "the slow command is running", func() bool {
		return s.command("workspaces", "exec", "fix", "--", "test", "-s", "CHANGES").Run() == nil
	})
	s.signal(syscall.SIGKILL)
	killed := time.Now()
	s.serve()
	session = editor()
	call("await_chat", ref+`, "wait_secs": 120}`, &c)
	t.Logf("the chat finished %v after the kill", time.Since(killed))

	var page chat.Page
	call("get_chat_messages", ref+"}", &page)
	var said []string
	for _, m := range page.Messages {
		said = append(said, fmt.Sprintf("%s: %.30s", m.Role, m.Text))
	}
	if diff := cmp.Diff([]string{
		"user: Fix add", "notice: Patchbay restarted during a ca", "assistant: Fixed add.sh; the test passes.",
		"user: Thanks", "assistant: You are welcome.",
	}, said); diff != "" {
		t.Fatalf("transcript (-want +got):\n%s", diff)
	}
	contains(t, s.run("chats", "follow", c.ID), "Fixed add.sh; the test passes.\nYou are welcome.\n")

	contains(t, s.run("chats", "list"), "waiting, done", "fix", "2 files, +2 -1")
	if diff := s.run("chats", "diff", c.ID); diff != s.run("chats", "file", c.ID, "changes.diff") {
		t.Errorf("the diff is not the attached one:\n%s", diff)
	}
	contains(t, s.run("chats", "push", c.ID, "--branch", "fixed"), "to fixed in")
	contains(t, workspacetest.Git(t, repo, "show", "fixed"), "Fix add", "$1 + $2")

	apply := exec.Command("sh", "-c", `"$0" chats apply "$1" && sh test.sh`, s.program, c.ID)
	apply.Dir, apply.Env = repo, s.env
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("the diff does not fix the repository: %v: %s", err, output)
	}
	if changes, _ := os.ReadFile(filepath.Join(repo, "CHANGES")); string(changes) != "- Fix add\n" {
		t.Errorf("the interrupted command did not run exactly once: %q", changes)
	}
}
