package web

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
)

const (
	transcriptPage = 100
	// maxFolded bounds the arguments, and the result, of a call in a transcript.
	maxFolded = 8 << 10
	// maxLinesOfEdit bounds the diff of one file in a call.
	maxLinesOfEdit = 200
)

// A transcript is a chat with the latest page of its messages, or an earlier one.
type transcript struct {
	chat.Chat
	page     chat.Page
	isLatest bool
	// draft is the reply that is arriving.
	draft string
	// uses are the calls with their results, by the id of the message that made them.
	uses     map[int64][]chat.ToolUse
	approval *policy.Request
	servers  []gateway.Status
	// models are those that the chat can be given.
	models input
}

func (d *dashboard) chatPage(r request) (_ page, err error) {
	id := chatInPath(r)
	before, _ := strconv.ParseInt(r.field("before"), 10, 64) // Nonsense means the latest.
	t := transcript{isLatest: before == 0}
	t.page, err = read(r, d.ops.Chats.Messages, operation.MessageQuery{ChatID: id, Limit: transcriptPage, BeforeID: before, IncludeTools: true})
	if err != nil {
		return page{}, err
	}
	if err := d.catchUp(r, id, &t); err != nil {
		return page{}, err
	}
	parked, _ := read(r, d.ops.Reviews.ParkedCalls, none) // A member may not see them, and waits for an admin.
	if i := slices.IndexFunc(parked, func(call policy.Request) bool { return call.ID == t.ApprovalID }); i >= 0 {
		t.approval = &parked[i]
	}
	if t.models, err = d.modelChoice(r); err != nil {
		return page{}, err
	}
	t.models.value = t.ModelConfigID
	t.servers, err = readIfAllowed(r, d.ops.Chats.Servers, id)
	return page{title: t.Title, body: chatPage(t), watch: []*wake.Signal{d.ops.Changes.Chat(id.ID)}}, err
}

// catchUp adds the chat's status, and what follows the page. For the latest page that is
// what has happened since it was read. For an earlier one it is the results of its last calls.
func (d *dashboard) catchUp(r request, id operation.ChatID, t *transcript) error {
	follow := operation.FollowChat{ChatID: id}
	if messages := t.page.Messages; len(messages) > 0 {
		follow.AfterID = messages[len(messages)-1].ID
	}
	followed, err := read(r, d.ops.Chats.Follow, follow)
	if err != nil {
		return err
	}
	t.Chat = followed.Chat
	messages := slices.Clone(t.page.Messages)
	for event, err := range followed.Events(r.Context()) {
		if err != nil {
			return err
		}
		if event.Status != nil {
			event.Status.WorkspaceName = t.WorkspaceName
			t.Chat = *event.Status
			break
		}
		if event.Delta != nil {
			t.draft = pick(t.isLatest, event.Delta.Text, "")
			continue
		}
		messages = append(messages, *event.Message)
		if !t.isLatest && len(messages)%transcriptPage == 0 && !hasOpenCall(chat.ToolUses(messages), follow.AfterID) {
			break
		}
	}
	t.uses = chat.ToolUses(messages)
	if t.isLatest {
		t.page.Messages = messages
	}
	return r.Context().Err()
}

// hasOpenCall reports whether a message up to an id has made a call that has no result.
func hasOpenCall(uses map[int64][]chat.ToolUse, lastID int64) bool {
	for id, calls := range uses {
		if id <= lastID && slices.ContainsFunc(calls, func(use chat.ToolUse) bool { return !use.IsDone }) {
			return true
		}
	}
	return false
}

// lastPlan returns the id of the page's last message that has a plan. The plans before it are out of date.
func (t transcript) lastPlan() (id int64) {
	for _, m := range t.page.Messages {
		if m.Plan != nil {
			id = m.ID
		}
	}
	return id
}

func describePlan(steps []chat.PlanStep) string {
	done := 0
	for _, step := range steps {
		if step.Status == "completed" {
			done++
		}
	}
	return fmt.Sprintf("%d of %d done", done, len(steps))
}

// clipMiddle shortens a command's output, whose end matters as much as its start.
func clipMiddle(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return clip(text, n/2) + "\n…" + strings.ToValidUTF8(text[len(text)-n/2:], "")
}

var actionIcons = map[string]string{"read": "file", "edit": "file", "delete": "file", "move": "file", "search": "search"}
