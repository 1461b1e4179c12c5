package chat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/store"
)

func TestOutcomeOfReply(t *testing.T) {
	for reply, want := range map[string]string{
		"Fixed it; the tests pass.":                                 Done,
		"Why did it fail? A typo.\n\nI fixed that.":                 Done,
		"It now matches `a?` and https://example.com/?q=1":          Done,
		"Changed:\n\n```ruby\nuser.admin?\n\nok ? 1 : 2\n```":       Done,
		"**Which database should I use?**":                          Question,
		"Which do you want? Either is easy.\r\n":                    Question,
		"Which do you want?\n\n1. Postgres\n\n2. SQLite":            Question,
		"I need to know two things.\n\n- Which port?\n- The owner.": Question,
		"どちらにしますか？":                                                 Question,
	} {
		if got := outcomeOfReply(reply); got != want {
			t.Errorf("%q is %s", reply, got)
		}
	}
}

func TestToolUsesWithAnIDThatIsUsedAgain(t *testing.T) {
	calls := func(id int64, names ...string) (m Message) {
		for _, name := range names {
			m.ToolCalls = append(m.ToolCalls, llm.Call{ID: "same", Name: name})
		}
		m.ID, m.Role = id, RoleAssistant
		return m
	}
	result := func(text string) Message { return Message{Role: RoleTool, ToolCallID: "same", Text: text} }
	uses := ToolUses([]Message{result("of an earlier page"), calls(2, "a"), result("A"), calls(4, "b", "c"), result("B"), result("C"), calls(7, "d")})
	var got string
	for _, use := range slices.Concat(uses[2], uses[4], uses[7]) {
		got += fmt.Sprintf("%s=%s,%t ", use.Name, use.Output, use.IsDone)
	}
	if got != "a=A,true b=B,true c=C,true d=,false " {
		t.Errorf("got %s", got)
	}
}

func TestAQueuedMessageCanBeWithdrawn(t *testing.T) {
	f := setUp(t, llm.OpenAI, obedient)
	id := f.create("first")
	dropped, kept := f.send(id, "same", ""), f.send(id, "same", "")
	f.send(id, "shall I?", "")
	if c := must(f.Withdraw(f.ctx, f.admin, id, dropped.QueuedID)); c.Queued != 2 || c.Outcome != "" {
		t.Errorf("status = %+v", c)
	}
	if queue := must(f.Messages(f.ctx, f.admin, id, PageRequest{})).Queue; queue[0] != (QueuedMessage{ID: kept.QueuedID, Text: "same"}) {
		t.Errorf("queue = %v", queue)
	}
	f.run()
	c := f.expect(id, store.ChatWaiting, "user: first", "assistant: ", "user: same", "assistant: ", "user: shall I?", "assistant: ")
	_, err := f.Withdraw(f.ctx, f.admin, id, kept.QueuedID)
	wantFault(t, err, fault.NotFound, "delivered")
	if c.Outcome != Question {
		t.Errorf("outcome = %s", c.Outcome)
	}
}

func TestAChatWhoseModelWasRemovedGetsAnother(t *testing.T) {
	f := setUp(t, llm.Anthropic, obedient)
	must(0, f.Models.PutModel(f.ctx, "old", ModelSpec{Provider: "p", Model: "old"}))
	id := must(f.Create(f.ctx, f.admin, Draft{Prompt: "call echo", ModelConfigID: "old"})).ID
	_, err := f.SetModel(f.ctx, f.admin, id, "m")
	wantFault(t, err, fault.Conflict, "turn")
	f.run()
	lines := []string{"user: ", "tool: ", "assistant: done"}
	f.expect(id, store.ChatWaiting, lines...)

	must(0, f.Models.DeleteModel(f.ctx, "old"))
	f.send(id, "again", "")
	lines = append(lines, "user: again", "notice: The turn failed")
	if c := f.expect(id, store.ChatError, lines...); !strings.Contains(c.LastError, "patchbay chats model "+id) {
		t.Errorf("last error = %s", c.LastError)
	}
	_, err = f.SetModel(f.ctx, f.admin, id, "old")
	wantFault(t, err, fault.Invalid, "[m]")
	must(f.SetModel(f.ctx, f.admin, id, "m"))
	f.send(id, "now", "")
	f.expect(id, store.ChatWaiting, append(lines, `notice: The chat now uses the model "m"`, "user: now", "assistant: heard again")...)
}
