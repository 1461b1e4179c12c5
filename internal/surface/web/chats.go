package web

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
	"github.com/patchbay/patchbay/internal/store"
)

const (
	transcriptPage = 100
	// maxFolded bounds the arguments, and the result, of a call in a transcript.
	maxFolded = 8 << 10
)

type chatList struct {
	chat.List
	filter chat.Filter
	// The choices for a new chat.
	models, workspaces input
}

// A transcript is a chat with the latest page of its messages, or an earlier one.
type transcript struct {
	chat.Chat
	page     chat.Page
	isLatest bool
	// draft is the reply that is arriving.
	draft string
	// results are the messages that answer calls, by the call's id.
	results   map[string]chat.Message
	approval  *policy.Request
	workspace string
	servers   []gateway.Status
}

func chatInPath(r request) operation.ChatID { return operation.ChatID{ID: r.PathValue("id")} }

func (d *dashboard) chatRoutes() {
	ops := d.ops.Chats
	d.page("/chats", ops.List.Declaration, d.chatsPage)
	d.page("/chats/{id}", ops.Messages.Declaration, d.chatPage)
	d.action("/chats", ops.Create.Declaration, func(r request) (outcome, error) {
		created, err := do(r, ops.Create, chat.Draft{Prompt: r.text("prompt"), ModelConfigID: r.field("model"), Workspace: r.field("workspace")})
		return outcome{Location: at("chats", created.ID)}, err
	})
	d.action("/chats/{id}/send", ops.Send.Declaration, func(r request) (outcome, error) {
		receipt, err := do(r, ops.Send, operation.ChatMessage{ChatID: chatInPath(r), Text: r.text("text")})
		return outcome{Notice: strings.Join(receipt.Warnings, " ")}, err
	})
	form(d, "/chats/{id}/interrupt", ops.Interrupt, "", chatInPath)
	form(d, "/chats/{id}/archive", ops.Archive, "", chatInPath)
	form(d, "/chats/{id}/unarchive", ops.Unarchive, "", chatInPath)
}

func (d *dashboard) chatsPage(r request) (_ page, err error) {
	list := chatList{
		filter:     chat.Filter{Query: r.field("q"), IncludeArchived: r.isChecked("archived"), Cursor: r.field("cursor")},
		models:     input{name: "model", label: "Model"},
		workspaces: input{name: "workspace", label: "Workspace", value: r.field("workspace"), options: []option{{label: "Let the agent create one"}}},
	}
	if list.List, err = read(r, d.ops.Chats.List, list.filter); err != nil {
		return page{}, err
	}
	models, err := readIfAllowed(r, d.ops.Models.Usable, none)
	if err != nil {
		return page{}, err
	}
	for _, model := range models {
		list.models.options = append(list.models.options, option{value: model.ID, label: cmp.Or(model.DisplayName, model.ID)})
		if model.IsDefault {
			list.models.value = model.ID
		}
	}
	workspaces, err := readIfAllowed(r, d.ops.Workspaces.List, none)
	for _, w := range workspaces {
		list.workspaces.options = append(list.workspaces.options, option{value: w.Name, label: w.Name})
	}
	return page{title: "Chats", body: chatsPage(list), watch: []*wake.Signal{d.ops.Changes.Chats, d.ops.Changes.Workspaces}}, err
}

func (d *dashboard) chatPage(r request) (_ page, err error) {
	id := chatInPath(r)
	before, _ := strconv.ParseInt(r.field("before"), 10, 64) // Nonsense means the latest.
	t := transcript{isLatest: before == 0, results: map[string]chat.Message{}}
	t.page, err = read(r, d.ops.Chats.Messages, operation.MessageQuery{ChatID: id, Limit: transcriptPage, BeforeID: before, IncludeTools: true})
	if err != nil {
		return page{}, err
	}
	if err := d.catchUp(r, id, &t); err != nil {
		return page{}, err
	}
	for _, message := range t.page.Messages {
		t.results[message.ToolCallID] = message
	}
	parked, _ := read(r, d.ops.Reviews.ParkedCalls, none) // A member may not see them, and waits for an admin.
	if i := slices.IndexFunc(parked, func(call policy.Request) bool { return call.ID == t.ApprovalID }); i >= 0 {
		t.approval = &parked[i]
	}
	if t.WorkspaceID != "" {
		w, _ := read(r, d.ops.Workspaces.Get, operation.InWorkspace{Workspace: t.WorkspaceID}) // It may have been deleted.
		t.workspace = w.Name
	}
	t.servers, err = readIfAllowed(r, d.ops.Chats.Servers, id)
	return page{title: t.Title, body: chatPage(t), watch: []*wake.Signal{d.ops.Changes.Chat(id.ID)}}, err
}

// catchUp adds the chat's status. To the latest page it also adds what has
// happened since that was read: further messages, and the reply that is arriving.
func (d *dashboard) catchUp(r request, id operation.ChatID, t *transcript) error {
	follow := operation.FollowChat{ChatID: id}
	if messages := t.page.Messages; len(messages) > 0 {
		follow.AfterID = messages[len(messages)-1].ID
	}
	followed, err := read(r, d.ops.Chats.Follow, follow)
	t.Chat = followed.Chat
	if err != nil || !t.isLatest {
		return err
	}
	for event, err := range followed.Events(r.Context()) {
		switch {
		case err != nil:
			return err
		case event.Message != nil:
			t.page.Messages = append(t.page.Messages, *event.Message)
		case event.Delta != nil:
			t.draft = event.Delta.Text
		default:
			t.Chat = *event.Status
			return nil
		}
	}
	return r.Context().Err()
}

func chatState(c chat.Chat) (class, label string) {
	switch {
	case c.Archived:
		return "plain", "Archived"
	case c.Status == store.ChatRunning:
		return "busy", "Working"
	case c.Status == store.ChatRequiresAction:
		return "warn", "Needs approval"
	case c.Status == store.ChatWaiting:
		return "good", "Your turn"
	}
	return tone(c.Status), words(c.Status)
}
