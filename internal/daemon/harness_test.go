//go:build unix

package daemon_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/acp/acptest"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace"
)

// askModel is a line that has the test's agent ask the model for a reply.
const askModel = `post /v1/messages {"model":"scripted","max_tokens":9,"stream":true,` +
	`"messages":[{"role":"user","content":[{"type":"text","text":"hi"}]}]}`

// startWithHarness starts a daemon whose default model has the test's agent, and whose model "loop" has none.
func startWithHarness(t *testing.T, members string) *daemontest.Daemon {
	model := llmtest.New(t, func(r llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "Echo: " + r.Last().Text} })
	return startWithWorkspaces(t, fmt.Sprintf(`{"providers": {"p": {"type": "anthropic", "baseURL": %q, "apiKey": %q}}, "models": {
		"agent": {"provider": "p", "model": "scripted", "inputPrice": 1000, "harness": %s}, "loop": {"provider": "p", "model": "scripted"}}, %s}`,
		model.URL, llmtest.Key, acptest.Harness(), members))
}

// A harnessChat is a chat under test, as REST last gave it.
type harnessChat struct {
	chat.Chat
	d *daemontest.Daemon
}

func newChat(d *daemontest.Daemon, draft chat.Draft, lines ...string) *harnessChat {
	d.T.Helper()
	c := &harnessChat{d: d}
	draft.Prompt = strings.Join(lines, "\n")
	d.API("POST /chats", string(wire.Marshal(draft)), &c.Chat)
	return c
}

func (c *harnessChat) send(lines ...string) *harnessChat {
	c.d.T.Helper()
	c.d.API("POST /chats/"+c.ID+"/messages", string(wire.Marshal(api.NewMessage{Text: strings.Join(lines, "\n")})), nil)
	return c
}

func (c *harnessChat) until(what string, holds func() bool) {
	c.d.T.Helper()
	daemontest.Eventually(c.d.T, what, func() bool {
		id := c.ID
		c.Chat = chat.Chat{}
		c.d.API("GET /chats/"+id, "", &c.Chat)
		return holds()
	})
}

// awaitDraft waits until the agent has begun a reply.
func (c *harnessChat) awaitDraft() {
	for event := range c.d.Events(api.Prefix + "/chats/" + c.ID + "/stream") {
		if event.Name == "delta" {
			return
		}
	}
}

// finish waits for the turn to end, approving whatever a machine without a sandbox asks, and returns the transcript.
func (c *harnessChat) finish() string {
	c.d.T.Helper()
	c.until("the turn ends", func() bool {
		c.approve()
		return !c.Status.Busy()
	})
	return c.transcript()
}

func (c *harnessChat) approve() {
	if c.ApprovalID != "" && sandbox.Detect().Unconfined != "" {
		c.d.Do(http.MethodPost, api.Prefix+"/approvals/"+c.ApprovalID+"/approve", "")
	}
}

func (c *harnessChat) messages() []chat.Message {
	var page chat.Page
	c.d.API("GET /chats/"+c.ID+"/messages?include_tools=true&limit=200", "", &page)
	return page.Messages
}

// transcript returns all but the user's messages.
func (c *harnessChat) transcript() (text string) {
	for _, m := range c.messages() {
		if m.Role != chat.RoleUser && m.Text != "" {
			text += m.Role + ": " + m.Text + "\n"
		}
	}
	return text
}

func (c *harnessChat) exec(command string) string {
	var result workspace.Result
	c.d.API("POST /workspaces/"+c.WorkspaceID+"/exec", string(wire.Marshal(workspace.Command{Command: command})), &result)
	return result.Output
}

