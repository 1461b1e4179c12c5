package builtin

import (
	"github.com/patchbay/patchbay/internal/chat"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/operation"
)

type modelList struct {
	ModelConfigs []chat.ModelConfig `json:"model_configs"`
}

// chatTools delegate work to server-side agents.
func chatTools(all *operation.Set) gateway.Builtins {
	ops := all.Chats
	return gateway.Builtins{
		tool(ops.Create, presentation{
			title: "Delegate a task",
			description: "Hand a coding task to a server-side agent, which works on after this client has gone. " +
				"Returns the new chat's status at once; its url shows the work live.",
			hints: annotations{OpenWorld: true},
		}),
		tool(ops.Get, presentation{
			title: "Get a chat's status",
			description: "Get a chat's status, last summary, usage and files. It is running or interrupting while busy, " +
				"waiting when its turn is over (outcome is then done, question or stopped), " +
				"requires_action when a person must approve a call, or error.",
			hints: readOnly,
		}),
		tool(ops.Await, presentation{
			title:       "Wait for a chat",
			description: "Wait until a chat stops running, and return its status. If that is still running, the time ran out: call again.",
			hints:       readOnly,
			refine:      between("wait_secs", 1, 120),
		}),
		tool(ops.List, presentation{
			title:       "List chats",
			description: "List your delegated chats, newest first, by label or by text that was said in them.",
			hints:       readOnly,
			refine:      between("limit", 1, chat.MaxPage),
		}),
		tool(ops.Messages, presentation{
			title:       "Read a chat",
			description: "Read the newest page of a chat's transcript, oldest message first: what the user and the agent said, and Patchbay's notices.",
			hints:       readOnly,
			refine:      between("limit", 1, chat.MaxPage),
		}),
		tool(ops.Send, presentation{
			title:       "Send a chat a message",
			description: "Send a follow-up message to a chat's agent, which starts a new turn.",
			hints:       annotations{OpenWorld: true},
			refine:      oneOf("busy_behavior", chat.BusyQueue, chat.BusyInterrupt),
		}),
		tool(ops.Interrupt, presentation{
			title:       "Interrupt a chat",
			description: "Stop a chat's current turn. Its partial reply and its queued messages are kept.",
			hints:       annotations{Idempotent: true},
		}),
		tool(ops.Archive, presentation{
			title:       "Archive a chat",
			description: "Hide a chat from default lists, interrupting it if it is busy, and stop a workspace that it created. Nothing is deleted.",
			hints:       annotations{Idempotent: true},
		}),
		toolGiving(all.Models.Usable, presentation{
			title:       "List models for chats",
			description: "List the language models that a chat can run on. An id is what create_chat takes as model_config_id.",
			hints:       readOnly,
		}, func(models []chat.ModelConfig) modelList { return modelList{ModelConfigs: models} }),
	}
}
