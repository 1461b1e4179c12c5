//go:build unix

package daemon_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

// puppet is a model that makes the calls in its prompt, one "TOOL JSON" a line,
// and then reports their results, its tools and its system prompt.
func puppet(r llmtest.Request) llmtest.Reply {
	if calls := strings.Split(r.Messages[0].Text, "\n"); r.Step() < len(calls) {
		if name, arguments, ok := strings.Cut(calls[r.Step()], " "); ok {
			return llmtest.Use(name, arguments)
		}
	}
	var report []string
	for _, m := range r.Messages {
		if m.Role == "tool" {
			report = append(append(report, m.Text), m.Images...)
		}
	}
	return llmtest.Reply{Text: fmt.Sprintf("%s\ntools: %v\n%s", strings.Join(report, "\n"), r.Tools, r.System)}
}

// startWithPuppet starts a daemon whose configuration has further members.
func startWithPuppet(t *testing.T, members string) *daemontest.Daemon {
	return startWithWorkspaces(t, fmt.Sprintf(`{"providers": {"p": {"type": "anthropic", "baseURL": %q, "apiKey": %q}},
		"models": {"m": {"provider": "p", "model": "puppet"}}, %s}`, llmtest.New(t, puppet).URL, llmtest.Key, members))
}

// delegate has the puppet make some calls, and waits until it stops.
func delegate(m *daemontest.MCP, calls ...string) (c chat.Chat, said string) {
	m.T.Helper()
	m.CallInto("create_chat", chat.Draft{Prompt: strings.Join(calls, "\n")}, &c)
	return awaitChat(m, c.ID)
}

func awaitChat(m *daemontest.MCP, id string) (c chat.Chat, said string) {
	m.T.Helper()
	var page chat.Page
	m.CallInto("await_chat", fmt.Sprintf(`{"chat_id": %q, "wait_secs": 120}`, id), &c)
	m.CallInto("get_chat_messages", fmt.Sprintf(`{"chat_id": %q}`, id), &page)
	for _, message := range page.Messages[1:] {
		said += message.Role + ": " + message.Text + "\n"
	}
	return c, said
}

func TestChatWorksInAWorkspace(t *testing.T) {
	repo := workspacetest.Repository(t, map[string]string{
		"AGENTS.md": "Use tabs.", "skills/ship/SKILL.md": "---\ndescription: Ships it\n---\nSteps", "a.txt": "old\n", "Makefile": "test:\n",
	})
	d := startWithPuppet(t, fmt.Sprintf(`"templates": {"app": {"repo": %q}}, "mcpServers": {"s": %s}`, repo, fake.Script{}.Entry()))
	m := d.Legacy("/mcp/all")
	c, said := delegate(m,
		`create_workspace {"template": "app"}`,
		`workspace_edit_file {"path": "a.txt", "old_text": "old", "new_text": "new"}`,
		`workspace_exec {"command": "env; head -c 100000 /dev/zero >zero.bin"}`,
		`attach_file {"path": "zero.bin"}`,
		`attach_file {"path": "../agent.pid"}`,
		`s__do {"text": "from upstream"}`)
	contains(t, said, "PATCHBAY_WORKSPACE="+c.WorkspaceID, "outside the workspace", "from upstream", " s__do", "Use tabs.", "- ship: Ships it")
	contains(t, said, " workspace_grep ", "Find code with workspace_grep", "\n- make test")
	if strings.Contains(said, llmtest.Key) || strings.Contains(said, " create_workspace ") {
		t.Errorf("the model saw its key, or a tool that it cannot use:\n%s", said)
	}
	equal(t, c.Status, store.ChatWaiting)
	equal(t, c.URL, d.URL()+"/chats/"+c.ID)

	download := func(who daemontest.Client, file int) (int, string) {
		return who.Do(http.MethodGet, strings.TrimPrefix(c.Files[file].URL, d.URL()), "")
	}
	_, zeros := download(d.Client, 0)
	equal(t, zeros == strings.Repeat("\x00", 100_000), true)
	_, diff := download(d.Client, 1)
	contains(t, diff, "-old\n+new\n")
	status, _ := download(d.As("other", store.RoleAdmin, store.Scope{}), 1)
	equal(t, status, http.StatusNotFound)

	// The next turn starts a stopped workspace, and sees its changed context.
	m.Call("workspace_write_file", fmt.Sprintf(`{"workspace": %q, "path": "AGENTS.md", "content": "Use spaces."}`, c.WorkspaceID))
	m.Call("stop_workspace", fmt.Sprintf(`{"workspace": %q}`, c.WorkspaceID))
	d.API("POST /chats/"+c.ID+"/messages", `{"text": "again"}`, nil)
	_, said = awaitChat(m, c.ID)
	contains(t, said, "notice: The workspace's context", "Use spaces.")

	m.Call("delete_workspace", fmt.Sprintf(`{"workspace": %q, "force": true}`, c.WorkspaceID))
	d.API("POST /chats/"+c.ID+"/messages", `{"text": "once more"}`, nil)
	c, said = awaitChat(m, c.ID)
	contains(t, said, "notice: The chat's workspace was deleted", " create_workspace ")
	equal(t, len(c.Files), 2)

	c, said = delegate(m, `workspace_exec {"command": "echo in scratch"}`)
	contains(t, said, "in scratch")
	contains(t, c.WorkspaceID, "_")
	_, said = delegate(d.Modern("/mcp/all?project="+url.QueryEscape(repo)), `workspace_read_file {"path": "a.txt"}`)
	contains(t, said, "assistant: old\n", "Use tabs.")
}