func TestHarnessTurn(t *testing.T) {
	needSandbox(t)
	d := startWithHarness(t, `"templates": {"closed": {"egress": []}}, "rules": [{"tool": "s/secret", "action": "deny"}],
		"mcpServers": {"s": `+fake.Script{Tools: fake.Tools("do", "secret")}.Entry()+"}")
	d.API("POST /workspaces", `{"name": "w", "template": "closed"}`, nil)
	c := newChat(d, chat.Draft{Workspace: "w"}, "think Hm.", "say Looking.", "plan Fix it", "run env; exit 3", "edit a.txt new",
		askModel, `post /v1/messages {"model":"other"}`, `post /v1/files {"model":"scripted"}`,
		`tool s__do {"text": "from upstream"}`, `tool s__secret {}`, "warn Low on disk", "flood 3000")
	said := c.finish()
	contains(t, said, "Echo: hi", "message_stop", `400 `, `only the model \"scripted\"`, "404 ", "from upstream", `"isError":true`,
		": Low on disk\nassistant: ", "PATCHBAY_TOKEN=\n", "ANTHROPIC_BASE_URL=http://127.0.0.1:", strings.Repeat(".", 3000))
	equal(t, strings.Contains(said, llmtest.Key), false)
	equal(t, c.Status, store.ChatWaiting)
	if u := c.Usage; u.Steps != 1 || u.CachedTokens == 0 || u.OutputTokens == 0 || u.Spend == 0 {
		t.Errorf("usage = %+v", u)
	}

	messages := c.messages()
	first := messages[1]
	equal(t, []string{first.Thinking, first.Text, first.Plan[0].Content}, []string{"Hm.", "Looking.", "Fix it"})
	uses := chat.ToolUses(messages)
	command, edit := uses[messages[2].ID][0], uses[messages[4].ID][0]
	equal(t, command.Action, chat.Action{Kind: "execute", Title: "env; exit 3", Command: "env; exit 3", ExitCode: new(3)})
	contains(t, edit.Diff, "b/a.txt\n", "\n+new\n")
	equal(t, edit.Title, "Edit a.txt")
	_, diff := d.Do(http.MethodGet, api.Prefix+"/chats/"+c.ID+"/files/changes.diff", "")
	contains(t, diff, "+new\n")
	daemontest.Eventually(t, "both calls are logged", func() bool {
		_, log := d.Do(http.MethodGet, api.Prefix+"/activity?server=s", "")
		return strings.Contains(log, `"do"`) && strings.Contains(log, `"secret"`)
	})

	// The next turn loads the session, whose replay is not added to the transcript.
	equal(t, strings.TrimPrefix(c.send("say Again.").finish(), said), "assistant: Again.\n")
	equal(t, c.exec("tail -n 1 ~/prompts"), `"say Again."`+"\n")

	// An agent that has lost its session is given the transcript.
	c.exec("rm ~/prompts")
	contains(t, c.send("say Anew.").finish(), "starts afresh from the transcript, because the agent could not load its session", "assistant: Anew.")
	contains(t, c.exec("cat ~/prompts"), "[assistant] Again.")
}

func TestTheModelProxyNeedsItsChatsToken(t *testing.T) {
	needSandbox(t)
	d := startWithHarness(t, `"mcpServers": {}`)
	start := func() (c *harnessChat, url, token string) {
		c = newChat(d, chat.Draft{}, "run echo $PATCHBAY_MODEL_URL $PATCHBAY_MODEL_TOKEN", "hang")
		c.until("the agent has its token", func() bool { return c.transcript() != "" })
		words := strings.Fields(c.transcript())
		return c, words[1], words[2]
	}
	first, url, token := start()
	second, _, otherToken := start()
	for given, want := range map[string]int{token: http.StatusBadRequest, otherToken: http.StatusUnauthorized, d.Token: http.StatusUnauthorized} {
		status, _ := daemontest.Client{T: t, Base: url, Token: given}.Do(http.MethodPost, "/v1/messages", "{}")
		equal(t, status, want)
	}
	status, _ := daemontest.Client{T: t, Base: d.Base, Token: token}.Do(http.MethodGet, api.Prefix+"/chats", "")
	equal(t, status, http.StatusUnauthorized)
	for _, c := range []*harnessChat{first, second} {
		d.API("POST /chats/"+c.ID+"/interrupt", "", nil)
		c.finish()
	}
}

func TestHarnessQueueInterruptAndLimits(t *testing.T) {
	d := startWithHarness(t, `"chats": {"maxSteps": 1}`)
	c := newChat(d, chat.Draft{}, "say So far", "hang").send("say Queued.")
	c.awaitDraft()
	d.API("POST /chats/"+c.ID+"/interrupt", "", nil)
	contains(t, c.finish(), "assistant: So far\nnotice: The turn was interrupted. Queued")

	contains(t, c.send(askModel, askModel, "hang").finish(), "assistant: Queued.", "notice: The turn reached its limit of 1 steps")
	equal(t, c.Usage.Steps, 1)
	d.API("PATCH /chats/"+c.ID+"/limits", `{"max_steps": 5}`, nil)
	contains(t, c.finish(), "notice: The limit was raised", "assistant: Heard: Your work was")
	equal(t, c.exec("grep -c Queued ~/prompts"), "1\n")
}

