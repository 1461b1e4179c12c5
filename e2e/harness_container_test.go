//go:build e2e && linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/chat/acp/acptest"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/upstream/fake"
)

// TestHarnessInAContainer runs an agent that has no network, and that takes MCP servers only on stdio.
func TestHarnessInAContainer(t *testing.T) {
	patchbay(t)
	agent := build(t, "./acpagent")
	model := llmtest.New(t, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "from the model"} })
	s := workspaceSite(t, fmt.Sprintf(`{"mcpServers": {"s": %s},
		"templates": {"boxed": {"driver": "container", "engine": "podman", "image": %q, "network": "none"}}}`, fake.Script{}.Entry(), podmanImage(t)))
	t.Cleanup(func() { _ = s.command("workspaces", "delete", "box", "--force").Run() }) // It may not have been created.
	s.run("workspaces", "create", "box", "-t", "boxed")
	s.run("workspaces", "cp", agent, "box:agent")
	s.run("workspaces", "exec", "box", "mv agent /bin/agent")
	harness := fmt.Sprintf(`{"command": "agent", "args": [%q], "env": {"PROXY": "${PATCHBAY_MODEL_URL}", "MCP_OVER_STDIO": "1"}}`, acptest.Argument)
	s.run("models", "add", "coder", "--type", "anthropic", "--base-url", model.URL, "--harness", harness)
	s.API("PUT /providers/coder/key", fmt.Sprintf(`{"key": %q}`, llmtest.Key), nil)

	id := strings.TrimSpace(s.run("chats", "new", "--workspace", "box", "--detach", strings.Join([]string{
		`post /v1/messages {"model":"coder","max_tokens":9,"stream":true,"messages":[{"role":"user","content":[{"type":"text","text":"hi"}]}]}`,
		`tool s__do {"text": "from the tool"}`,
		"edit a.txt new",
	}, "\n")))
	contains(t, s.run("chats", "follow", id), "from the model", "from the tool")
	contains(t, s.run("chats", "diff", id), "+new")
}
