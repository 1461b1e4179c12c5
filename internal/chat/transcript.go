package chat

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/store"
)

// The roles of messages. The model never reads a notice, and people are never
// shown the last two.
const (
	RoleUser      = "user"
	RoleAssistant = "assistant"
	RoleNotice    = "notice"
	RoleTool      = "tool"

	// roleSystem holds the system prompt, which applies until the next such message.
	roleSystem = "system"
	// roleSummary replaces, for the model, everything that came before it.
	roleSummary = "summary"
)

// A Message is an entry of a transcript, as people see it.
type Message struct {
	ID        int64     `json:"id"`
	Role      string    `json:"role"`
	CreatedAt time.Time `json:"created_at"`
	Text      string    `json:"text"`

	// StopDetails say why the model declined to go on.
	StopDetails *llm.StopDetails `json:"stop_details,omitempty"`

	// The rest is given only along with tool calls.
	Thinking   string     `json:"thinking,omitempty"`
	ToolCalls  []llm.Call `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	ToolName   string     `json:"tool_name,omitempty"`
	IsError    bool       `json:"is_error,omitzero"`
	// Plan is a coding agent's whole plan, as it then stood.
	Plan []PlanStep `json:"plan,omitempty"`
	// Action describes a coding agent's call, as far as that was known when it began or ended.
	Action *Action `json:"action,omitempty"`
}

// A PlanStep is one item of a plan.
type PlanStep = acp.Step

// detail is what a stored message holds beside its text.
type detail struct {
	Calls       []llm.Call       `json:"calls,omitempty"`
	Native      *llm.Native      `json:"native,omitempty"`
	Thinking    string           `json:"thinking,omitempty"`
	StopDetails *llm.StopDetails `json:"stop_details,omitempty"`
	// Tokens is the provider's count of the conversation up to this reply.
	Tokens int64 `json:"tokens,omitzero"`

	CallID  string      `json:"call_id,omitempty"`
	Tool    string      `json:"tool,omitempty"`
	IsError bool        `json:"is_error,omitzero"`
	Images  []llm.Image `json:"images,omitempty"`

	Plan   []PlanStep `json:"plan,omitempty"`
	Action *Action    `json:"action,omitempty"`

	// A system message pins this workspace's context at this hash.
	Workspace string `json:"workspace,omitempty"`
	Context   string `json:"context,omitempty"`
}

func (d detail) encode() json.RawMessage {
	data, _ := json.Marshal(d) // Strings, numbers and parsed JSON always encode.
	return data
}

// An entry is a stored message with its detail decoded.
type entry struct {
	store.ChatMessage
	detail
}

func decodeEntry(m store.ChatMessage) entry {
	e := entry{ChatMessage: m}
	_ = json.Unmarshal(m.Detail, &e.detail) // Either encode wrote it, or it is empty.
	return e
}

func (e entry) view(tools bool) Message {
	m := Message{ID: e.ID, Role: e.Role, CreatedAt: e.CreatedAt, Text: e.Text, StopDetails: e.StopDetails}
	if tools {
		m.Thinking, m.Plan, m.Action = e.Thinking, e.Plan, e.Action
		m.ToolCalls, m.ToolCallID, m.ToolName, m.IsError = e.Calls, e.CallID, e.Tool, e.IsError
	}
	return m
}

// A history is a transcript since its last compaction.
type history []entry

// last returns the newest entry of a role, or a zero one.
func (h history) last(role string) entry {
	for _, e := range slices.Backward(h) {
		if e.Role == role {
			return e
		}
	}
	return entry{}
}

// lastReply returns the last text that the agent has written since the user's last message.
func (h history) lastReply() string {
	for _, e := range slices.Backward(h) {
		if e.Role == RoleUser {
			break
		} else if e.Role == RoleAssistant && e.Text != "" {
			return e.Text
		}
	}
	return ""
}

// endsWithFinalReply reports whether the model has answered the last message and
// called no tool. A worker may have died between that reply and the turn's end.
func (h history) endsWithFinalReply() bool {
	reply := h.last(RoleAssistant)
	return reply.Calls == nil && reply.ID > h.last(RoleUser).ID
}

// unanswered returns the calls of this turn that have no result yet, oldest first.
func (h history) unanswered() (calls []llm.Call) {
	asked := h.last(RoleUser).ID
	for _, e := range h {
		if e.ID < asked {
			continue
		}
		calls = append(calls, e.Calls...)
		if i := slices.IndexFunc(calls, func(call llm.Call) bool { return call.ID == e.CallID }); i >= 0 && e.Role == RoleTool {
			calls = slices.Delete(calls, i, i+1)
		}
	}
	return calls
}

// splitUnsent separates the user's messages at the end that come after the id sent from what precedes them.
func (h history) splitUnsent(sent int64) (earlier, unsent history) {
	sent = max(sent, h.last(RoleAssistant).ID)
	for _, e := range h {
		if e.Role == RoleUser && e.ID > sent {
			unsent = append(unsent, e)
		} else {
			earlier = append(earlier, e)
		}
	}
	return earlier, unsent
}

// messages is the conversation for the model, with the images from one id on, and the reasoning from another.
func (h history) messages(imagesFrom, reasoningFrom int64) []llm.Message {
	messages := make([]llm.Message, 0, len(h))
	for _, e := range h {
		switch e.Role {
		case RoleUser, roleSummary:
			messages = append(messages, llm.Message{Role: llm.User, Text: e.Text})
		case RoleAssistant:
			m := llm.Message{Role: llm.Assistant, Text: e.Text, Calls: e.Calls}
			if e.ID >= reasoningFrom {
				m.Native = e.Native
			}
			messages = append(messages, m)
		case RoleTool:
			m := llm.Message{Role: llm.ToolResult, Text: e.Text, Images: e.Images, CallID: e.CallID, IsError: e.IsError}
			if e.ID < imagesFrom {
				m = withoutImages(m)
			}
			messages = append(messages, m)
		}
	}
	return messages
}

func withoutImages(m llm.Message) llm.Message {
	if m.Images != nil {
		m.Text, m.Images = m.Text+"\n[The images cannot be shown to you.]", nil
	}
	return m
}

// tokensPerImage is about what providers charge for a full screen.
const tokensPerImage = 1600

// tokens estimates the size of the next request: the provider's last count
// plus what came after it or, if it gave none, all of it plus the prefix.
func (h history) tokens(prefixBytes int) int {
	size := 0
	for _, e := range slices.Backward(h) {
		if e.Tokens > 0 {
			return int(e.Tokens) + size/llm.BytesPerToken
		}
		size += e.size()
	}
	return (size + prefixBytes) / llm.BytesPerToken
}

// size returns the number of bytes that an entry adds to the conversation.
func (e entry) size() int {
	if e.Role == roleSystem || e.Role == RoleNotice {
		return 0
	}
	size := len(e.Text) + len(e.Images)*tokensPerImage*llm.BytesPerToken
	for _, call := range e.Calls {
		size += len(call.Name) + len(call.Arguments)
	}
	return size
}

// plainText writes the conversation as text of about limit bytes at most.
func (h history) plainText(limit int) string {
	var b strings.Builder
	each := max(limit/max(len(h), 1), 400)
	for _, m := range h.messages(0, 0) {
		if m.Role == llm.User {
			fmt.Fprintf(&b, "[user] %s\n", clip(m.Text, limit/4))
			continue
		}
		fmt.Fprintf(&b, "[%s] %s\n", m.Role, clip(m.Text, each))
		for _, call := range m.Calls {
			fmt.Fprintf(&b, "[call] %s %s\n", call.Name, clip(call.Arguments, each))
		}
	}
	return clip(b.String(), limit)
}

// clip keeps the head and the tail of a text that is over limit bytes.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head := textfile.Clip(text, limit/2)
	tail := text[len(textfile.Clip(text, len(text)-limit/2)):]
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", head, len(text)-len(head)-len(tail), tail)
}
