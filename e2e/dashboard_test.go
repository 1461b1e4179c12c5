//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/daemon/daemontest"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/upstream/fake"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

const (
	markup = `<img src=x onerror="document.title='hacked'"><b>bold</b>`
	// onePixel is a PNG.
	onePixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)

func definition(name, description string) json.RawMessage {
	return fmt.Appendf(nil, `{"name":%q,"description":%s,"inputSchema":{"type":"object","properties":{
		"text":{"type":"string"},"count":{"type":"integer"},"result":{"type":"object"}}}}`, name, wire.Quote(description))
}

func TestDashboardServers(t *testing.T) {
	dir := t.TempDir()
	starts, gate := filepath.Join(dir, "starts"), filepath.Join(dir, "gate")
	succeed(t, os.WriteFile(gate, nil, 0o600))
	script := fake.Script{
		Tools:      []json.RawMessage{definition("paint", "Paints a picture. "+markup), definition("erase", "Removes ink.")},
		StartsFile: starts,
		WaitFor:    gate,
	}
	s := newSite(t, "{}").serve()
	b := signedIn(t, s)

	// A first run leads to a server.
	b.see("main", "Import or add servers", "Connect a client", "Make a first call")
	b.click("main", "Add a server")
	b.awaitLive("/servers")
	b.click("dialog[open]", "JSON")
	b.submit("Add server", "json", "{nonsense")
	b.until(`document.querySelector("dialog[open] [data-error]").checkVisibility()`)
	b.submit("Add server", "json", daemontest.Servers("easel", script.Entry()))
	b.see("#server-easel", "Ready", "2 tools")

	// A killed server's count comes back.
	succeed(t, os.Remove(gate))
	text, err := os.ReadFile(starts)
	succeed(t, err)
	pids := strings.Fields(string(text))
	pid, err := strconv.Atoi(pids[len(pids)-1])
	succeed(t, err)
	process, err := os.FindProcess(pid)
	succeed(t, err)
	succeed(t, process.Kill())
	b.see("#server-easel", "Reconnecting")
	succeed(t, os.WriteFile(gate, nil, 0o600))
	b.see("#server-easel", "Ready", "2 tools")
	b.click("#server-easel", "Disable")
	b.see("#server-easel", "Disabled", "0 tools")
	b.click("#server-easel", "Enable")
	b.see("#server-easel", "Ready", "2 tools")

	// The page outlasts the daemon.
	b.eval("window.sameDocument = true")
	s.signal(syscall.SIGKILL)
	b.see("header", "Reconnecting")
	b.picture("offline")
	s.serve().run("servers", "add", "broken", "--lazy", "--", filepath.Join(dir, "absent"))
	b.see("#server-broken", "Failed")
	b.until(`window.sameDocument && document.getElementById("connection").hidden`)

	// A tool is found by keyboard, and tried.
	b.visit("/tools")
	b.until(`!document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "/", bubbles: true, cancelable: true}))`)
	b.do(chromedp.KeyEvent("pain"))
	b.until(`location.search == "?q=pain" && document.querySelectorAll(".tool").length == 1`)
	b.click("#tools", "paint")
	b.awaitLive("/tools/easel__paint")
	b.see("#description", markup)
	b.gone("#description *")
	b.fill(".count", "9007199254740993")
	b.click("main", "Call tool")
	b.see("#result", `"count": 9007199254740993`)
	b.fill(".result", `{"content": [{"type": "image", "mimeType": "image/png", "data": "`+onePixel+`"}]}`)
	b.click("main", "Call tool")
	b.until(`document.querySelector("#result img")?.naturalWidth == 1`)
	b.picture("result")

	// The log and the activity are live.
	b.visit("/servers/easel")
	s.API("POST /tools/easel__erase/call", `{"arguments": {"stderr": "<i>wiped</i>\n"}}`, nil)
	b.see("#log", "<i>wiped</i>")
	b.visit("/activity")
	b.fill("server", "easel")
	b.until(`location.search == "?server=easel"`)
	s.run("servers", "add", "another", "--lazy", "--", filepath.Join(dir, "absent"))
	b.until(`(e => e.options[2].value == "another" && e.value == "easel")(document.querySelector("[name=server]"))`)
	s.run("servers", "remove", "another")
	b.fill("tool", "erase")
	b.until(`document.querySelectorAll(".call").length == 1`)
	s.API("POST /tools/easel__erase/call", `{"arguments": {"text": "gone for good"}}`, nil)
	b.until(`document.querySelectorAll(".call").length == 2`)
	b.click(".call", "")
	b.see(".call[open]", "Result", `"text": "gone for good"`)
	b.picture("call")

	// The overview cures what it reports.
	b.visit("/")
	b.see("main", "Needs attention", "broken", "Context saved")
	b.see(".chart", "Calls", "4")
	b.click("main", "Restart")
	b.see("#toasts", "Restarting")

	// A changed tool is reviewed.
	b.visit("/review")
	b.see("main", "Nothing to review")
	s.API("POST /tools/easel__erase/call",
		fmt.Sprintf(`{"arguments": {"setTools": [%s], "announce": 1}}`, definition("erase", "Removes\u200b ink.")), nil)
	b.see("#review-easel .added mark", "<U+200B>")
	b.see("#navigation .pill", "1")
	b.click("#review-easel", "Approve")
	b.gone("#navigation .pill")
	b.visit("/servers/easel")
	b.agree("main", "Quarantine")
	b.see("main", "Quarantined until an admin approves it")
	b.see("#navigation .pill", "1")
	b.until(`!document.querySelector(".note").innerText.includes("patchbay servers")`)
	b.visit("/servers/broken")
	b.see(".note", "Install the program")
}

