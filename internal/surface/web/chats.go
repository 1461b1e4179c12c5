package web

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/access/policy"
	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/gateway"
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

func (d *dashboard) chatRoutes() {
	d.page("/chats", auth.Read, d.chatsPage)
	d.page("/chats/{id}", auth.Read, d.chatPage)
	d.action("/chats", auth.Use, func(r request) (o outcome, err error) {
		draft := chat.Draft{Prompt: r.text("prompt"), ModelConfigID: r.field("model"), Workspace: r.field("workspace")}
		err = d.guard(r, "create_chat", wire.Split(wire.Marshal(draft)), func(ctx context.Context) error {
			c, err := d.Chats.Create(ctx, r.by, draft)
			o.Location = at("chats", c.ID)
			return err
		})
		return o, err
	})
	d.action("/chats/{id}/send", auth.Use, func(r request) (o outcome, err error) {
		id, text := r.PathValue("id"), r.text("text")
		err = d.guard(r, "send_chat_message", wire.Object{argument("chat_id", id), argument("text", text)}, func(ctx context.Context) error {
			receipt, err := d.Chats.Send(ctx, r.by, id, text, chat.BusyQueue)
			o.Notice = strings.Join(receipt.Warnings, " ")
			return err
		})
		return o, err
	})
	change := func(verb, tool string, do func(context.Context, *auth.Identity, string) (chat.Chat, error)) {
		d.action("/chats/{id}/"+verb, auth.Use, func(r request) (outcome, error) {
			id := r.PathValue("id")
			return outcome{}, d.guard(r, tool, wire.Object{argument("chat_id", id)}, func(ctx context.Context) error { return errorOf(do(ctx, r.by, id)) })
		})
	}
	change("interrupt", "interrupt_chat", d.Chats.Interrupt)
	for verb, archived := range map[string]bool{"archive": true, "unarchive": false} {
		change(verb, "archive_chat", func(ctx context.Context, by *auth.Identity, id string) (chat.Chat, error) {
			return d.Chats.SetArchived(ctx, by, id, archived)
		})
	}
}

func (d *dashboard) chatsPage(r request) (_ page, err error) {
	ctx := r.Context()
	l := chatList{
		filter:     chat.Filter{Query: r.field("q"), IncludeArchived: r.field("archived") != "", Cursor: r.field("cursor")},
		models:     input{name: "model", label: "Model"},
		workspaces: input{name: "workspace", label: "Workspace", value: r.field("workspace"), options: []option{{"", "Let the agent create one"}}},
	}
	l.List, err = d.Chats.List(ctx, r.by, l.filter)
	models, modelsErr := d.Chats.Models.Usable(ctx)
	for _, m := range models {
		l.models.options = append(l.models.options, option{m.ID, cmp.Or(m.DisplayName, m.ID)})
		l.models.value = pick(m.IsDefault, m.ID, l.models.value)
	}
	workspaces, workspacesErr := d.Workspaces.Records.List(ctx, r.by)
	for _, w := range workspaces {
		l.workspaces.options = append(l.workspaces.options, option{w.Name, w.Name})
	}
	return page{title: "Chats", body: chatsPage(l), watch: []*wake.Signal{d.Chats.Changed(), d.Workspaces.Records.Changed()}},
		cmp.Or(d.Gateway.Permit(r.by, "list_chats"), err, modelsErr, workspacesErr)
}

func (d *dashboard) chatPage(r request) (_ page, err error) {
	if err := d.Gateway.Permit(r.by, "get_chat_messages"); err != nil {
		return page{}, err
	}
	ctx, id := r.Context(), r.PathValue("id")
	before, _ := strconv.ParseInt(r.field("before"), 10, 64) // Nonsense means the latest.
	t := transcript{isLatest: before == 0, results: map[string]chat.Message{}}
	if t.page, err = d.Chats.Messages(ctx, r.by, id, chat.PageRequest{Limit: transcriptPage, BeforeID: before, IncludeTools: true}); err != nil {
		return page{}, err
	}
	if t.isLatest {
		err = d.catchUp(r, id, &t)
	} else {
		t.Chat, err = d.Chats.Get(ctx, r.by, id)
	}
	if err != nil {
		return page{}, err
	}
	for _, m := range t.page.Messages {
		t.results[m.ToolCallID] = m
	}
	approvals, _ := d.ParkedCalls(r.by) // A member waits for an admin.
	if i := slices.IndexFunc(approvals, func(a policy.Request) bool { return a.ID == t.ApprovalID }); i >= 0 {
		t.approval = &approvals[i]
	}
	if t.WorkspaceID != "" {
		w, _ := d.Workspaces.Records.Get(ctx, r.by, t.WorkspaceID) // It may have been deleted.
		t.workspace = w.Name
	}
	caller, err := d.Chats.Caller(ctx, r.by, id)
	if err == nil {
		t.servers = d.Gateway.View(caller).Statuses()
	}
	return page{title: t.Title, body: chatPage(t), watch: []*wake.Signal{d.Chats.DB.Signal(store.ChatTopic(id))}}, err
}

// catchUp adds what has happened since the transcript's page was read: further
// messages, the reply that is arriving, and the status that they led to.
func (d *dashboard) catchUp(r request, id string, t *transcript) error {
	var after int64
	for _, m := range t.page.Messages {
		after = m.ID
	}
	for e, err := range d.Chats.Follow(r.Context(), r.by, id, after) {
		switch {
		case err != nil:
			return err
		case e.Message != nil:
			t.page.Messages = append(t.page.Messages, *e.Message)
		case e.Delta != nil:
			t.draft = e.Delta.Text
		default:
			t.Chat = *e.Status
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
