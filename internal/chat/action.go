package chat

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/patchbay/patchbay/internal/base/patch"
	"github.com/patchbay/patchbay/internal/base/textfile"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat/acp"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/workspace"
)

// An Action says what a call does, in the terms in which people are shown it.
type Action struct {
	// Kind is read, edit, delete, move, search, execute, think, fetch, switch_mode or other.
	Kind  string `json:"kind"`
	Title string `json:"title,omitempty"`
	// Command is the line that a shell runs. ExitCode is set once that has ended, if it is known.
	Command  string `json:"command,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
	// Diff is a patch of the edits. Its line numbers may count from the start of what was replaced.
	Diff string `json:"diff,omitempty"`
}

// actionOf describes a call of a coding agent, with paths relative to its workspace.
func actionOf(call acp.Call, dir string) *Action {
	action := &Action{
		Kind:     headline(call.Kind, 20),
		Title:    headline(strings.NewReplacer(dir+"/", "", strings.TrimPrefix(dir, "/")+"/", "").Replace(call.Title), 300),
		Command:  clip(call.Command, maxResultBytes),
		ExitCode: call.ExitCode,
	}
	var diff strings.Builder
	for _, edit := range call.Edits {
		if diff.Len() < maxResultBytes {
			diff.WriteString(patch.Between(strings.TrimPrefix(edit.Path, dir+"/"), edit.Before, edit.After))
		}
	}
	action.Diff = textfile.Clip(diff.String(), maxResultBytes)
	return action
}

// A ToolUse is a call together with its result.
type ToolUse struct {
	llm.Call
	Action
	// Output is the result's text, and of a command only what it printed.
	Output          string
	IsDone, IsError bool
}

// ToolUses pairs the calls in consecutive messages with their results, and returns
// them by the id of the message that made them. A model may use a call's id again,
// so a result belongs to the latest call with its id that has none yet.
func ToolUses(messages []Message) map[int64][]ToolUse {
	uses := map[int64][]ToolUse{}
	open := map[string][]*ToolUse{}
	for _, m := range messages {
		if len(m.ToolCalls) > 0 {
			uses[m.ID] = make([]ToolUse, len(m.ToolCalls))
		}
		for i, call := range slices.Backward(m.ToolCalls) {
			use := &uses[m.ID][i]
			*use = ToolUse{Call: call, Action: *cmp.Or(m.Action, describeLoopCall(call))}
			open[call.ID] = append(open[call.ID], use)
		}
		if waiting := open[m.ToolCallID]; m.Role == RoleTool && len(waiting) > 0 {
			waiting[len(waiting)-1].finish(m)
			open[m.ToolCallID] = waiting[:len(waiting)-1]
		}
	}
	return uses
}

func (u *ToolUse) finish(result Message) {
	u.IsDone, u.IsError, u.Output = true, result.IsError, result.Text
	if result.Action != nil {
		u.Action = *result.Action
	}
	var exec workspace.Result
	if u.Name == "workspace_exec" && result.Action == nil && json.Unmarshal([]byte(result.Text), &exec) == nil && exec.ProcessID != "" {
		u.Output, u.ExitCode = exec.Output, exec.ExitCode
	}
}

// describeLoopCall describes a call of Patchbay's own loop by the tool's name and arguments.
func describeLoopCall(call llm.Call) *Action {
	args, _ := call.Object()
	arg := func(name string) string { return wire.String(wire.Get(args, name)) }
	switch call.Name {
	case "workspace_exec":
		return &Action{Kind: "execute", Command: arg("command")}
	case "workspace_edit_file":
		return &Action{Kind: "edit", Title: "Edit " + arg("path"), Diff: patch.Between(arg("path"), arg("old_text"), arg("new_text"))}
	case "workspace_write_file":
		action := &Action{Kind: "edit", Title: "Write " + arg("path")}
		if arg("encoding") != "base64" {
			action.Diff = patch.Between(arg("path"), "", textfile.Clip(arg("content"), maxResultBytes))
		}
		return action
	case "workspace_read_file":
		return &Action{Kind: "read", Title: "Read " + arg("path")}
	case "workspace_ls":
		return &Action{Kind: "read", Title: "List " + cmp.Or(arg("path"), ".")}
	case "workspace_grep":
		return &Action{Kind: "search", Title: "Search for " + arg("pattern")}
	case "workspace_glob":
		return &Action{Kind: "search", Title: "Find " + arg("pattern")}
	}
	return &Action{Kind: "other"}
}
