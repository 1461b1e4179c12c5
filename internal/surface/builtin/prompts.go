package builtin

import (
	"context"
	"fmt"
	"strings"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

// A prompt leads a client through the chat tools.
type prompt struct {
	Name        string           `json:"name"`
	Title       string           `json:"title"`
	Description string           `json:"description"`
	Arguments   []promptArgument `json:"arguments"`

	needs []string
	// render may mention a tool beyond needs only if the caller has it.
	render func(args map[string]string, has func(tool string) bool) string
}

type promptArgument struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Required    bool   `json:"required"`
}

func (p prompt) builtin() gateway.Builtin {
	return gateway.Builtin{Kind: catalog.Prompt, Group: "chats", Definition: wire.Marshal(p), Needs: p.needs, Run: p.run}
}

func (p prompt) run(_ context.Context, invocation *gateway.Invocation) (wire.Object, error) {
	args := map[string]string{}
	for _, argument := range p.Arguments {
		value := strings.TrimSpace(wire.String(wire.Get(invocation.Arguments, argument.Name)))
		if argument.Required && value == "" {
			return nil, fault.Invalid.Errorf("missing required prompt argument: %s", argument.Name)
		}
		args[argument.Name] = value
	}
	return promptResult(p.Description, p.render(args, invocation.View.Has)), nil
}

// promptResult returns a prompt that is one message from the user.
func promptResult(description, text string) wire.Object {
	content := wire.Object{wire.Field("type", wire.Quote("text")), wire.Field("text", wire.Quote(text))}
	message := wire.Object{wire.Field("role", wire.Quote("user")), wire.Field("content", content.Raw())}
	return wire.Object{wire.Field("description", wire.Quote(description)), wire.Field("messages", wire.Array(message.Raw()))}
}

var delegatePrompt = prompt{
	Name: "agents_delegate", Title: "Delegate a task",
	Description: "Hand a coding task to a server-side agent, and see it through to the end.",
	Arguments: []promptArgument{
		{Name: "task", Description: "What the agent should do.", Required: true},
		{Name: "model_config_id", Description: "The model to use, if not the default."},
	},
	needs: []string{"create_chat", "get_chat", "get_chat_messages", "send_chat_message"},
	render: func(args map[string]string, has func(string) bool) string {
		create := "Call create_chat with the task as its prompt. " +
			"The agent sees nothing of this conversation, so add what it needs to know, such as the repository."
		if id := args["model_config_id"]; id != "" {
			create += fmt.Sprintf(" Set model_config_id to %q.", id)
		} else if has("list_chat_model_configs") {
			create += " The default model is used; if I asked for another, find its id with list_chat_model_configs."
		}
		if has("list_workspaces") {
			create += " To have it work in an existing workspace, find that with list_workspaces and pass it as workspace."
		}
		wait := `Call get_chat every so often until the status is neither "running" nor "interrupting".`
		if has("await_chat") {
			wait = `Call await_chat until the status is neither "running" nor "interrupting". get_chat gives the status without waiting.`
		}
		report := "Tell me the outcome: what changed, how it was checked, what is left, and the links to the chat and its files."
		if has("workspace_diff") {
			report += " workspace_diff shows the changes in the chat's workspace."
		}
		return "Delegate this task to a Patchbay agent, and see it through.\n\n<task>\n" + args["task"] + "\n</task>\n\n" + numbered(
			create,
			"Give me the chat's url straight away, so that I can watch.",
			wait+` If it is "requires_action", ask me to approve the call at that url, and then wait again.`,
			"Read what the agent said with get_chat_messages, and last_error if there is one.",
			"If the agent asked a question or left the task unfinished, follow up with send_chat_message, and wait again.",
			report)
	},
}

var checkPrompt = prompt{
	Name: "agents_check", Title: "Check on a chat",
	Description: "Summarise how a delegated chat is going.",
	Arguments:   []promptArgument{{Name: "chat_id", Description: "The id of the chat.", Required: true}},
	needs:       []string{"get_chat", "get_chat_messages"},
	render: func(args map[string]string, has func(string) bool) string {
		next := "Say whether it needs anything from me, such as an answer or an approval."
		if has("send_chat_message") {
			next += " If it is stuck, offer to follow up with send_chat_message."
		}
		return fmt.Sprintf("Check on the Patchbay chat %q.\n\n", args["chat_id"]) + numbered(
			"Call get_chat for its status, last_turn_summary, last_error and files.",
			"Call get_chat_messages for what was said most recently.",
			"Summarise what it has done and what it is doing now, and give me its url.",
			next)
	},
}

func numbered(steps ...string) string {
	for i, step := range steps {
		steps[i] = fmt.Sprintf("%d. %s", i+1, step)
	}
	return strings.Join(steps, "\n")
}