func TestChatHasItsProjectsServersFromItsFirstTurn(t *testing.T) {
	repo := workspacetest.Repository(t, map[string]string{".mcp.json": daemontest.Servers("db", fake.Script{Instructions: "Quote every name."}.Entry())})
	d := startWithPuppet(t, fmt.Sprintf(`"templates": {"app": {"repo": %q}}`, repo))
	inside(d, "first")
	d.Await("db", catalog.Quarantined)
	d.API("POST /servers/db/approve", "{}", nil)
	_, said := delegate(d.Modern("/mcp/all"), `create_workspace {"template": "app"}`,
		`db__do {"result": {"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}, {"type": "image", `+
			`"mimeType": "image/tiff", "data": "BBBB"}]}}`)
	contains(t, said, " db__do ", "Quote every name.", "image/png AAAA", "[image content that cannot be shown]")
}

func TestChatInheritsLimits(t *testing.T) {
	d := startWithPuppet(t, `"mcpServers": {"s": `+fake.Script{Tools: fake.Tools("do", "secret")}.Entry()+"}")
	narrow := d.As("ann", store.RoleMember, store.Scope{Agent: true, Tools: [][]string{{"*_chat", "get_chat_messages", "s/do"}}})
	m := narrow.Modern("/mcp/all")
	parent, said := delegate(m, `s__secret {}`, `create_chat {"prompt": "create_chat {\"prompt\": \"deeper\"}"}`)
	contains(t, said, "notice: A call of s__secret was refused", " s__do]")

	var list chat.List
	d.As("ann", store.RoleMember, store.Scope{}).API("GET /chats", "", &list)
	equal(t, len(list.Chats), 2)
	equal(t, list.Chats[0].ParentID, parent.ID)
	_, said = awaitChat(m, list.Chats[0].ID)
	contains(t, said, "cannot start more", "tools: [s__do]")

	status, _ := narrow.Do(http.MethodGet, api.Prefix+"/chats", "")
	equal(t, status, http.StatusForbidden)
	fails(t, d.Modern("/mcp/all"), "get_chat", `{"chat_id": "`+parent.ID+`"}`, "not found")
}

func TestChatToolsNameBadArguments(t *testing.T) {
	t.Parallel()
	m := daemontest.Start(t, "{}").Modern("/mcp/all")
	fails(t, m, "create_chat", `{"prompt": "go"}`, "patchbay models add")
	fails(t, m, "create_chat", `{}`, "prompt")
	fails(t, m, "get_chat_messages", `{"chat_id": "c", "limit": 201}`, "limit", "1 to 200")
	fails(t, m, "await_chat", `{"chat_id": "c", "wait_secs": 0}`, "wait_secs", "1 to 120")
	fails(t, m, "send_chat_message", `{"chat_id": "c", "text": "x", "busy_behavior": "wait"}`, "busy_behavior", "queue", "interrupt")
	text, _ := m.Call("list_chat_model_configs", "{}")
	equal(t, text, `{"model_configs":[]}`)
}

func TestChatPrompts(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, "{}")
	all := d.Legacy("/mcp/all").Tools("")
	for tools, want := range map[string][]string{
		"*": {"agents_delegate", "agents_check"},
		"create_chat get_chat get_chat_messages send_chat_message": {"agents_delegate", "agents_check"},
		"create_chat get_chat get_chat_messages":                   {"agents_check"},
		"get_chat":                                                 {},
	} {
		m := d.As("admin", store.RoleAdmin, store.Scope{Tools: [][]string{strings.Fields(tools)}}).Legacy("/mcp/all")
		equal(t, m.Names("prompts/list", "prompts", "name"), want)
		for _, name := range want {
			text := string(m.Result(wire.GetPrompt, `{"name": "`+name+`", "arguments": {"task": "T-1", "chat_id": "T-1"}}`).Get("messages"))
			contains(t, text, "T-1", "get_chat_messages")
			for _, tool := range all {
				if strings.Contains(text, tool) && !slices.Contains(m.Tools(tool), tool) {
					t.Errorf("%s mentions %s to a caller with %s", name, tool, tools)
				}
			}
		}
	}
	refusal := d.Modern("/mcp").Request(wire.GetPrompt, `{"name": "agents_delegate", "arguments": {"task": " "}}`).Error
	contains(t, fmt.Sprint(refusal), "argument: task")
}

