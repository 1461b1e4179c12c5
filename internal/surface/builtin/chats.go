package builtin

import (
	"cmp"
	"context"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/gateway"
)

// defaultWait is inside the minute after which many clients give up on a call.
const defaultWait = 50

type chatRef struct {
	ChatID string `json:"chat_id" jsonschema:"The id that create_chat gave."`
}

type awaitChat struct {
	chatRef
	WaitSecs int `json:"wait_secs,omitempty" jsonschema:"How long to wait at most: 1 to 120, by default 50."`
}

type chatMessages struct {
	chatRef
	Limit        int   `json:"limit,omitempty" jsonschema:"1 to 200, by default 50."`
	BeforeID     int64 `json:"before_id,omitempty" jsonschema:"The next_before_id of the page before, for older messages."`
	IncludeTools bool  `json:"include_tools,omitempty" jsonschema:"Add the agent's tool calls and their results."`
}

type chatMessage struct {
	chatRef
	Text         string `json:"text"`
	BusyBehavior string `json:"busy_behavior,omitempty" jsonschema:"If the chat is busy: queue, the default, waits for its turn to end, and interrupt ends it."`
}

type modelList struct {
	ModelConfigs []chat.ModelConfig `json:"model_configs"`
}

func between(name string, least, most float64) func(*jsonschema.Schema) {
	return func(input *jsonschema.Schema) {
		input.Properties[name].Minimum, input.Properties[name].Maximum = &least, &most
	}
}

// Chats returns the tools and prompts that delegate work to server-side agents.
func Chats(g *gateway.Gateway, chats *chat.Service) gateway.Builtins {
	const group = "chats"
	return gateway.Builtins{
		tool(spec{
			group: group, name: "create_chat", title: "Delegate a task", hints: annotations{OpenWorld: true},
			description: "Hand a coding task to a server-side agent, which works on after this client has gone. Returns the new chat's status at once; its url shows the work live.",
		}, func(ctx context.Context, call *gateway.Invocation, in chat.Draft) (chat.Chat, error) {
			in.Project = call.OwnProject()
			return chats.Create(ctx, call.Identity, in)
		}),
		tool(spec{
			group: group, name: "get_chat", title: "Get a chat's status", hints: reads,
			description: "Get a chat's status, last summary, usage and files. It is running or interrupting while busy, waiting when its turn is over, requires_action when a person must approve a call, or error.",
		}, func(ctx context.Context, call *gateway.Invocation, in chatRef) (chat.Chat, error) {
			return chats.Get(ctx, call.Identity, in.ChatID)
		}),
		tool(spec{
			group: group, name: "await_chat", title: "Wait for a chat", hints: reads, refine: between("wait_secs", 1, 120),
			description: "Wait until a chat stops running, and return its status. If that is still running, the time ran out: call again.",
		}, func(ctx context.Context, call *gateway.Invocation, in awaitChat) (chat.Chat, error) {
			// Progress keeps a client's own timeout from ending a long wait.
			deadline := time.Now().Add(time.Duration(cmp.Or(in.WaitSecs, defaultWait)) * time.Second)
			for {
				c, err := chats.Await(ctx, call.Identity, in.ChatID, min(time.Until(deadline), 10*time.Second))
				if err != nil || !c.Working() || !time.Now().Before(deadline) {
					return c, err
				}
				call.Progress("The chat is still running.")
			}
		}),
		tool(spec{
			group: group, name: "list_chats", title: "List chats", hints: reads, refine: between("limit", 1, chat.MaxPage),
			description: "List your delegated chats, newest first, by label or by text that was said in them.",
		}, func(ctx context.Context, call *gateway.Invocation, in chat.Filter) (chat.List, error) {
			return chats.List(ctx, call.Identity, in)
		}),
		tool(spec{
			group: group, name: "get_chat_messages", title: "Read a chat", hints: reads, refine: between("limit", 1, chat.MaxPage),
			description: "Read the newest page of a chat's transcript, oldest message first: what the user and the agent said, and Patchbay's notices.",
		}, func(ctx context.Context, call *gateway.Invocation, in chatMessages) (chat.Page, error) {
			return chats.Messages(ctx, call.Identity, in.ChatID, chat.PageRequest{Limit: in.Limit, BeforeID: in.BeforeID, IncludeTools: in.IncludeTools})
		}),
		tool(spec{
			group: group, name: "send_chat_message", title: "Send a chat a message", hints: annotations{OpenWorld: true},
			description: "Send a follow-up message to a chat's agent, which starts a new turn.",
			refine: func(input *jsonschema.Schema) {
				input.Properties["busy_behavior"].Enum = []any{chat.BusyQueue, chat.BusyInterrupt}
			},
		}, func(ctx context.Context, call *gateway.Invocation, in chatMessage) (chat.Receipt, error) {
			return chats.Send(ctx, call.Identity, in.ChatID, in.Text, in.BusyBehavior)
		}),
		tool(spec{
			group: group, name: "interrupt_chat", title: "Interrupt a chat", hints: annotations{Idempotent: true},
			description: "Stop a chat's current turn. Its partial reply and its queued messages are kept.",
		}, func(ctx context.Context, call *gateway.Invocation, in chatRef) (chat.Chat, error) {
			return chats.Interrupt(ctx, call.Identity, in.ChatID)
		}),
		tool(spec{
			group: group, name: "archive_chat", title: "Archive a chat", hints: annotations{Idempotent: true},
			description: "Hide a chat from default lists, interrupting it if it is busy. Nothing is deleted.",
		}, func(ctx context.Context, call *gateway.Invocation, in chatRef) (chat.Chat, error) {
			return chats.SetArchived(ctx, call.Identity, in.ChatID, true)
		}),
		tool(spec{
			group: group, name: "list_chat_model_configs", title: "List models for chats", hints: reads,
			description: "List the language models that a chat can run on. An id is what create_chat takes as model_config_id.",
		}, func(ctx context.Context, _ *gateway.Invocation, _ struct{}) (modelList, error) {
			models, err := chats.Models.Usable(ctx)
			return modelList{models}, err
		}),
		delegatePrompt.builtin(g),
		checkPrompt.builtin(g),
	}
}
