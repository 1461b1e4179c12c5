//go:build e2e && upgrade

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/surface/api"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/upstream/oauth/oauthtest"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

var releasedProgram = flag.String("released", "", "the program of an earlier release, which `make upgrade` builds")

// An installation is a site that a released program has filled with one of everything.
type installation struct {
	*site
	configuration string
	toolsFile     string
	provider      *oauthtest.Provider
	member        daemontest.Client
	chatID        string
	// upgraded tells the chat's model to stop stalling.
	upgraded, stalled atomic.Bool
}

// TestUpgrade opens what the released program stored with the program of this tree.
func TestUpgrade(t *testing.T) {
	for _, database := range []string{"SQLite", "PostgreSQL"} {
		t.Run(database, func(t *testing.T) {
			t.Parallel()
			// open gives a site its own database of the kind under test.
			open := func(s *site) *site {
				if database == "PostgreSQL" {
					s.env = append(s.env, "PATCHBAY_DATABASE="+startPostgres(t).URL, teamKey)
				}
				return s
			}
			old := newInstallation(t)
			open(old.site).program = need(t, *releasedProgram)
			old.serve()
			old.fill()
			backup := filepath.Join(t.TempDir(), "backup")
			old.run("backup", backup)
			old.signal(syscall.SIGKILL)

			// Only the stored pins can tell that this tool has changed.
			old.writeTools("Adds, and more.")
			old.upgraded.Store(true)
			old.program = patchbay(t)
			old.serve()
			old.checkStored(old.site)
			old.checkWork()
			old.checkReleasedCommands()

			restored := open(newSite(t, old.configuration)).serve()
			if database == "SQLite" {
				restored.run("restore", backup, "--force", "--master-key", old.home.Path("master.key"))
			} else {
				restored.run("restore", backup, "--force")
			}
			old.checkStored(restored)
			contains(t, restored.run("workspaces", "list"), "busy", "parked")
			contains(t, restored.run("chats", "show", old.chatID), "Count the notes.")
		})
	}
}

func newInstallation(t *testing.T) *installation {
	i := &installation{toolsFile: filepath.Join(t.TempDir(), "tools.json")}
	guarded := fake.Script{}.Serve(t)
	i.provider = oauthtest.Guard(t, guarded, oauthtest.Settings{})
	i.configuration = daemontest.Servers(
		"pinned", fake.Script{ToolsFile: i.toolsFile, Prompts: []string{"greet"}, Instructions: "Be brief."}.Entry(),
		"keyed", fake.Script{}.Entry(`"env": {"KEY": "${MCP_KEYED_KEY}"}`),
		"guarded", guarded.Entry())
	i.site = newSite(t, i.configuration)
	workspacetest.Cleanup(t, i.home.Path("workspaces"))
	i.writeTools("Adds.")
	return i
}

// writeTools gives the server "pinned" the tool "do", and "add" with this description.
func (i *installation) writeTools(description string) {
	add := fmt.Appendf(nil, `{"name": "add", "description": %q, "inputSchema": {"type": "object"}}`, description)
	tools, _ := json.Marshal(append(fake.Tools("do"), add))
	succeed(i.T, textfile.Write(i.toolsFile, tools, 0o600))
}

// fill stores users, tokens, keys, an OAuth grant, pins, activity, two workspaces and a chat in mid-turn.
func (i *installation) fill() {
	i.run("users", "create", "ann")
	i.member = daemontest.Client{T: i.T, Token: strings.TrimSpace(i.run("tokens", "create", "--user", "ann", "--name", "laptop")), Base: i.Base}
	i.member.API("POST /auth/mcp/keyed/connect", `{"fields": {"key": "the-key-of-ann"}}`, nil)
	var login api.LoginAddress
	i.member.API("POST /auth/mcp/guarded/login", "", &login)
	callback := strings.TrimPrefix(oauthtest.Agree(i.T, login.URL, "ann"), i.Base)
	if status, page := (daemontest.Client{T: i.T, Base: i.Base}).Do(http.MethodGet, callback, ""); status != http.StatusOK {
		i.T.Fatal(status, page)
	}
	i.Await("pinned", catalog.Ready)
	i.run("tools", "call", "pinned__add", "text=logged-before")

	repo := workspacetest.Repository(i.T, map[string]string{"notes.txt": "first\n"})
	i.run("workspaces", "allow-unconfined")
	for _, name := range []string{"busy", "parked"} {
		i.API("POST /workspaces", fmt.Sprintf(`{"name": %q, "template": "git", "parameters": {"repo": %q}}`, name, repo), nil)
		i.run("workspaces", "exec", name, "--", "sh", "-c", "echo "+name+" >>notes.txt")
	}
	i.run("workspaces", "stop", "parked")

	i.API("PUT /providers/p", fmt.Sprintf(`{"type": "anthropic", "base_url": %q}`, llmtest.New(i.T, i.countNotes).URL), nil)
	i.API("PUT /providers/p/key", fmt.Sprintf(`{"key": %q}`, llmtest.Key), nil)
	i.API("PUT /models/m", `{"provider": "p", "model": "scripted"}`, nil)
	var c chat.Chat
	i.Modern("/mcp/all").CallInto("create_chat", `{"prompt": "Count the notes.", "workspace": "busy"}`, &c)
	i.chatID = c.ID
	daemontest.Eventually(i.T, "the chat is in its second step", i.stalled.Load)
	daemontest.Eventually(i.T, "the call is logged", func() bool { return strings.Contains(i.run("activity", "--json"), "logged-before") })
}

