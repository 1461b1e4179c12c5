package chat

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/base/wire"
	"github.com/patchbay/patchbay/internal/chat/llm"
	"github.com/patchbay/patchbay/internal/gateway"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/upstream"
	"github.com/patchbay/patchbay/internal/workspace"
)

const (
	// maxListed is the most tools that a model is offered. OpenAI refuses over 128.
	maxListed = 100
	// maxImages is the most images of one result that a model is shown.
	maxImages = 4
	// connectWait is how long a turn waits for its workspace's servers.
	connectWait = 15 * time.Second
)

// GatewayTools gives chats the gateway's tools, by the path that every call takes.
type GatewayTools struct {
	DB      *store.DB
	Gateway *gateway.Gateway
	Auth    *auth.Service
}

// callerOf reads the owner afresh, so that a change of role applies at once.
func callerOf(ctx context.Context, db *store.DB, c store.Chat) (*gateway.Caller, error) {
	owner, err := db.User(ctx, c.OwnerID)
	if owner.Disabled {
		err = auth.DisabledError(owner)
	}
	c.Scope.Workspace = c.WorkspaceID
	return &gateway.Caller{Identity: auth.Delegate(owner, c.Scope), Project: c.Project, MayClone: true, Client: upstream.Client{ID: c.ID}}, err
}

// Caller returns who one of the user's chats is to the gateway.
func (s *Service) Caller(ctx context.Context, who *auth.Identity, id string) (*gateway.Caller, error) {
	c, err := s.load(ctx, who, id)
	if err != nil {
		return nil, err
	}
	return callerOf(ctx, s.DB, c)
}

// List offers upstream tools directly while they are few, and else by search.
func (t GatewayTools) List(ctx context.Context, c store.Chat) ([]llm.Tool, string, error) {
	caller, err := callerOf(ctx, t.DB, c)
	if err != nil {
		return nil, "", err
	}
	t.awaitProject(ctx, c)
	view := t.Gateway.Discover(ctx, caller)
	var builtin, search, others []*catalog.Entry
	for s, e := range view.Entries(catalog.Tool) {
		switch {
		case !s.IsBuiltin():
			others = append(others, e)
		case slices.Contains(gateway.Finders, e.Name):
			search = append(search, e)
		case isUsefulTo(c, e.Name):
			builtin = append(builtin, e)
		}
	}
	caller.Route.Mode = gateway.ModeAll
	if len(builtin)+len(others) > maxListed && view.Has("search_tools") {
		others, caller.Route.Mode = search, gateway.ModeSearch
	}
	if len(builtin)+len(others) > maxListed {
		return nil, "", fault.Exhausted.Errorf("this chat may use %d tools, and more than %d need search_tools; "+
			"allow it, or give the chat a profile with fewer", len(builtin)+len(others), maxListed)
	}
	var tools []llm.Tool
	for _, e := range append(builtin, others...) {
		tools = append(tools, llm.NewTool(e.Exposed, e.Description(), wire.Get(e.Raw, "inputSchema")))
	}
	room := math.MaxInt // No client stands between a chat and its model to cut them.
	if caller.Route.Mode == gateway.ModeSearch {
		room = searchInstructionsSize
	}
	return tools, t.Gateway.View(caller).Instructions("", room), nil
}

// searchInstructionsSize bounds the servers' instructions for a chat that has too many tools to list.
const searchInstructionsSize = 8 << 10

// awaitProject waits for the first tools of the servers in a chat's workspace,
// which may have only just started. A turn keeps the tools that it begins with.
func (t GatewayTools) awaitProject(ctx context.Context, c store.Chat) {
	t.awaitServers(ctx, c, connectWait, func(servers []*catalog.Server) bool {
		return !slices.ContainsFunc(servers, func(s *catalog.Server) bool { return s.State == catalog.Connecting && s.Offer == catalog.Unknown })
	})
}