func TestDashboardAccounts(t *testing.T) {
	const key = "k3y-that-must-not-return"
	program, err := os.Executable()
	succeed(t, err)
	entry, other := fake.Script{}.Entry(`"env": {"TOKEN": "${MCP_JIRA_TOKEN}"}`), filepath.Join(t.TempDir(), "other")
	s := newSite(t, daemontest.Servers("jira", entry)).serve()
	b := signedIn(t, s)
	const input = `document.querySelector("#connect-jira input")`

	b.visit("/integrations")
	b.see("main", "GitHub", "jira")
	b.click("#integration-jira", "Connect")
	b.do(chromedp.KeyEvent("typed"))
	b.click("dialog[open]", "Show")
	b.until(input + `.type == "text" && ` + input + `.value == "typed"`)
	b.click("dialog[open]", "Cancel")
	b.until(input + `.type == "password" && ` + input + `.value == ""`)
	b.click("#integration-jira", "Connect")
	b.do(chromedp.KeyEvent("typed"), chromedp.KeyEvent(kb.Escape))
	b.until(input + `.value == ""`)
	b.see("#integration-jira", "Not connected")
	b.click("#integration-jira", "Connect")
	b.do(chromedp.KeyEvent(key))
	b.enter()
	b.see("#integration-jira", "Connected")
	b.until(input+`.value == "" && !document.documentElement.outerHTML.includes(%s)`, key)
	s.API("POST /tools/jira__do/call", "{}", nil)

	// The key is held back from another program, until its owner confirms.
	succeed(t, os.Symlink(program, other))
	s.configure(daemontest.Servers("jira", strings.Replace(entry, program, other, 1)))
	s.Await("jira", catalog.Quarantined)
	s.run("servers", "approve", "jira", "--yes")
	b.see("#integration-jira", "Needs confirming", other)
	b.picture("confirm-credentials")
	b.click("#integration-jira", "Confirm")
	b.see("#integration-jira .badge", "Connected")
	s.API("POST /tools/jira__do/call", "{}", nil)
	b.agree("#integration-jira", "Disconnect")
	b.see("#integration-jira", "Not connected")

	b.visit("/settings")
	b.click("main", "Codex")
	b.see("main", "patchbay configure codex", "[mcp_servers.patchbay]")
	b.eval(`navigator.clipboard.writeText = async text => window.copied = text`) // A headless browser has no clipboard.
	b.click("main .snippet", "Copy")
	b.until(`window.copied == "patchbay configure codex"`)
	b.see("#toasts", "Copied")
	b.click("header", "Switch between light and dark")
	theme := b.eval("document.documentElement.dataset.theme")
	b.visit("/")
	b.until(`["dark", "light"].includes(%s) && document.documentElement.dataset.theme == %s`, theme, theme)
	b.visit("/settings/users")
	b.click(".heading", "Add user")
	b.submit("Add user", "name", "ada")
	b.click("#users", "Change role")
	b.submit("Save", "role", "auditor")
	b.see("#users .tag", "auditor")
	b.agree("#users", "Delete")
	b.until(`document.querySelectorAll("#users .row").length == 1`)
	b.click(".heading", "Add user")
	b.submit("Add user", "name", "ada")
	b.see("#users", "ada", "member")
	b.visit("/settings/tokens")
	b.click(".heading", "New token")
	b.click("dialog[open]", "For an agent")
	b.submit("Create token", "name", "laptop", "user", "ada")
	b.see("#new-token-result", "pb_")
	token := b.eval(`document.querySelector("#new-token-result pre").textContent`)

	b.click("header", "Sign out")
	b.see("h1", "Sign in")
	b.do(chromedp.Navigate(s.Base + "/activity"))
	b.fill("token", token)
	b.click("main", "Sign in")
	b.awaitLive("/activity")
	b.see("main", "No calls yet")
	b.gone(`nav [href="/review"]`)

	// A member's server is quarantined, so the preset is neither run nor contacted.
	b.visit("/servers#add-server")
	b.click("dialog[open]", "Filesystem")
	b.submit("Add server", "directories", t.TempDir())
	b.see("#server-filesystem", "Quarantined")
	b.picture("member-servers")

	b.visit("/settings/tokens")
	b.agree("#tokens", "Revoke")
	b.see("h1", "Sign in")
}

