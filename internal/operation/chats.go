package operation

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/patchbay/patchbay/internal/access"
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
)

const (
	// defaultWait is inside the minute after which many clients give up on a call.
	defaultWait = 50 * time.Second
	// waitProgressEvery keeps a client's own timeout from ending a long wait.
	waitProgressEvery = 10 * time.Second
)

// A ChatID names a chat.
type ChatID struct {
	ID string `json:"chat_id" jsonschema:"The id that create_chat gave."`
}

// AwaitChat is a chat to wait for.
type AwaitChat struct {
	ChatID
	WaitSecs int `json:"wait_secs,omitempty" jsonschema:"How long to wait at most: 1 to 120, by default 50."`
}

// A MessageQuery selects a page of a chat's transcript.
type MessageQuery struct {
	ChatID
	Limit        int   `json:"limit,omitempty" jsonschema:"1 to 200, by default 50."`
	BeforeID     int64 `json:"before_id,omitempty" jsonschema:"The next_before_id of the page before, for older messages."`
	IncludeTools bool  `json:"include_tools,omitempty" jsonschema:"Add the agent's tool calls and their results."`
}

// A ChatMessage is one to send.
type ChatMessage struct {
	ChatID
	Text string `json:"text"`

	BusyBehavior string `json:"busy_behavior,omitempty" jsonschema:"If the chat is busy: queue, the default, waits for its turn to end, and interrupt ends it."` //nolint:lll // A tag cannot be folded.
}

// FollowChat is a chat to follow, from after the message that has an id.
type FollowChat struct {
	ChatID
	AfterID int64 `json:"-"`
}

// A FollowedChat is a chat's status, and a way to get its news until a context ends.
type FollowedChat struct {
	chat.Chat
	Events func(context.Context) iter.Seq2[chat.Event, error]
}

// A ChatFile names a file that a chat attached.
type ChatFile struct {
	ChatID
	Name string `json:"-"`
}

// ChatLimits are a chat's new limits. Those that are zero stay as they are.
type ChatLimits struct {
	ChatID
	Limits store.ChatLimits
}

// A QueuedMessage names a message in a chat's queue.
type QueuedMessage struct {
	ChatID
	MessageID string `json:"-"`
}

// A ChatModel is the model to give a chat.
type ChatModel struct {
	ChatID
	ModelConfigID string
}

// A ChatPush says which chat's work to push, and how.
type ChatPush struct {
	ChatID
	workspace.Push
}

// Chats has the operations on the work that is delegated to server-side agents.
type Chats struct {
	// Create heeds a draft's Project only from an admin. A local client's own takes its place.
	Create    Op[chat.Draft, chat.Chat]
	List      Op[chat.Filter, chat.List]
	Get       Op[ChatID, chat.Chat]
	Await     Op[AwaitChat, chat.Chat]
	Messages  Op[MessageQuery, chat.Page]
	Follow    Op[FollowChat, FollowedChat]
	File      Op[ChatFile, []byte]
	Send      Op[ChatMessage, chat.Receipt]
	Interrupt Op[ChatID, chat.Chat]
	Archive   Op[ChatID, chat.Chat]
	Unarchive Op[ChatID, chat.Chat]
	SetLimits Op[ChatLimits, chat.Chat]
	Withdraw  Op[QueuedMessage, chat.Chat]
	SetModel  Op[ChatModel, chat.Chat]
	Diff      Op[ChatID, chat.Work]
	// Push is for the owner in person, because it uses their credential.
	Push Op[ChatPush, workspace.Pushed]
	// Servers gives those that the chat's agent has.
	Servers Op[ChatID, []gateway.Status]
}

func chatTool(name string) Tool { return Tool{Group: "chats", Name: name} }