func (t GatewayTools) awaitServers(ctx context.Context, c store.Chat, timeout time.Duration, ready func([]*catalog.Server) bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for range t.Gateway.Changed().Changes(ctx, 10*time.Millisecond) {
		if ready(slices.Collect(maps.Values(t.Gateway.ProjectServers(c.OwnerID, c.WorkspaceID)))) {
			return
		}
	}
}

// isUsefulTo reports whether a chat is offered a built-in tool. Those that could only distract it or fail are left out.
func isUsefulTo(c store.Chat, tool string) bool {
	switch tool {
	case "get_authenticated_user", "list_organizations", "add_server", "stop_workspace", "delete_workspace", "archive_chat":
		return false
	case "list_templates", "get_template", "list_workspaces", "create_workspace":
		return c.WorkspaceID == ""
	}
	return c.ParentID == "" || !strings.Contains(tool, "_chat")
}

// Call runs a tool, first making a workspace if the tool needs one.
func (t GatewayTools) Call(ctx context.Context, c store.Chat, name string, args []byte, parked func(string)) Result {
	var made CreatedWorkspace
	if c.WorkspaceID == "" && strings.HasPrefix(name, "workspace_") && !strings.Contains(name, "__") && wire.String(wire.Get(args, "workspace")) == "" {
		created := t.createWorkspace(ctx, c, parked)
		if created.IsError {
			return created
		}
		made, c.WorkspaceID = created.Workspace, created.Workspace.ID
	}
	out, structured := t.call(ctx, c, name, args, parked)
	out.Workspace = made
	if name == "create_workspace" && !out.IsError {
		out.Workspace = CreatedWorkspace{ID: wire.String(wire.Get(structured, "id")), LacksChanges: wire.Present(wire.Get(structured, "left_behind"))}
	}
	return out
}

// createWorkspace makes a clone of a chat's project, or else an empty workspace.
func (t GatewayTools) createWorkspace(ctx context.Context, c store.Chat, parked func(string)) Result {
	request := `{"template":"scratch"}`
	if workspace.GitRoot(c.Project) != "" {
		request = `{"template":"git","parameters":{"repo":"."}}`
	}
	return t.Call(ctx, c, "create_workspace", []byte(request), parked)
}

func (t GatewayTools) call(ctx context.Context, c store.Chat, name string, args wire.Raw, parked func(string)) (out Result, structured wire.Raw) {
	caller, err := t.lastingCallerOf(ctx, c)
	// On stdio a message is one line, and models indent.
	if err := cmp.Or(err, args.Compact()); err != nil {
		return failure("The call was not run: %v", err), nil
	}
	caller.Parked, caller.Denied = parked, func() { out.Refused = true }
	result, err := t.Gateway.CallTool(ctx, caller, name, args)
	out.Text, out.Images = renderResult(result)
	out.IsError = wire.IsTrue(result.Get("isError"))
	if err != nil {
		out.Text, out.IsError = err.Error(), true
	}
	return out, result.Get("structuredContent")
}

// renderResult turns a tool's result into what a model can read.
func renderResult(result wire.Object) (string, []llm.Image) {
	var parts []string
	var images []llm.Image
	for block := range wire.Elements(result.Get("content")) {
		text := func(path ...string) string { return wire.String(wire.Get(block, path...)) }
		image := llm.Image{MediaType: cmp.Or(text("mimeType"), text("resource", "mimeType")), Data: cmp.Or(text("data"), text("resource", "blob"))}
		switch kind := text("type"); {
		case kind == "text":
			parts = append(parts, text("text"))
		case kind == "resource_link":
			parts = append(parts, fmt.Sprintf("[link to %s]", text("uri")))
		case text("resource", "text") != "":
			parts = append(parts, text("resource", "text"))
		case image.Portable() && len(images) < maxImages:
			parts, images = append(parts, "[image]"), append(images, image)
		default:
			parts = append(parts, fmt.Sprintf("[%s content that cannot be shown]", kind))
		}
	}
	return cmp.Or(strings.Join(parts, "\n"), string(result.Get("structuredContent"))), images
}