func TestDashboardSharedAccount(t *testing.T) {
	program, err := os.Executable()
	succeed(t, err)
	entry, other := fake.Script{}.Entry(`"share": "global"`, `"env": {"TOKEN": "${MCP_WIKI_TOKEN}"}`), filepath.Join(t.TempDir(), "other")
	s := newSite(t, daemontest.Servers("wiki", entry)).serve()
	s.run("users", "create", "ada")
	member := newBrowser(t, s)
	member.do(chromedp.Navigate(s.Base + "/servers"))
	member.fill("token", strings.TrimSpace(s.run("tokens", "create", "--user", "ada")))
	member.click("main", "Sign in")
	member.see("#server-wiki", "Needs an admin to connect it for everyone")
	member.visit("/integrations")
	member.see("#integration-wiki", "Not connected", "one account for everyone")
	member.gone("#integration-wiki button")

	admin := signedIn(t, s)
	admin.visit("/integrations")
	admin.click("#integration-wiki", "Connect")
	admin.see("dialog[open]", "Everyone's calls to this server will use these credentials")
	admin.picture("shared-only")
	admin.submit("Connect", ".TOKEN", "k3y-for-everyone")
	member.see("#integration-wiki", "Shared account")
	s.API("POST /tools/wiki__do/call", "{}", nil)

	// Everyone's key is held back from another program, until an admin confirms.
	succeed(t, os.Symlink(program, other))
	s.configure(daemontest.Servers("wiki", strings.Replace(entry, program, other, 1)))
	s.Await("wiki", catalog.Quarantined)
	s.run("servers", "approve", "wiki", "--yes")
	admin.see("#integration-wiki", "Needs confirming", "The shared credentials are held back")
	admin.click("#integration-wiki", "Confirm")
	admin.see("#integration-wiki .badge", "Shared account")
	s.API("POST /tools/wiki__do/call", "{}", nil)

	admin.agree("#integration-wiki", "Disconnect everyone")
	member.see("#integration-wiki", "Not connected")
}

// assistant edits a file when asked to, and keeps a reply open when told to think.
func assistant(r llmtest.Request) llmtest.Reply {
	switch last := r.Last(); {
	case last.Role == "tool":
		return llmtest.Reply{Text: "I made the **change**. " + markup + " ![tracker](http://127.0.0.1:9/pixel.png)"}
	case strings.Contains(last.Text, "Think"):
		return llmtest.Reply{Text: "Let me *ponder*", Hang: true}
	case strings.Contains(last.Text, "Edit"):
		return llmtest.Use("workspace_write_file", `{"path": "a.txt", "content": "two\n"}`)
	}
	return llmtest.Reply{Text: "Noted."}
}