func TestChatStream(t *testing.T) {
	model := llmtest.New(t, func(llmtest.Request) llmtest.Reply { return llmtest.Reply{Text: "so far", Hang: true} })
	d := startWithWorkspaces(t, "{}")
	d.API("PUT /providers/p", fmt.Sprintf(`{"type": "openai", "base_url": %q, "per_user": true}`, model.URL), nil)
	d.API("PUT /models/m", `{"provider": "p", "model": "slow"}`, nil)
	ann := d.As("ann", store.RoleMember, store.Scope{})
	ann.API("PUT /providers/p/key", fmt.Sprintf(`{"key": %q}`, llmtest.Key), nil)
	var c chat.Chat
	ann.API("POST /chats", `{"prompt": "go", "labels": {"team": "a"}}`, &c)

	var got []string
	for event := range ann.Events(api.Prefix + "/chats/" + c.ID + "/stream") {
		var data struct{ Text, Status string }
		if err := json.Unmarshal(event.Data, &data); err != nil || data.Status == "waiting" {
			break
		}
		if event.Name != "status" {
			got = append(got, event.Name+": "+data.Text)
		}
		if event.Name == "delta" {
			ann.API("POST /chats/"+c.ID+"/archive", "", nil)
		}
	}
	equal(t, got, []string{"message: go", "delta: so far", "message: so far", "message: The turn was interrupted."})
	for query, want := range map[string]int{"": 0, "?include_archived=true&label=team=a": 1, "?include_archived=true&label=team=b": 0} {
		var list chat.List
		ann.API("GET /chats"+query, "", &list)
		equal(t, len(list.Chats), want)
	}
	if _, settings := ann.Do(http.MethodGet, api.Prefix+"/models", ""); strings.Contains(settings, llmtest.Key) ||
		!strings.Contains(settings, `"own_key":true`) {
		t.Errorf("settings = %s", settings)
	}
}

func TestChatAwaitsApproval(t *testing.T) {
	mark := t.TempDir() + "/mark"
	d := startWithPuppet(t, `"rules": [{"tool": "s/do", "action": "ask"}], "mcpServers": {"s": `+fake.Script{}.Entry()+"}")
	call := fmt.Sprintf(`s__do {"mark": %q, "text": "it ran"}`, mark)
	c, said := delegate(d.Modern("/mcp/all"), call, call)
	equal(t, c.Status, store.ChatRequiresAction)
	contains(t, said, "patchbay approvals approve "+c.ApprovalID)

	d.Restart()
	for _, answer := range []string{"approve", "deny"} {
		last := c.ApprovalID
		daemontest.Eventually(t, "the chat asks again", func() bool {
			c.ApprovalID = ""
			d.API("GET /chats/"+c.ID, "", &c)
			return c.ApprovalID != last && c.ApprovalID != ""
		})
		d.API("POST /approvals/"+c.ApprovalID+"/"+answer, "", nil)
	}
	daemontest.Eventually(t, "the turn ends", func() bool {
		c, said = awaitChat(d.Modern("/mcp/all"), c.ID)
		return c.Status == store.ChatWaiting
	})
	contains(t, said, "it ran", "notice: A call of s__do was refused", "denied by admin")
	equal(t, len(lines(mark)), 1)
}

func TestChatSearchesManyTools(t *testing.T) {
	names := []string{"forecast_weather"}
	for i := range 150 {
		names = append(names, fmt.Sprint("tool", i))
	}
	d := startWithPuppet(t, `"mcpServers": {"s": `+fake.Script{Tools: fake.Tools(names...)}.Entry()+"}")
	_, said := delegate(d.Modern("/mcp"), `search_tools {"query": "weather"}`,
		`call_tool_destructive {"name": "s__forecast_weather", "arguments": {"text": "sunny"}}`)
	contains(t, said, `"name":"s__forecast_weather"`, "sunny", " workspace_exec ", " search_tools ")
	if strings.Contains(said, "s__tool1") {
		t.Errorf("upstream tools were listed: %s", said)
	}
}

func TestAShellIsNoWayRoundTheDepthOfChats(t *testing.T) {
	d := startWithPuppet(t, `"mcpServers": {}`)
	var w workspace.Workspace
	d.API("POST /workspaces", `{"name": "w"}`, &w)
	draft := chat.Draft{Prompt: `workspace_exec {"command": "sleep 600"}`, Workspace: "w"}
	var first, second chat.Chat
	d.Modern("/mcp/all").CallInto("create_chat", draft, &first)
	shell := d.As("admin", "", store.Scope{Agent: true, Workspace: w.ID}).Modern("/mcp/all")
	shell.CallInto("create_chat", draft, &second)
	equal(t, second.ParentID, first.ID)
	fails(t, shell, "create_chat", draft, "cannot start more")
	for _, c := range []chat.Chat{first, second} {
		d.API("POST /chats/"+c.ID+"/interrupt", "", nil)
	}
}
