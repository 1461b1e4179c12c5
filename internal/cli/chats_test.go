package cli

import (
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/chat/llm/llmtest"
	"github.com/patchbay/patchbay/internal/workspace/workspacetest"
)

func TestChatsAndModels(t *testing.T) {
	model := llmtest.New(t, func(r llmtest.Request) llmtest.Reply {
		switch last := r.Last(); last.Text {
		case "look around":
			return llmtest.Use("list_servers", "{}")
		case "where am I":
			return llmtest.Reply{Text: r.System}
		case "hang":
			return llmtest.Reply{Hang: true}
		default:
			return llmtest.Reply{Text: "heard \x1b[2J" + last.Text}
		}
	})
	d := startDaemonFor(t, `{"chats": {"maxSteps": 1}}`)
	expect(t, 1, words("chats new hello"), "patchbay models add")
	expect(t, 2, words("models add m"), "--type")
	expect(t, 0, words("models add m --type openai --base-url "+model.URL), "Added m.")
	expect(t, 1, words("chats new hello"), "HTTP 401")
	expect(t, 2, words("models key m"), "standard input")
	d.API("PUT /providers/m/key", `{"key": "`+llmtest.Key+`", "shared": true}`, nil)

	id := strings.TrimSpace(expect(t, 0, words("chats new --detach --label team=a look around")))
	expect(t, 0, words("chats follow "+id), "> look around", "- list_servers {}", "limit of 1 steps")
	expect(t, 0, words("chats limit --steps 5 "+id), "is running")
	expect(t, 0, words("chats follow "+id), `{"servers":[]}`)
	if reply := expect(t, 0, words("chats send "+id+" and this")); reply != "heard \uFFFD[2Jand this\n" {
		t.Errorf("the reply is printed as %q", reply)
	}
	expect(t, 0, words("chats send --detach "+id+" hang"))
	expect(t, 0, words("chats send --detach "+id+" later"), "Queued")
	expect(t, 0, words("chats send --detach "+id+" never mind"), "chats withdraw")
	expect(t, 0, words("chats withdraw "+id), "1 message is still queued")
	expect(t, 1, words("chats withdraw "+id+" nonsense"), "not in the queue")
	expect(t, 0, words("chats interrupt "+id), "is interrupting")
	expect(t, 0, words("chats follow --json "+id), `"status":"waiting"`)
	expect(t, 0, words("chats show --tools "+id), "Status waiting", "call: list_servers", "user: hang", "queued: later")
	expect(t, 0, words("chats archive "+id), "archived")
	expect(t, 0, words("chats list --label team=a"), "No chats")
	expect(t, 0, words("chats unarchive "+id))
	expect(t, 0, words("chats list AROUND"), id+" waiting, stopped")
	expect(t, 1, words("chats apply "+id), "no changes")
	expect(t, 1, words("chats push "+id), "no workspace")
	expect(t, 1, words("chats model "+id+" other"), "not one of [m]")
	expect(t, 1, words("models add h --type openai --harness claude-code"), "anthropic")
	expect(t, 2, words("models add h --provider m --harness {"), "--harness")
	expect(t, 0, words(`models add n --provider m --harness {"command":"no-such-agent"}`), "no-such-agent is not on the daemon's PATH")
	expect(t, 0, words("models remove n"))

	t.Chdir(workspacetest.Repository(t, nil))
	expect(t, 0, words("chats new where am I"), "The user is working in")

	expect(t, 0, words("models disable --provider m"))
	expect(t, 0, words("models list"), `its provider "m" is disabled`)
	expect(t, 0, words("models enable --provider m"))
	expect(t, 0, words("chats new still there"), "still there")
	expect(t, 0, words("models add m --type anthropic --base-url "+model.URL), "keys that were stored for it are deleted", "Replaced m.")
	expect(t, 0, words("models remove m"))
	expect(t, 1, words("models remove m"), "there is no model")
}