func TestHarnessGoesOnAfterADeathOrARestart(t *testing.T) {
	d := startWithHarness(t, `"mcpServers": {}`)
	c := newChat(d, chat.Draft{}, "run echo ran >>runs; kill -9 $PPID")
	contains(t, c.finish(), "tool: The agent stopped during this call", "ended with the exit code 137. It is started again",
		"assistant: Heard: Your work was")
	equal(t, c.exec("cat runs; grep -c runs ~/prompts"), "ran\n1\n")

	c.send("run echo before the restart", "hang")
	c.until("the command has run", func() bool {
		c.approve()
		return strings.Contains(c.transcript(), "before the restart")
	})
	d.Restart()
	equal(t, strings.Count(c.finish(), "assistant: Heard: Your work was"), 2)
	equal(t, c.exec("grep -c hang ~/prompts"), "1\n")
}

func TestHarnessAsksWhereCommandsNeedApproval(t *testing.T) {
	d := startWithHarness(t, `"rules": [{"tool": "patchbay/workspace_exec", "action": "ask"}, {"tool": "s/do", "action": "ask"}],
		"mcpServers": {"s": `+fake.Script{}.Entry()+"}")
	c := newChat(d, chat.Draft{}, "run echo first", "run echo second", `tool s__do {"text": "third"}`, `tool s__do {"text": "fourth"}`)
	for _, step := range [][2]string{{"echo first", "approve"}, {"echo second", "deny"}, {"third", "deny"}, {"fourth", "approve"}} {
		last := c.ApprovalID
		c.until("the chat asks about "+step[0], func() bool { return c.ApprovalID != "" && c.ApprovalID != last })
		equal(t, c.Status, store.ChatRequiresAction)
		_, parked := d.Do(http.MethodGet, api.Prefix+"/approvals", "")
		contains(t, parked, step[0])
		d.API("POST /approvals/"+c.ApprovalID+"/"+step[1], "", nil)
	}
	contains(t, c.finish(), "tool: first\n", "denied by admin", "tool: Not permitted.", `"text":"fourth"`)

	// An interrupt cancels a request for permission, which the agent must not take for a refusal.
	c.send("run echo fifth")
	c.until("the chat asks again", func() bool { return c.ApprovalID != "" })
	d.API("POST /chats/"+c.ID+"/interrupt", "", nil)
	c.until("the turn ends", func() bool { return !c.Status.Busy() })
	contains(t, c.transcript(), "tool: The request for permission was cancelled.")
}

func TestHarnessNeedsTheRightToRunCommands(t *testing.T) {
	d := startWithHarness(t, `"mcpServers": {}`)
	narrow := d.As("ann", store.RoleMember, store.Scope{Agent: true, Tools: [][]string{{"*_chat", "get_chat_messages", "create_workspace"}}})
	c, said := delegate(narrow.Modern("/mcp/all"), "run true")
	contains(t, said, "runs commands in a workspace, which this chat may not")
	equal(t, c.WorkspaceID, "")
}

func TestHarnessThatTheSandboxHides(t *testing.T) {
	needSandbox(t)
	d := startWithHarness(t, `"mcpServers": {}`)
	program := filepath.Join(t.TempDir(), "agent")
	if err := os.WriteFile(program, []byte("#!/bin/sh\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	d.API("PUT /models/hidden", fmt.Sprintf(`{"provider": "p", "model": "m", "harness": {"command": %q}}`, program), nil)
	contains(t, newChat(d, chat.Draft{ModelConfigID: "hidden"}, "go").finish(), "agent is installed as /", `under "read"`)
}

func TestHarnessThatCannotStart(t *testing.T) {
	d := startWithHarness(t, `"templates": {"bare": {"env": {"PATH": "/bin:/usr/bin"}}}`)
	d.API("POST /workspaces", `{"name": "w", "template": "bare"}`, nil)
	for harness, want := range map[string]string{
		`{"command": "no-such-agent"}`:                                 `no-such-agent is not on the PATH of the workspace "w"`,
		`{"command": "sh", "args": ["-c", "echo broken >&2; exit 7"]}`: "sh ended with the exit code 7 (broken). Send a message",
	} {
		d.API("PUT /models/bad", `{"provider": "p", "model": "m", "harness": `+harness+"}", nil)
		c := newChat(d, chat.Draft{Workspace: "w", ModelConfigID: "bad"}, "go")
		contains(t, c.finish(), want)
		equal(t, c.Status, store.ChatError)
	}
	for harness, want := range map[string]string{
		`"claude"`: "claude-code, codex, opencode", `"codex"`: `type \"openai\"`, `{"args": []}`: "command", `{"command": "a", "arg": []}`: "harness",
	} {
		status, problem := d.Do(http.MethodPut, api.Prefix+"/models/bad", `{"provider": "p", "model": "m", "harness": `+harness+"}")
		equal(t, status/100, 4)
		contains(t, problem, want)
	}
}