// countNotes is a model that runs one command, and reports its output only after the upgrade.
func (i *installation) countNotes(r llmtest.Request) llmtest.Reply {
	switch {
	case r.Step() == 0:
		return llmtest.Use("workspace_exec", `{"command": "echo lines=$(wc -l <notes.txt)"}`)
	case !i.upgraded.Load():
		i.stalled.Store(true)
		return llmtest.Reply{Text: "Thinking", Hang: true}
	}
	return llmtest.Reply{Text: "I saw " + r.Last().Text}
}

// checkStored checks what both an upgrade and a backup must carry over.
func (i *installation) checkStored(s *site) {
	member := i.member
	member.Base = s.Base
	session := member.Modern("/mcp/all")
	contains(s.T, s.run("users", "list"), "ann")
	contains(s.T, s.run("activity", "--json"), "logged-before")
	contains(s.T, s.run("usage", "--by", "tool"), "pinned/add")
	contains(s.T, s.run("models", "list"), "scripted")
	contains(s.T, session.Report("keyed__do", fake.Do{}).Env["KEY"], "the-key-of-ann")
	contains(s.T, session.Report("guarded__do", fake.Do{}).Header.Get("X-As"), "ann")

	daemontest.Eventually(s.T, "the changed tool is held", func() bool {
		text, _ := session.Call("pinned__add", "{}")
		return strings.Contains(text, "held")
	})
	session.Report("pinned__do", fake.Do{})
	contains(s.T, strings.Join(session.Names(wire.ListPrompts, "prompts", "name"), " "), "greet")
}

// checkWork checks that the workspaces and the chat go on from where they were.
func (i *installation) checkWork() {
	contains(i.T, i.run("chats", "follow", i.chatID), "I saw", "lines=2")
	contains(i.T, i.run("chats", "diff", i.chatID), "+busy")

	// The running workspace still has the released program as its agent.
	contains(i.T, i.run("workspaces", "exec", "busy", "--", "cat", "notes.txt"), "first\nbusy\n")
	session := i.Modern("/mcp/all")
	advice, _ := session.Call("workspace_grep", `{"workspace": "busy", "pattern": "busy"}`)
	contains(i.T, advice, "stop the workspace and start it again")
	i.run("workspaces", "stop", "busy")
	for _, name := range []string{"busy", "parked"} {
		i.run("workspaces", "start", name)
		contains(i.T, i.run("workspaces", "diff", name), "+"+name)
		found, _ := session.Call("workspace_grep", fmt.Sprintf(`{"workspace": %q, "pattern": %[1]q}`, name))
		contains(i.T, found, "notes.txt")
	}
}

// checkReleasedCommands runs the released program's commands against today's daemon.
func (i *installation) checkReleasedCommands() {
	released := *i.site
	released.program = need(i.T, *releasedProgram)
	for command, want := range map[string]string{
		"status":                           "pinned",
		"servers list":                     "guarded",
		"servers diff pinned":              "Adds, and more.",
		"tools list":                       "pinned__do",
		"tools search tests":               "pinned__do",
		"tools call pinned__do text=hello": "hello",
		"activity":                         "add",
		"users list":                       "ann",
		"tokens create --agent":            "pb",
		"credentials status":               "keyed",
		"templates list":                   "git",
		"workspaces list":                  "parked",
		"workspaces exec busy -- ls":       "notes.txt",
		"workspaces diff parked":           "+parked",
		"models list":                      "scripted",
		"chats list":                       "Count the notes.",
		"chats show " + i.chatID:           "lines=2",
		"chats new Again --workspace busy": "lines=2",
	} {
		contains(i.T, released.run(strings.Fields(command)...), want)
	}
	released.run("servers", "approve", "pinned", "--yes")
	for _, revision := range []string{wire.LatestLegacy, wire.Modern} {
		contains(i.T, connect(i.T, released.overStdio(), revision, nil).call("pinned__add", `{"text": "bridged"}`), "bridged")
	}
}
