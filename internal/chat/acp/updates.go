package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/patchbay/patchbay/internal/base/wire"
)

const (
	// maxOpenCalls bounds the calls that an agent has begun and not ended. More are ignored.
	maxOpenCalls = 256
	// maxOutputBytes bounds what is kept of a command's output while it runs.
	maxOutputBytes = 1 << 20
)

// A Step is one item of an agent's plan.
type Step struct {
	Content string `json:"content"`
	// Status is pending, in_progress or completed.
	Status string `json:"status"`
}

// A Call is an agent's use of a tool, as far as it has been reported.
type Call struct {
	ID, Name, Title string
	// Kind is read, edit, delete, move, search, execute, think, fetch, switch_mode or other.
	Kind string
	// Input is a JSON object, or empty.
	Input string
	// Command is the line that a shell runs.
	Command string
	Edits   []Edit

	Output   string
	ExitCode *int
	Failed   bool
}

// An Edit replaces a text in a file, which may be the whole of it.
type Edit struct {
	Path   string `json:"path"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// An openCall is a call whose updates are still arriving.
type openCall struct {
	id, name, title string
	kind            sdk.ToolKind
	status          sdk.ToolCallStatus
	input, output   wire.Raw
	content         []sdk.ToolCallContent
	// terminal is what a command has printed, and exitCode how it ended.
	terminal  strings.Builder
	exitCode  *int
	isStarted bool
}

// update handles the parameters of a session/update.
func (c *Client) update(params wire.Raw) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isPrompting {
		return
	}
	raw := wire.Get(params, "update")
	switch kind := wire.String(wire.Get(raw, "sessionUpdate")); kind {
	case "agent_message_chunk":
		c.observer.Said(wire.String(wire.Get(raw, "messageId")), blockText(wire.Get(raw, "content")))
	case "agent_thought_chunk":
		c.observer.Thought(blockText(wire.Get(raw, "content")))
	case "notice":
		text := wire.String(wire.Get(raw, "title"))
		if description := wire.String(wire.Get(raw, "description")); description != "" {
			text = strings.TrimSuffix(text, ".") + ". " + description
		}
		c.observer.Notified(text)
	case "plan":
		c.reportPlan(wire.Get(raw, "entries"))
	case "tool_call", "tool_call_update":
		if call := c.merge(raw, kind == "tool_call"); call != nil {
			c.report(call)
		}
	}
}

func (c *Client) reportPlan(entries wire.Raw) {
	var steps []Step
	if json.Unmarshal(entries, &steps) == nil && len(steps) > 0 {
		c.observer.Planned(steps)
	}
}

// blockText returns what people can read of a content block.
func blockText(block wire.Raw) string {
	text := func(path ...string) string { return wire.String(wire.Get(block, path...)) }
	switch kind := text("type"); kind {
	case "text", "":
		return text("text")
	case "resource_link":
		return text("uri")
	default:
		return cmp.Or(text("resource", "text"), "["+kind+"]")
	}
}

// merge applies an update to its call. It returns nil for one that is not open, unless mayOpen is set.
func (c *Client) merge(raw wire.Raw, mayOpen bool) *openCall {
	var u sdk.ToolCallUpdate
	if json.Unmarshal(raw, &u) != nil {
		return nil
	}
	call := c.calls[string(u.ToolCallId)]
	if call == nil && (!mayOpen || len(c.calls) >= maxOpenCalls) {
		return nil
	} else if call == nil {
		call = &openCall{id: string(u.ToolCallId)}
		c.calls[call.id] = call
	}
	setFrom(u.Name, &call.name)
	setFrom(u.Title, &call.title)
	setFrom(u.Kind, &call.kind)
	setFrom(u.Status, &call.status)
	setFrom(u.Content, &call.content)
	if input, ok := u.RawInput.Value(); ok {
		call.input = wire.Raw(input)
	}
	if output, ok := u.RawOutput.Value(); ok {
		call.output = wire.Raw(output)
	}
	// Before a call has arguments, OpenCode gives the tool's name as its title.
	if call.name == "" && !call.isStarted && call.status == sdk.ToolCallStatusPending && !strings.Contains(call.title, " ") {
		call.name = call.title
	}

	meta := wire.Get(raw, "_meta")
	for _, name := range []string{"terminal_output", "terminal_output_delta"} {
		if call.terminal.Len() < maxOutputBytes {
			call.terminal.WriteString(wire.String(wire.Get(meta, name, "data")))
		}
	}
	codes := []wire.Raw{wire.Get(meta, "terminal_exit", "exit_code"), wire.Get(call.output, "exit_code"), wire.Get(call.output, "metadata", "exit")}
	for _, raw := range codes {
		if code, ok := wire.ParseInt(raw); ok {
			call.exitCode = new(int(code))
		}
	}
	return call
}

func setFrom[T any](update sdk.Patch[T], field *T) {
	if value, ok := update.Value(); ok {
		*field = value
	}
}

// report tells the observer of a call once its arguments are known, and again once it has ended.
func (c *Client) report(call *openCall) {
	hasEnded := call.status == sdk.ToolCallStatusCompleted || call.status == sdk.ToolCallStatusFailed
	if hasEnded {
		delete(c.calls, call.id)
	}
	// OpenCode's plan is a call of its tool todowrite.
	if todos := wire.Get(call.input, "todos"); todos.Kind() == '[' && !call.isStarted && strings.EqualFold(call.name, "todowrite") {
		if hasEnded {
			c.reportPlan(todos)
		}
		return
	}
	hasArguments := len(wire.Split(call.input)) > 0 && (call.kind != sdk.ToolKindExecute || call.command() != "")
	if hasEnded || hasArguments || call.status == sdk.ToolCallStatusInProgress {
		c.start(call)
	}
	if hasEnded {
		c.observer.Finished(call.describe())
	}
}

func (c *Client) start(call *openCall) {
	if !call.isStarted {
		call.isStarted = true
		c.observer.Started(call.describe())
	}
}

// askPermission has a request for permission decided.
func (c *Client) askPermission(ctx context.Context, raw wire.Raw) Permission {
	call, ok := c.beginPermit(raw)
	if !ok {
		return Undecided
	}
	defer c.permitting.Done()
	return c.permit(ctx, call)
}

// beginPermit returns all that is known of the call that a request for permission
// is about, and counts the request in permitting. It refuses one outside a prompt.
func (c *Client) beginPermit(raw wire.Raw) (_ Call, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isPrompting || c.hasEnded {
		return Call{}, false
	}
	// A call that only the request mentions may never be mentioned again, and would stay open in the transcript.
	_, isKnown := c.calls[wire.String(wire.Get(raw, "toolCallId"))]
	call := c.merge(raw, true)
	if call == nil {
		return Call{}, false
	}
	if isKnown {
		c.start(call)
	}
	c.permitting.Add(1)
	return call.describe(), true
}

// command returns the line that a call gives to a shell, or "".
func (call *openCall) command() string {
	if call.kind != sdk.ToolKindExecute {
		return ""
	}
	command := wire.Get(call.input, "command")
	words := []string{wire.String(command), wire.String(wire.Get(call.input, "cmd"))}
	for word := range wire.Elements(command) {
		words = append(words, wire.String(word))
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

func (call *openCall) describe() Call {
	out := Call{
		ID:       call.id,
		Name:     cmp.Or(call.name, string(call.kind), string(sdk.ToolKindOther)),
		Title:    call.title,
		Kind:     cmp.Or(string(call.kind), string(sdk.ToolKindOther)),
		Command:  call.command(),
		ExitCode: call.exitCode,
		Failed:   call.status == sdk.ToolCallStatusFailed,
	}
	if call.input.Kind() == '{' {
		out.Input = string(call.input)
	}
	// Codex reports a call of an MCP tool as a command, with the tool in its input.
	if tool := wire.String(wire.Get(call.input, "tool")); tool != "" && out.Command == "" && wire.Present(wire.Get(call.input, "server")) {
		out.Name, out.Kind, out.Input = tool, string(sdk.ToolKindOther), string(wire.Get(call.input, "arguments"))
	}
	var texts []string
	for _, content := range call.content {
		if diff := content.Diff; diff != nil {
			out.Edits = append(out.Edits, Edit{Path: diff.Path, Before: *cmp.Or(diff.OldText, new("")), After: diff.NewText})
		} else if content.Content != nil && content.Content.Content.Text != nil {
			texts = append(texts, content.Content.Content.Text.Text)
		}
	}
	out.Output = cmp.Or(call.terminal.String(), wire.String(call.output), strings.Join(texts, "\n"), rawOutputText(call.output))
	return out
}

// rawOutputText finds the text in a call's output, whose shape the protocol leaves to the agent.
func rawOutputText(output wire.Raw) string {
	var texts []string
	for block := range wire.Elements(wire.Get(output, "result", "content")) {
		texts = append(texts, blockText(block))
	}
	for _, path := range [][]string{{"formatted_output"}, {"output"}, {"error"}, {"error", "message"}} {
		if text := wire.Get(output, path...); text.Kind() == '"' {
			texts = append(texts, wire.String(text))
		}
	}
	if texts == nil && wire.Present(output) {
		return string(output)
	}
	return strings.Join(texts, "\n")
}
