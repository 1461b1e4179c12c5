package chat

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"github.com/patchbay/patchbay/internal/store"
)

const (
	maxFileBytes = 8 << 20
	maxFiles     = 20
)

// attachTool is the one tool that acts on the chat itself.
const (
	attachTool        = "attach_file"
	attachDescription = "Attach a file from your workspace, such as a report or a screenshot, for the user to download. Your diff is attached for you."
	attachSchema      = `{"type":"object","properties":{"path":{"type":"string","description":"relative to the workspace"}},"required":["path"]}`
)

func hasFile(c store.Chat, name string) bool {
	return slices.ContainsFunc(c.Files, func(f store.ChatFile) bool { return f.Name == name })
}

type attachment struct {
	name    string
	content []byte
}

func (t *loopTurn) attachFile(ctx context.Context, args []byte) (Result, attachment) {
	var in struct{ Path string }
	if json.Unmarshal(args, &in) != nil || in.Path == "" {
		return failure("path is required, as a string."), attachment{}
	}
	name := headline(path.Base(in.Path), 200)
	known := hasFile(t.chat, name)
	switch {
	case t.chat.WorkspaceID == "":
		return failure("This chat has no workspace yet, and so no files."), attachment{}
	case name == diffFile || name == startFile:
		return failure("The name %s is taken by your diff; rename the file.", name), attachment{}
	case !known && len(t.chat.Files) >= maxFiles:
		return failure("A chat can attach at most %d files; put the rest in an archive.", maxFiles), attachment{}
	}
	content, err := t.Workspaces.ReadFile(ctx, t.chat, in.Path, maxFileBytes)
	if err != nil {
		return failure("%v", err), attachment{}
	}
	if len(content) == 0 {
		return failure("%s is empty.", in.Path), attachment{}
	}
	return Result{Text: fmt.Sprintf("Attached %s (%d bytes).", name, len(content))}, attachment{name: name, content: content}
}
