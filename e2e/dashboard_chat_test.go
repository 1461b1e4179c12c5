//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/chat/acp/acptest"
	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/sandbox"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

const reviewedFile = "package login\n\nimport \"time\"\n\n// Wait blocks until the session is ready.\nfunc Wait() {\n\ttime.Sleep(time.Second)\n}\n"

// TestDashboardChatReview sets an agent up, reads its work, comments on it and pushes it.
func TestDashboardChatReview(t *testing.T) {
	repo := workspacetest.Repository(t, map[string]string{"login.go": reviewedFile, "q.sql": "-- old\nselect 1;\n"})
	// The program lies where the workspace may read it.
	self, err := os.Executable()
	succeed(t, err)
	s := workspaceSite(t, fmt.Sprintf(`{"templates": {"app": {"repo": %q, "read": [%q]}}}`, repo, self))
	if sandbox.Detect().Unconfined != "" && os.Getenv("CI") == "" {
		t.Skip("the agent would ask for each call")
	}
	s.API("PUT /providers/local", fmt.Sprintf(`{"type": "anthropic", "base_url": %q}`, llmtest.New(t, assistant).URL), nil)
	s.API("PUT /models/coder", `{"provider": "local", "model": "scripted", "harness": `+acptest.Harness()+"}", nil)
	s.API("POST /workspaces", `{"name": "fix", "template": "app"}`, nil)
	b := signedIn(t, s)

	b.visit("/settings/models")
	b.click("#own-key-local", "Set your key")
	b.submit("Save key", "key", "a-wrong-key")
	b.see("#own-key-local", "Stored")
	b.click("#shared-key-local", "Set the shared key")
	b.picture("shared-key")
	b.submit("Save key", "key", llmtest.Key)
	b.see("#shared-key-local", "Stored")
	b.agree("#own-key-local", "Delete")
	b.see("#own-key-local", "None")
	b.see("#shared-key-local", "Stored")

	b.click(".heading", "Add model")
	b.submit("Save model", "name", "coder", "model", "other")
	b.see("dialog[open] [data-error]", "already is a model")
	b.picture("model-in-use")
	b.click("dialog[open]", "Edit coder")
	b.see("dialog[open] h2", "Edit coder")
	b.picture("model-edit")
	b.submit("Save model", "input-price", "3000")
	b.gone("dialog[open]")

	var c chat.Chat
	s.API("POST /chats", string(wire.Marshal(chat.Draft{Workspace: "fix", Prompt: strings.Join([]string{
		"think The test sleeps, so it depends on the machine's speed.",
		"say I will replace the sleep.",
		"plan Wait on the channel",
		"run grep -n Sleep login.go; exit 1",
		`run sed -i 's/time.Sleep(time.Second)/<-ready \/\/ 1 "signal"/' login.go; printf '\0' >logo.png; printf '++ \342\200\256\nselect 1;\n' >q.sql`,
		"edit notes.txt Done",
		"say  Should I also remove the import?",
	}, "\n")})), &c)
	b.visit("/chats/" + c.ID)
	b.see("#controls", "Has a question")
	b.see("#messages", "Wait on the channel", "grep -n Sleep login.go", "Exit 1", "time.Sleep", "Edit notes.txt")
	b.gone(".thinking[open]")
	b.tour("review", "/chats", "/chats/"+c.ID, "/chats/"+c.ID+"/changes", "/settings/models")
	b.visit("/chats")
	b.see("#chats", "Has a question", "fix", "4 files")

	b.visit("/chats/" + c.ID + "/changes")
	b.see(`[data-path="q.sql"] .removed`, "-- old")
	b.see(`[data-path="q.sql"] .added mark`, "<U+202E>")
	b.see(`[data-path="logo.png"]`, "binary")
	b.click(`[data-path="login.go"]`, "Comment on line 7")
	b.picture("comment")
	b.submit("Send to the agent", "text", "Where is ready declared?")
	b.see("#toasts", "Sent to the agent")
	b.see("#landing", "Done")
	b.click("#landing", "Push")
	b.submit("Push", "branch", "reviewed")
	b.see("#push-result", "to reviewed")
	contains(t, workspacetest.Git(t, repo, "show", "reviewed:login.go"), "<-ready")

	b.visit("/chats/" + c.ID)
	b.see("#messages", "On login.go, line 7:\n> <-ready", "Where is ready declared?")
	followsUnlessScrolled(b, s, c.ID)
}

func TestDashboardChatApprovesOneCallForADoubleClick(t *testing.T) {
	self, err := os.Executable()
	succeed(t, err)
	s := workspaceSite(t, fmt.Sprintf(`{"rules": [{"tool": "patchbay/workspace_exec", "action": "ask"}], "templates": {"app": {"read": [%q]}}}`, self))
	s.API("PUT /providers/local", fmt.Sprintf(`{"type": "anthropic", "base_url": %q}`, llmtest.New(t, assistant).URL), nil)
	s.API("PUT /models/coder", `{"provider": "local", "model": "scripted", "harness": `+acptest.Harness()+"}", nil)
	s.API("POST /workspaces", `{"name": "w", "template": "app"}`, nil)
	var c chat.Chat
	// The first command fills the window, so that each later request for approval comes to lie in the same place.
	s.API("POST /chats", `{"workspace": "w", "prompt": "run seq 99`+strings.Repeat(`\n`, 60)+`run echo alpha\nrun echo beta"}`, &c)
	b := signedIn(t, s)
	b.visit("/chats/" + c.ID)
	b.click("#latest", "Approve")
	b.see("#latest", "echo alpha")

	const approve = "#latest form[action$=approve] button"
	click := b.pointAt(approve)
	advance := b.stopClock()
	click()
	b.see("#latest", "echo beta")
	advance(1800)
	click()
	b.see("#toasts", "the click was not taken")
	contains(t, s.run("approvals", "list"), "echo beta")

	advance(2000)
	b.pointAt(approve)()
	b.see("#controls", "Done")
}

// followsUnlessScrolled checks that a chat's page keeps its end in view until the reader scrolls away.
func followsUnlessScrolled(b *browser, s *site, id string) {
	const atEnd = `document.querySelector("[data-follow]").getBoundingClientRect().top <= innerHeight`
	say := func(text string) {
		s.run("chats", "send", id, "--detach", strings.Repeat("\n", 40)+"say "+text)
		b.until(`[...document.querySelectorAll("#messages .markdown")].some(e => e.innerText.includes(%s))`, text)
	}
	say("first-reply")
	b.until(atEnd)
	// The end leaves the window, though the reader has not scrolled.
	b.see("#controls", "Done")
	b.do(chromedp.EmulateViewport(1280, 500))
	say("second-reply")
	b.until(atEnd)

	b.eval("scrollTo(0, 0)")
	say("third-reply")
	b.until("scrollY == 0")
	b.eval("scrollTo(0, document.body.scrollHeight)")
	say("fourth-reply")
	b.until(atEnd)

	b.see("#controls", "Done")
	s.run("chats", "send", id, "--detach", "hang")
	s.run("chats", "send", id, "--detach", "never mind")
	b.click(".queued", "Withdraw")
	b.gone(".queued")
	b.click("#controls", "Interrupt")
	b.see("#controls", "Stopped")
}