func declareChats(s *Set) (ops Chats) {
	chats := s.services.Chats
	ops.Create = declare(s, Spec{Name: "create a chat", Right: access.Use, Tool: chatTool("create_chat")},
		func(ctx context.Context, c Caller, draft chat.Draft) (chat.Chat, error) {
			if draft.Project == "" || !access.Can(c.Identity, access.Use, access.LocalFiles{}) {
				draft.Project = c.OwnProject()
			}
			return chats.Create(ctx, c.Identity, draft)
		})
	ops.List = declare(s, Spec{Name: "list chats", Right: access.Read, Tool: chatTool("list_chats")},
		func(ctx context.Context, c Caller, filter chat.Filter) (chat.List, error) {
			return chats.List(ctx, c.Identity, filter)
		})
	ops.Get = declare(s, Spec{Name: "describe a chat", Right: access.Read, Tool: chatTool("get_chat")},
		func(ctx context.Context, c Caller, in ChatID) (chat.Chat, error) {
			return chats.Get(ctx, c.Identity, in.ID)
		})
	ops.Await = declare(s, Spec{Name: "wait for a chat", Right: access.Read, Tool: chatTool("await_chat")}, s.awaitChat)
	ops.Messages = declare(s, Spec{Name: "read a chat", Right: access.Read, Tool: chatTool("get_chat_messages")},
		func(ctx context.Context, c Caller, in MessageQuery) (chat.Page, error) {
			return chats.Messages(ctx, c.Identity, in.ID, chat.PageRequest{Limit: in.Limit, BeforeID: in.BeforeID, IncludeTools: in.IncludeTools})
		})
	ops.Follow = declare(s, Spec{Name: "follow a chat", Right: access.Read, Tool: chatTool("get_chat_messages")},
		func(ctx context.Context, c Caller, in FollowChat) (FollowedChat, error) {
			status, err := chats.Get(ctx, c.Identity, in.ID)
			events := func(ctx context.Context) iter.Seq2[chat.Event, error] {
				return chats.Follow(ctx, c.Identity, in.ID, in.AfterID)
			}
			return FollowedChat{Chat: status, Events: events}, err
		})
	ops.File = declare(s, Spec{Name: "download a chat's file", Right: access.Read, Tool: chatTool("get_chat")},
		func(ctx context.Context, c Caller, in ChatFile) ([]byte, error) {
			return chats.File(ctx, c.Identity, in.ID, in.Name)
		})
	ops.Send = declare(s, Spec{Name: "send a chat a message", Right: access.Use, Tool: chatTool("send_chat_message")},
		func(ctx context.Context, c Caller, in ChatMessage) (chat.Receipt, error) {
			return chats.Send(ctx, c.Identity, in.ID, in.Text, in.BusyBehavior)
		})
	ops.Interrupt = declare(s, Spec{Name: "interrupt a chat", Right: access.Use, Tool: chatTool("interrupt_chat")},
		func(ctx context.Context, c Caller, in ChatID) (chat.Chat, error) {
			return chats.Interrupt(ctx, c.Identity, in.ID)
		})
	ops.Archive = declare(s, Spec{Name: "archive a chat", Right: access.Use, Tool: chatTool("archive_chat")},
		func(ctx context.Context, c Caller, in ChatID) (chat.Chat, error) {
			return chats.SetArchived(ctx, c.Identity, in.ID, true)
		})
	ops.Unarchive = declare(s, Spec{Name: "unarchive a chat", Right: access.Use, Tool: chatTool("archive_chat")},
		func(ctx context.Context, c Caller, in ChatID) (chat.Chat, error) {
			return chats.SetArchived(ctx, c.Identity, in.ID, false)
		})
	ops.SetLimits = declare(s, Spec{Name: "change a chat's limits", Right: access.Own},
		func(ctx context.Context, c Caller, in ChatLimits) (chat.Chat, error) {
			return chats.SetLimits(ctx, c.Identity, in.ID, in.Limits)
		})
	ops.Withdraw = declare(s, Spec{Name: "withdraw a queued message", Right: access.Use, Tool: chatTool("send_chat_message")},
		func(ctx context.Context, c Caller, in QueuedMessage) (chat.Chat, error) {
			return chats.Withdraw(ctx, c.Identity, in.ID, in.MessageID)
		})
	ops.SetModel = declare(s, Spec{Name: "change a chat's model", Right: access.Own},
		func(ctx context.Context, c Caller, in ChatModel) (chat.Chat, error) {
			return chats.SetModel(ctx, c.Identity, in.ID, in.ModelConfigID)
		})
	ops.Diff = declare(s, Spec{Name: "diff a chat", Right: access.Read, Tool: chatTool("get_chat")},
		func(ctx context.Context, c Caller, in ChatID) (chat.Work, error) {
			return chats.Work(ctx, c.Identity, in.ID, func(workspaceID string) (workspace.Diff, error) {
				return s.Files.Diff.Read(ctx, c, DiffFiles{InWorkspace: InWorkspace{Workspace: workspaceID}})
			})
		})
	ops.Push = declare(s, Spec{Name: "push a chat's work", Right: access.Own},
		func(ctx context.Context, c Caller, in ChatPush) (workspace.Pushed, error) {
			return chats.Push(ctx, c.Identity, in.ID, in.Push)
		})
	ops.Servers = declare(s, Spec{Name: "list a chat's servers", Right: access.Read, Tool: gatewayTool("list_servers"), Binding: access.BoundByName},
		func(ctx context.Context, c Caller, in ChatID) ([]gateway.Status, error) {
			agent, err := chats.Caller(ctx, c.Identity, in.ID)
			if err != nil {
				return nil, err
			}
			return s.services.Gateway.View(agent).Statuses(), nil
		})
	return ops
}

func (s *Set) awaitChat(ctx context.Context, c Caller, in AwaitChat) (chat.Chat, error) {
	deadline := time.Now().Add(cmp.Or(time.Duration(in.WaitSecs)*time.Second, defaultWait))
	for {
		status, err := s.services.Chats.Await(ctx, c.Identity, in.ID, min(time.Until(deadline), waitProgressEvery))
		if err != nil || !status.Working() || !time.Now().Before(deadline) {
			return status, err
		}
		if c.Progress != nil {
			c.Progress("The chat is still running.")
		}
	}
}
