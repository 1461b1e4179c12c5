package chat

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/patchbay/patchbay/internal/access/auth"
	"github.com/patchbay/patchbay/internal/gateway/catalog"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/workspace"
	"github.com/patchbay/patchbay/internal/workspace/agent"
	"github.com/patchbay/patchbay/internal/workspace/sources"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// A CreatedWorkspace is a workspace that a chat has just made. Its zero value is none.
type CreatedWorkspace struct {
	ID string
	// LacksChanges says that the repository has uncommitted changes which the clone does not.
	LacksChanges bool
}

const lacksChangesNotice = "The agent works on a clone of your commits, without your uncommitted changes. To include them, " +
	"run `patchbay workspaces create NAME --repo . --dirty` and start a chat in that workspace."

// adoptWorkspace makes a workspace that a chat has created its own, unless it already has one.
func adoptWorkspace(e *store.ChatEdit, created CreatedWorkspace) {
	if e.WorkspaceID != "" || created.ID == "" {
		return
	}
	e.WorkspaceID, e.CreatedWorkspace = created.ID, created.ID
	if created.LacksChanges {
		e.Append(RoleNotice, lacksChangesNotice, nil)
	}
}

// forgetWorkspace records that a chat's workspace was deleted.
func forgetWorkspace(e *store.ChatEdit) {
	e.WorkspaceID = ""
	e.DiffIsOnlyCopy = hasFile(e.Chat, diffFile)
	e.Append(RoleNotice, "The chat's workspace was deleted. The agent will create another if it needs one.", nil)
}

// GatewayWorkspaces gives chats the daemon's workspaces. Files are read with
// the workspace tools, so that an attachment is no way around a rule.
type GatewayWorkspaces struct {
	Tools   GatewayTools
	Service *workspace.Service
}

// Find implements [Workspaces].
func (g GatewayWorkspaces) Find(ctx context.Context, who *auth.Identity, nameOrID string) (string, error) {
	ws, err := g.Service.Records.Get(ctx, who, nameOrID)
	return ws.ID, err
}

// Context implements [Workspaces].
func (g GatewayWorkspaces) Context(ctx context.Context, c store.Chat) (*sources.Snapshot, error) {
	caller, err := callerOf(ctx, g.Tools.DB, c)
	if err != nil {
		return nil, err
	}
	ws, err := g.Service.Records.Get(ctx, caller.Identity, c.WorkspaceID)
	if err == nil && ws.State != workspace.Running {
		err = g.call(ctx, c, "start_workspace", struct{}{}, &ws)
	}
	if err != nil {
		return nil, err
	}
	client, err := g.Service.Agents.Client(ctx, caller.Identity, c.WorkspaceID)
	if err != nil {
		return nil, err
	}
	// A rescan also sees an edit that was made an instant before the message.
	res, err := client.ResyncContext(ctx, &agentv1.ResyncContextRequest{})
	snapshot := agent.SnapshotFromProto(res.GetSnapshot())
	// The gateway hears of a new workspace's servers a moment after it is running.
	if slices.ContainsFunc(snapshot.Resources, func(r sources.Resource) bool { return r.Kind == sources.MCPServer && r.Status == sources.OK }) {
		g.Tools.awaitServers(ctx, c, time.Until(ws.UpdatedAt.Add(connectWait)), func(known []*catalog.Server) bool { return len(known) > 0 })
	}
	return snapshot, g.Service.Agents.Error(err)
}

// Checks implements [Workspaces]. Like the context, it comes straight from the workspace's agent.
func (g GatewayWorkspaces) Checks(ctx context.Context, c store.Chat) []string {
	caller, err := callerOf(ctx, g.Tools.DB, c)
	if err != nil {
		return nil
	}
	client, err := g.Service.Agents.Client(ctx, caller.Identity, c.WorkspaceID)
	if err != nil {
		return nil
	}
	listing, _ := client.ListDirectory(ctx, &agentv1.ListDirectoryRequest{}) // What cannot be read suggests nothing.
	var files []string
	for _, entry := range listing.GetEntries() {
		files = append(files, entry.GetName())
	}
	return findChecks(files, func(name string) []byte {
		page, _ := client.ReadFile(ctx, &agentv1.ReadFileRequest{Path: name})
		return []byte(page.GetText())
	})
}

// ReadFile implements [Workspaces].
func (g GatewayWorkspaces) ReadFile(ctx context.Context, c store.Chat, path string, limit int) (content []byte, err error) {
	for query := (workspace.ReadQuery{Path: path}); ; {
		var page workspace.File
		if err := g.call(ctx, c, "workspace_read_file", query, &page); err != nil {
			return nil, err
		}
		if page.Size > int64(limit) || len(content) > limit {
			return nil, fmt.Errorf("%s is larger than %d MiB", path, limit>>20)
		}
		content, err = appendDecoded(content, page.Content, page.Encoding)
		if err != nil || !page.Truncated {
			return content, err
		}
		query.Offset = page.NextOffset
	}
}

// Diff implements [Workspaces]. A chat that may not see the diff has none.
func (g GatewayWorkspaces) Diff(ctx context.Context, c store.Chat, limit int) ([]byte, error) {
	caller, err := callerOf(ctx, g.Tools.DB, c)
	if err != nil || !g.Tools.Gateway.View(caller).Has("workspace_diff") {
		return nil, cmp.Or(err, errDiffNotAllowed)
	}
	var diff workspace.Diff
	if err := g.call(ctx, c, "workspace_diff", struct{}{}, &diff); err != nil {
		return nil, err
	}
	if len(diff.Diff) > limit {
		return nil, fmt.Errorf("it is larger than %d MiB; use `patchbay workspaces diff`", limit>>20)
	}
	return []byte(diff.Patch()), nil
}

// Stop implements [Workspaces].
func (g GatewayWorkspaces) Stop(ctx context.Context, c store.Chat) error {
	caller, err := callerOf(ctx, g.Tools.DB, c)
	if err == nil {
		_, err = g.Service.Lifecycle.Stop(ctx, caller.Identity, c.WorkspaceID)
	}
	return err
}

// Push implements [Workspaces]. A workspace that is started for it is stopped again.
func (g GatewayWorkspaces) Push(ctx context.Context, who *auth.Identity, id string, push workspace.Push) (workspace.Pushed, error) {
	w, err := g.Service.Records.Get(ctx, who, id)
	if err != nil {
		return workspace.Pushed{}, err
	}
	if w.State != workspace.Running && w.Repo != "" {
		if _, err := g.Service.Lifecycle.Start(ctx, who, id, nil); err != nil {
			return workspace.Pushed{}, err
		}
		defer g.Service.Lifecycle.Stop(context.WithoutCancel(ctx), who, id) //nolint:errcheck // The workspace's own state shows a failure.
	}
	return g.Service.Git.Push(ctx, who, id, push)
}

func (g GatewayWorkspaces) call(ctx context.Context, c store.Chat, tool string, in, out any) error {
	args, err := json.Marshal(in)
	if err != nil {
		return err
	}
	// Nobody is told of these calls, so none may wait for a person.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	result, structured := g.Tools.call(ctx, c, tool, args, func(string) { cancel(fmt.Errorf("a rule asks for approval of %s", tool)) })
	if result.IsError {
		return errors.New(result.Text)
	}
	return json.Unmarshal(structured, out)
}

func appendDecoded(to []byte, content, encoding string) ([]byte, error) {
	if encoding == "base64" {
		return base64.StdEncoding.AppendDecode(to, []byte(content))
	}
	return append(to, content...), nil
}