func TestDashboardWork(t *testing.T) {
	repo := workspacetest.Repository(t, map[string]string{"a.txt": "one\n", "AGENTS.md": "Be brief.",
		"extra/deploy/SKILL.md": "---\nname: deploy\ndescription: Ships it.\n---\nRun make.\n"})
	s := workspaceSite(t,
		fmt.Sprintf(`{"mcpServers": {"easel": %s}, "rules": [{"tool": "patchbay/workspace_write_file", "when": "user.agent", "action": "ask"}],
		"templates": {"app": {"repo": %q, "setup": "echo building $PARAM_TARGET", "parameters": {"target": {}}}}}`, fake.Script{}.Entry(), repo))
	b := signedIn(t, s)

	b.visit("/settings/models")
	b.click(".heading", "Add provider")
	b.click("dialog[open]", "Each user brings")
	b.submit("Save provider", "name", "local", "url", llmtest.New(t, assistant).URL)
	b.see("main", "Unusable", "You have no API key")
	b.until(`!document.querySelector("main").innerText.includes("patchbay models")`)
	b.picture("no-key")
	b.click("main", "Set your key")
	b.submit("Save key", "key", llmtest.Key)
	b.see("main", "Ready")
	b.see("#own-key-local", "Stored")
	b.click(".heading", "Add model")
	b.submit("Save model", "name", "coder", "model", "scripted")
	b.see("main", "local · scripted")

	b.visit("/workspaces")
	b.click(".heading", "New workspace")
	b.submit("Create workspace", "name", "fix", "template", "app", ".target", "docs")
	b.awaitLive("/workspaces/fix")
	b.see("main", "Running", "building docs", "easel")
	s.API("PUT /workspaces/fix/task", `{"summary": "Half way", "state": "working"}`, nil)
	b.see("#task", "Half way")
	b.visit("/workspaces/fix?tab=context")
	b.see("#tab", "AGENTS.md")
	b.click("#tab", "Add source")
	b.submit("Add source", "path", "extra")
	b.see("#tab", "deploy", "Ships it.")
	b.click("#tab", "Remove")
	b.until(`!document.querySelector("#tab").innerText.includes("Ships it.")`)

	b.click(".heading", "Start a chat here")
	b.awaitLive("/chats")
	b.submit("Start chat", "prompt", "Edit the file")
	b.awaitLive("/chats/")
	b.see("#latest", "wants to call patchbay/workspace_write_file")
	b.picture("chat-approval")
	b.click("#latest", "Approve")
	b.see("#messages", "I made the change.", markup)
	b.see("#messages strong", "change")
	b.gone("#messages img")
	b.see("#messages .use[open] .added", "two")
	b.see("#aside", "Output tokens", "easel", "changes.diff")

	// What is typed while a message is on its way stays in the box.
	const box = `document.querySelector("textarea")`
	b.eval(`addEventListener("submit", () => ` + box + `.value += "And then", {once: true})`)
	b.fill("text", "Think\nhard")
	b.enter()
	b.see("#latest em", "ponder")
	b.until(box + `.value == "And then"`)
	b.do(chromedp.KeyEvent(" this"))
	b.enter()
	b.see(".queued", "And then this")
	b.until(box + `.value == ""`)
	b.click("#controls", "Interrupt")
	b.see("#controls", "Stopped")
	b.click("#title", "Archive")
	b.see("#controls", "Archived")
	b.click("#title", "Unarchive")
	b.see("#controls", "Stopped")

	b.visit("/workspaces/fix?tab=changes")
	b.see("#tab .added", "two")
	b.click(".heading", "Stop")
	b.see(".heading", "Stopped")
	b.click(".heading form", "Start")
	b.see(".heading", "Running")
	b.click(".heading", "Delete")
	b.submit("Delete workspace")
	b.see("dialog[open] [data-error]", "force")
	b.click("dialog[open]", "Delete unpushed work too")
	b.submit("Delete workspace")
	b.see("main", "No workspaces yet")

	b.visit("/settings/models")
	for _, path := range []string{"/settings/models/coder", "/settings/providers/local"} {
		row := fmt.Sprintf("[id=%q]", path)
		b.agree(row, "Remove")
		b.gone(row)
	}
}
